package projections_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the scenarios' expected output")

// TestScenarios runs the files testdata/*.scenario. A line is a command, and
// the indented lines after it are what it must print:
//
//	TYPE [STORY] {DATA}       append an event; an outcome goes to the story's, or the lane's, running job
//	stale TYPE [STORY] {DATA} the same, under the token of the last run that ended
//	start                     append what Decide plans, and start its jobs
//	after DURATION            let time pass
//	stories, lanes, attention print them, with their reasons
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.scenario")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			sc := newScenario(t)
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, "  ") {
					sc.out.WriteString(line)
					sc.do(strings.TrimSpace(line))
				}
			}
			if *rewrite {
				require.NoError(t, os.WriteFile(file, []byte(sc.out.String()), 0o644))
			} else {
				require.Equal(t, string(want), sc.out.String())
			}
		})
	}
}

type scenario struct {
	t     *testing.T
	state *projections.State
	now   time.Time
	ended projections.RunningJob
	out   strings.Builder
}

func newScenario(t *testing.T) *scenario {
	sc := &scenario{t: t, state: projections.New(), now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)}
	sc.append(events.New(events.Opened{Log: "test"}))
	sc.do("configured {}")
	return sc
}

func (sc *scenario) printf(format string, args ...any) {
	fmt.Fprintf(&sc.out, "  "+format+"\n", args...)
}

func (sc *scenario) append(e events.Event) {
	e.Seq, e.Time, e.Actor = sc.state.Head.Seq+1, sc.now, "operator"
	if err := sc.state.Check(e); err != nil {
		sc.printf("refused: %v", err)
		return
	}
	if run := sc.state.Running[e.Job]; run != nil {
		sc.ended = *run
	}
	sc.state.Apply(e)
}

func (sc *scenario) do(line string) {
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "", "#":
	case "after":
		d, err := time.ParseDuration(rest)
		require.NoError(sc.t, err)
		sc.now = sc.now.Add(d)
	case "start":
		sc.start()
	case "stories":
		for _, view := range sc.state.Status(sc.now).Stories {
			if view.Reason == nil {
				sc.printf("%s %s", view.ID, view.State)
			} else {
				sc.printf("%s %s, %s: %s", view.ID, view.State, view.Reason.Code, view.Reason.Message)
			}
		}
	case "attention":
		for _, item := range sc.state.Status(sc.now).Attention {
			sc.printf("%s: %s", item.Code, item.Command)
		}
	case "lanes":
		for _, lane := range sc.state.Lanes(sc.now) {
			sc.printf("%s", strings.TrimSpace(fmt.Sprintf("%s %d/%d %s", lane.Name, lane.Running, lane.Ceiling, lane.Idle)))
		}
	case "stale":
		e := sc.parse(rest)
		e.Job, e.Run = sc.ended.ID, sc.ended.Token
		sc.append(e)
	default:
		sc.append(sc.parse(line))
	}
}

func (sc *scenario) start() {
	for plan := projections.Decide(sc.state, sc.now); len(plan.Events)+len(plan.Jobs) > 0; plan = projections.Decide(sc.state, sc.now) {
		for _, e := range plan.Events {
			sc.printf("%s", strings.TrimSpace(string(e.Story)+" "+explain.Describe(e)))
			sc.append(e)
		}
		for _, job := range plan.Jobs {
			sc.printf("%s", strings.TrimSpace(string(job.Story)+" starts "+string(job.Kind)))
			sc.append(events.Event{Story: job.Story, Wave: job.Wave, Job: job.ID, Data: events.Started{Kind: job.Kind, Lane: job.Lane}})
		}
	}
	if wake := projections.Decide(sc.state, sc.now).WakeAt; !wake.IsZero() {
		sc.printf("wakes in %s", wake.Sub(sc.now))
	}
}

// parse reads an event, and fills in what a scenario need not spell out.
func (sc *scenario) parse(line string) events.Event {
	head, data, _ := strings.Cut(line, "{")
	name, story, _ := strings.Cut(strings.TrimSpace(head), " ")
	i := slices.IndexFunc(events.Catalog(), func(d events.Data) bool { return string(d.Type()) == name })
	require.GreaterOrEqual(sc.t, i, 0, line)
	payload := reflect.New(reflect.TypeOf(events.Catalog()[i]))
	if configured, ok := payload.Interface().(*events.Configured); ok {
		configured.Policy = events.Policy{
			Base: "main", Merge: events.Merge{Auto: true}, Resilience: events.Resilience{MaxConsecutiveFailures: 3},
			Fleet: events.Limits{MaxWaveSize: 1, Attempts: 2, Turns: 2, Reviews: 2},
		}
	}
	text, err := yaml.YAMLToJSON([]byte("{" + data))
	require.NoError(sc.t, err, line)
	require.NoError(sc.t, json.Unmarshal(text, payload.Interface()), line)
	switch d := payload.Interface().(type) {
	case *events.Observed:
		d.Since = sc.state.Base.Seen
		for i := range d.Cards {
			d.Cards[i].Path, d.Cards[i].Status = string(d.Cards[i].ID), cmp.Or(d.Cards[i].Status, events.StatusReady)
		}
	case *events.GateResult:
		d.Key = sc.state.Policy.GateKey(d.Tree)
	}
	e := events.About(events.StoryID(story), payload.Elem().Interface().(events.Data))
	for _, run := range sc.state.Running {
		if _, ends := e.Data.(events.Outcome); ends && run.Story == e.Story {
			e.Job, e.Run = run.ID, run.Token
		}
	}
	return e
}

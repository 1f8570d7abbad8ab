package projections_test

// The files testdata/*.scenario test the core as text, without git, agents or a clock. A line is a command, the
// indented lines after it are what it must print, and a line that starts with # is a comment. To add a case, write
// only its commands, run `go test ./projections -run TestScenarios -rewrite`, and read the diff.
//
// A scenario starts at 2026-01-01 12:00 UTC, with the default policy and an empty board. DATA is YAML with the keys
// of the event's JSON, and a key may be a path such as fleet.attempts. Commits are named base-01, work-01, land-01
// and so on: those of people, of workers, and of trains.
//
// What happens:
//
//	config {DATA}          record a change to the policy
//	story ID... [{DATA}]   commit ready stories to the board; DATA changes their cards
//	TYPE [WHO] [{DATA}]    append an event, and print it or why Check refuses it. WHO is a story, a plan, a role,
//	                       "release", or the kind of a running job. What DATA leaves out gets its usual value: a turn
//	                       commits, a gate is green, an approval is for what waits. See scenario_defaults_test.go.
//	stale TYPE ...         the same, from the run that ended last
//	choose VERB WHO [TEXT] press the [VERB] button that `attention` or `release` showed last, as on the dashboard
//	after DURATION         let time pass
//	restart                rebuild the state from the log and from a snapshot; the two must agree
//	crash                  kill the daemon; the log learns of that at the next `start` or `run`
//
// What the daemon does:
//
//	start                  append what Decide asks for, start its jobs, and stop those that have become needless
//	run [until JOB...]     the same, and let each job succeed, until nothing is left to do. Jobs that match a JOB,
//	                       which is KIND, STORY or KIND:STORY, stay running, so that the scenario can end them.
//
// What people and agents see:
//
//	stories [ID...], attention, lanes, waves, plans, release, proposals, pulls
//	input ID               where the story's running job starts from
//	brief ID               what its next worker is told about the earlier attempts
//
// Every event that Check accepts must also keep the invariants that `landfall audit --verify` checks.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/invariants"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the scenarios' expected output")

func TestScenarios(t *testing.T) {
	for _, file := range scenarioFiles(t) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".scenario"), func(t *testing.T) {
			want, got := newScenario(t).play(file)
			if *rewrite {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
			} else {
				require.Equal(t, want, got, "if the change is intended, run the test again with -rewrite")
			}
		})
	}
}

func scenarioFiles(t *testing.T) []string {
	files, err := filepath.Glob("testdata/*.scenario")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

// A scenario plays the parts of the daemon, its jobs and the people around the core.
type scenario struct {
	t          *testing.T
	state      *projections.State
	invariants *invariants.Checker
	log        []events.Event
	now        time.Time
	// crashed is set while the jobs that the log shows as running are dead.
	crashed bool

	// line is the place of the command that is being played, for the message of a failure.
	line string
	out  strings.Builder
	// finished holds the jobs that `run` has ended since the last line of output.
	finished []string

	// names counts the names that were given out, by prefix.
	names map[string]int
	// lastEnded is the run that `stale` uses, and offered the choices that `choose` picks from, newest first.
	lastEnded projections.RunningJob
	offered   []projections.Choice
	// beforeAppend, if set, is shown each event and Check's answer before the state changes.
	beforeAppend func(e events.Event, refusal error)
}

func newScenario(t *testing.T) *scenario {
	return &scenario{
		t: t, state: projections.New(), invariants: invariants.NewChecker(),
		now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), names: map[string]int{},
	}
}

// play runs the commands of a file. It returns the file's text, and that text with the output of this run.
func (sc *scenario) play(file string) (want, got string) {
	text, err := os.ReadFile(file)
	require.NoError(sc.t, err)
	sc.mustAppend(events.New(events.Opened{Format: events.Format, Log: "test"}))
	sc.mustAppend(events.New(events.Configured{Policy: defaultPolicy()}))
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		sc.out.WriteString(line)
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			sc.line = fmt.Sprintf("%s:%d: %s", file, i+1, line)
			sc.do(line)
		}
	}
	return string(text), sc.out.String()
}

func (sc *scenario) do(line string) {
	head, data, hasData := strings.Cut(line, "{")
	if hasData {
		data = "{" + data
	}
	words := strings.Fields(head)
	switch command, args := words[0], words[1:]; command {
	case "config":
		sc.mustAppend(events.New(events.Configured{Policy: override(sc, sc.state.Policy, data)}))
	case "story":
		var cards []events.Card
		for _, id := range args {
			cards = append(cards, override(sc, readyCard(events.StoryID(id)), data))
		}
		sc.mustAppend(events.New(sc.boardCommit(cards...)))
	case "stale":
		e := sc.event(args, data)
		e.Job, e.Run = sc.lastEnded.ID, sc.lastEnded.Token
		sc.tryAppend(e)
	case "choose":
		sc.choose(projections.Verb(args[0]), args[1], strings.Join(args[2:], " "))
	case "after":
		d, err := time.ParseDuration(args[0])
		require.NoError(sc.t, err, sc.line)
		sc.now = sc.now.Add(d)
	case "restart":
		sc.restart()
	case "crash":
		sc.crashed = true
	case "start":
		sc.run(func(projections.RunningJob) bool { return true })
	case "run":
		require.True(sc.t, len(args) == 0 || args[0] == "until", sc.line)
		sc.run(func(run projections.RunningJob) bool {
			return slices.ContainsFunc([]string{string(run.Kind), string(run.Story), string(run.Kind) + ":" + string(run.Story)},
				func(name string) bool { return slices.Contains(args, name) })
		})
	default:
		if view, ok := views[command]; ok {
			view(sc, args)
		} else {
			sc.tryAppend(sc.event(words, data))
		}
	}
}

// printf adds to the output. The later lines of a message are indented further.
func (sc *scenario) printf(format string, args ...any) {
	if len(sc.finished) > 0 {
		sc.out.WriteString("  finished: " + strings.Join(sc.finished, ", ") + "\n")
		sc.finished = nil
	}
	indent := "  "
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		if line = strings.TrimRight(line, " \n"); line != "" {
			sc.out.WriteString(indent + line + "\n")
			indent = "    "
		}
	}
}

// append checks an event and folds it, as the ledger does.
func (sc *scenario) append(e events.Event) error {
	e.Seq, e.Time, e.Actor = sc.state.Head.Seq+1, sc.now, cmp.Or(e.Actor, events.ActorLandfall)
	refusal := sc.state.Check(e)
	if sc.beforeAppend != nil {
		sc.beforeAppend(e, refusal)
	}
	if refusal != nil {
		return refusal
	}
	if run := sc.state.Running[e.Job]; run != nil && isOutcome(e.Data) {
		sc.lastEnded = *run
	}
	sc.state.Apply(e)
	sc.log = append(sc.log, e)
	require.NoError(sc.t, sc.invariants.Add(e), sc.line)
	return nil
}

func isOutcome(data events.Data) bool {
	_, is := data.(events.Outcome)
	return is
}

func (sc *scenario) mustAppend(e events.Event) { require.NoError(sc.t, sc.append(e), sc.line) }

// tryAppend appends an event that a scenario has written, and prints what became of it.
func (sc *scenario) tryAppend(e events.Event) {
	if e.Job == "" {
		e.Actor = "operator"
	}
	if err := sc.append(e); err != nil {
		sc.printRefusal(err)
	} else {
		sc.printf("%s", explain.Headline(e))
	}
}

func (sc *scenario) printRefusal(err error) {
	require.True(sc.t, errors.Is(err, projections.ErrRefused), "%s: %v", sc.line, err)
	sc.printf("REFUSED: %v", err)
	for _, hint := range errors.GetAllHints(err) {
		sc.printf("hint: %s", hint)
	}
}

// event reads the command TYPE [WHO] [{DATA}].
func (sc *scenario) event(words []string, data string) events.Event {
	i := slices.IndexFunc(events.Catalog(), func(d events.Data) bool { return string(d.Type()) == words[0] })
	require.GreaterOrEqual(sc.t, i, 0, "%s: no such command or type of event", sc.line)
	zero, who := events.Catalog()[i], strings.Join(words[1:], " ")
	run := sc.runFor(zero, who)
	e := fromRun(run, sc.withDigests(override(sc, sc.usual(zero, who, run), data)))
	if strings.HasPrefix(who, "S-") {
		e.Story, e.Wave = events.StoryID(who), sc.state.WaveOf(events.StoryID(who))
	}
	return sc.withCulprit(e)
}

// override returns a value with the fields that DATA names replaced. An unknown field fails the test.
func override[T any](sc *scenario, value T, data string) T {
	var fields, changes map[string]any
	text, err := json.Marshal(value)
	require.NoError(sc.t, errors.Join(err, json.Unmarshal(text, &fields), yaml.Unmarshal([]byte(data), &changes)), sc.line)
	for path, change := range changes {
		setField(fields, path, change)
	}
	text, err = json.Marshal(fields)
	require.NoError(sc.t, err, sc.line)
	changed := reflect.New(reflect.TypeOf(value))
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	require.NoError(sc.t, decoder.Decode(changed.Interface()), sc.line)
	return changed.Elem().Interface().(T)
}

func setField(fields map[string]any, path string, value any) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		fields[key] = value
		return
	}
	if fields[key] == nil {
		fields[key] = map[string]any{}
	}
	setField(fields[key].(map[string]any), rest, value)
}

// run does what Decide asks for, and ends every job but those that are to stay, until nothing more happens.
func (sc *scenario) run(stays func(projections.RunningJob) bool) {
	if sc.crashed {
		for _, run := range sc.running() {
			sc.stop(run, "the daemon died")
		}
		sc.crashed = false
	}
	const maxRounds = 200
	for round, before := 0, -1; len(sc.log) > before; round++ {
		require.Less(sc.t, round, maxRounds, "%s: the fleet never comes to rest", sc.line)
		before = len(sc.log)
		sc.startJobs()
		for _, run := range sc.running() {
			if sc.isNeedless(run) {
				sc.stop(run, "no longer wanted")
			} else if !stays(run) {
				sc.finish(run)
			}
		}
	}
	var running []string
	for _, run := range sc.running() {
		running = addJob(running, run)
	}
	switch wake := projections.Decide(sc.state, sc.now).WakeAt; {
	case len(running) > 0:
		sc.printf("running: %s", strings.Join(running, ", "))
	case !wake.IsZero():
		sc.printf("idle for %s", wake.Sub(sc.now))
	default:
		sc.printf("idle")
	}
}

// startJobs appends the events that Decide asks for, and then starts its jobs as far as their lanes have room.
func (sc *scenario) startJobs() {
	next := projections.Decide(sc.state, sc.now)
	for ; len(next.Events) > 0; next = projections.Decide(sc.state, sc.now) {
		for _, e := range next.Events {
			sc.mustAppend(e)
			sc.printf("%s", explain.Headline(e))
		}
	}
	require.Equal(sc.t, len(next.Jobs) == 0 && len(sc.running()) == 0, next.Idle, sc.line)
	for _, job := range next.Jobs {
		inLane := slices.DeleteFunc(sc.running(), func(run projections.RunningJob) bool { return run.Lane != job.Lane })
		if len(inLane) < sc.state.Policy.MaxJobs(job.Lane) {
			sc.mustAppend(events.Event{Story: job.Story, Wave: job.Wave, Job: job.ID, Data: events.Started{Kind: job.Kind, Lane: job.Lane}})
		}
	}
}

// running returns the running jobs, oldest first.
func (sc *scenario) running() (runs []projections.RunningJob) {
	for run := range maps.Values(sc.state.Running) {
		runs = append(runs, *run)
	}
	slices.SortFunc(runs, func(a, b projections.RunningJob) int { return cmp.Compare(a.Token, b.Token) })
	return runs
}

// addJob adds a job to a list for the output. Jobs of one kind in a row share an entry, such as "turn S-1 S-2".
func addJob(list []string, run projections.RunningJob) []string {
	if last := len(list) - 1; run.Story != "" && last >= 0 && strings.HasPrefix(list[last], string(run.Kind)+" ") {
		list[last] += " " + string(run.Story)
		return list
	}
	return append(list, strings.TrimSpace(string(run.Kind)+" "+string(run.Story)))
}

func (sc *scenario) choose(verb projections.Verb, who, text string) {
	i := slices.IndexFunc(sc.offered, func(c projections.Choice) bool {
		return c.Verb == verb && who == cmp.Or(string(c.Story), string(c.Stage), c.Subject, string(c.Gate))
	})
	require.GreaterOrEqual(sc.t, i, 0, "%s: no such choice was offered", sc.line)
	if e, err := sc.state.Choose(sc.offered[i], text); err != nil {
		sc.printRefusal(err)
	} else {
		sc.tryAppend(e)
	}
}

func (sc *scenario) restart() {
	replayed := projections.New()
	for _, e := range sc.log {
		replayed.Apply(e)
	}
	want := sc.state.Status(sc.now)
	sc.state = sc.copyOf(sc.state)
	require.Equal(sc.t, want, replayed.Status(sc.now), sc.line)
	require.Equal(sc.t, want, sc.state.Status(sc.now), sc.line)
}

// copyOf returns a state as it comes back from a snapshot.
func (sc *scenario) copyOf(state *projections.State) *projections.State {
	snapshot, err := state.Snapshot()
	require.NoError(sc.t, err, sc.line)
	state, err = projections.FromSnapshot(snapshot)
	require.NoError(sc.t, err, sc.line)
	return state
}

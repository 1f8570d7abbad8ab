//go:build outside

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/fleet"
)

var (
	killCount = flag.Int("kill.count", 32, "how many processes to kill")
	killSeed  = flag.Uint64("kill.seed", 1, "the seed that picks whom to kill, and when")
)

const (
	// These two are chosen so that the fleet is still busy at the last kill.
	killsPerSite, storiesPerSite = 16, 20
	// maxKillPause is the longest pause between two kills.
	maxKillPause = 400 * time.Millisecond
)

// A victimKind is a kind of process to kill.
type victimKind string

const (
	victimDaemon victimKind = "daemon"
	victimAgent  victimKind = "agent"
	victimGate   victimKind = "gate"
	victimGit    victimKind = "git"
)

// A killRun kills random processes of one site's fleet.
type killRun struct {
	testSite
	random  *rand.Rand
	daemon  *process
	stories []string
	orphans []osProcess
	// restarts are the times at which a daemon was killed.
	restarts []time.Time
}

// TestOutsideRandomKills sends SIGKILL to the daemon, agents, gates and git children of a fleet at work.
func TestOutsideRandomKills(t *testing.T) {
	random := rand.New(rand.NewPCG(*killSeed, 0))
	kills, delays := map[victimKind]int{}, map[string][]time.Duration{}
	for done := 0; done < *killCount && !t.Failed(); done += killsPerSite {
		t.Run(fmt.Sprint("from kill ", done), func(t *testing.T) {
			run := newKillRun(t, random)
			for range min(killsPerSite, *killCount-done) {
				kills[run.killOne()]++
			}
			run.measureRecovery(run.finish(), delays)
		})
	}
	t.Logf("seed %d, killed: %v", *killSeed, kills)
	for _, what := range slices.Sorted(maps.Keys(delays)) {
		d := slices.Sorted(slices.Values(delays[what]))
		t.Logf("work resumed after %s: median %s, slowest %s, of %d", what, d[len(d)/2], d[len(d)-1], len(d))
	}
}

func newKillRun(t *testing.T, random *rand.Rand) *killRun {
	run := &killRun{testSite: newTestSite(t), random: random}
	run.countTurns()
	require.NoError(t, run.Write("worker.sh", "sleep 0.1; implement; sleep 0.1; if [ ${LANDFALL_STORY%[02468]} = $LANDFALL_STORY ]; then commit; fi"))
	require.NoError(t, run.Write("judge.sh", "sleep 0.1; pass"))
	// The gate is a single process, because killing one of its children would look like an ordinary test failure.
	require.NoError(t, run.Write("gate.sh", `sleep 0.1; for test in tests/*_test.sh; do . "./$test" || exit 1; done`))
	require.NoError(t, run.Configure(fmt.Sprintf("gate.command = 'exec sh %s/gate.sh'", run.Dir), "resilience.max_consecutive_failures = 100"))
	// Four chains of dependencies spread the work over all lanes, and over many landings.
	for n := range storiesPerSite {
		var fields []string
		if n >= 4 {
			fields = append(fields, "depends_on: ["+run.stories[n-4]+"]")
		}
		run.stories = append(run.stories, fmt.Sprint("S-", n+1))
		require.NoError(t, run.Story(run.stories[n], fields...))
	}
	run.queue()
	run.start()
	return run
}

// start starts a daemon, and returns when it has recovered. It recovers only after the previous daemon's agents have
// died.
func (r *killRun) start() {
	r.daemon = r.spawn(r.Command("landfall", "drive", "--loop"))
	r.awaitQuickly("the daemon to be ready", func() bool {
		require.False(r.t, r.daemon.hasEnded(), "the daemon did not start")
		var driver fleet.Driver
		text, _ := os.ReadFile(r.stateFile("driver.json"))
		return json.Unmarshal(text, &driver) == nil && driver.PID == r.daemon.cmd.Process.Pid && driver.Ready
	})
}

// killOne kills one process of a random kind. If none of that kind appears in time, it kills the daemon instead.
func (r *killRun) killOne() victimKind {
	time.Sleep(time.Duration(r.random.Int64N(int64(maxKillPause))))
	require.False(r.t, r.daemon.hasEnded(), "the daemon ended by itself")
	kind, pick := []victimKind{victimDaemon, victimAgent, victimGate, victimGit, victimGit}[r.random.IntN(5)], r.random.Int()
	for deadline := time.Now().Add(maxKillPause); kind != victimDaemon && time.Now().Before(deadline); {
		// The long-running git processes are always there, so they are chosen only if no short-lived one has appeared.
		found := r.find(kind, time.Until(deadline) < maxKillPause/2)
		if len(found) > 0 && r.kill(kind, found[pick%len(found)]) {
			return kind
		}
	}
	orphans, release := r.daemon.crash()
	r.orphans, r.restarts = append(r.orphans, orphans...), append(r.restarts, time.Now())
	r.start()
	release()
	return victimDaemon
}

func (r *killRun) find(kind victimKind, servers bool) []osProcess {
	family := r.daemon.descendants()
	supervised := func(p osProcess) bool {
		return slices.ContainsFunc(family, func(s osProcess) bool { return s.pid == p.parent && s.name == "lf-supervisor" })
	}
	return slices.DeleteFunc(slices.Clone(family), func(p osProcess) bool {
		if kind != victimGit {
			return !supervised(p) || !strings.Contains(p.command(), string(kind)+".sh")
		}
		isServer := slices.ContainsFunc([]string{"--batch", "--no-filters", "update-ref -z"}, func(sign string) bool { return strings.Contains(p.command(), sign) })
		return p.name != "git" || p.parent != r.daemon.cmd.Process.Pid || isServer && !servers
	})
}

func (r *killRun) kill(kind victimKind, victim osProcess) bool {
	if kind == victimAgent {
		defer r.holdAgentExits()()
	}
	return victim.kill()
}

// finish lets the fleet land what is left, checks it, and returns the log.
func (r *killRun) finish() []events.Event {
	r.await("every story to land", func() bool {
		require.False(r.t, r.daemon.hasEnded(), "the daemon ended by itself")
		return strings.Count(r.mustRun("landfall", "events", "--json", "--type", "applied"), "\n") >= len(r.stories)
	})
	r.orphans = append(r.orphans, r.daemon.descendants()...)
	r.daemon.stop()
	r.awaitEnd(r.orphans)
	r.checkNothingLeft()
	r.checkLandedOnce(r.stories...)
	assert.Equal(r.t, "## main\n", r.mustRun("git", "status", "--short", "--branch"))

	var turns []string
	for _, id := range r.stories {
		turns = append(turns, "worker "+id+" 1", "judge "+id+" 1")
	}
	assert.ElementsMatch(r.t, turns, r.outLines("finished"), "each story costs one finished turn of each role")
	history := r.readLog()
	assert.Empty(r.t, slices.Concat(eventsOfType[events.Refusal](history), eventsOfType[events.Contest](history), eventsOfType[events.Flake](history), eventsOfType[events.Escalate](history)))
	if r.t.Failed() {
		r.t.Log(r.mustRun("landfall", "events"))
	}
	return history
}

// measureRecovery adds to delays the time from each kill until work resumed: until any job started if the daemon was
// killed, and until the same story's job started if a child was.
func (r *killRun) measureRecovery(history []events.Event, delays map[string][]time.Duration) {
	starts := eventsOfType[events.Started](history)
	resumed := func(what string, since, until time.Time, wanted func(events.Event) bool) {
		i := slices.IndexFunc(starts, func(e events.Event) bool { return e.Time.After(since) && e.Time.Before(until) && wanted(e) })
		if i >= 0 {
			delays[what] = append(delays[what], starts[i].Time.Sub(since).Round(time.Millisecond))
		}
	}
	for i, killed := range r.restarts {
		resumed("the daemon's death", killed, append(r.restarts, time.Now())[i+1], func(events.Event) bool { return true })
	}
	seen := map[string]bool{}
	for _, e := range history {
		receipt, _ := e.Data.(events.Receipt)
		if _, failed := e.Data.(events.Failure); e.Story == "" || !failed && receipt.Fault == nil {
			continue
		}
		what, work := "a child's death", string(e.Story)+string(e.Job[:4])
		if seen[work] {
			what = "a further death in the same job"
		}
		seen[work] = true
		resumed(what, e.Time, time.Now(), func(next events.Event) bool { return next.Story == e.Story })
	}
}

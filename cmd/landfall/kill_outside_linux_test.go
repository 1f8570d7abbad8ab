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
	// killsPerSite and storiesPerSite keep the fleet at work for as long as the kills last.
	killsPerSite, storiesPerSite = 16, 20
	// longestCalm is the longest pause between two kills.
	longestCalm = 400 * time.Millisecond
)

// A prey is a kind of process to kill.
type prey string

const (
	preyDaemon prey = "daemon"
	preyAgent  prey = "agent"
	preyGate   prey = "gate"
	preyGit    prey = "git"
)

// A hunt kills processes of one site's fleet.
type hunt struct {
	rig
	dice    *rand.Rand
	daemon  *process
	stories []string
	orphans []task
	// restarts are the times at which a daemon was killed.
	restarts []time.Time
}

// TestOutsideRandomKills sends SIGKILL to the daemon, agents, gates and git children of a fleet at work.
func TestOutsideRandomKills(t *testing.T) {
	dice := rand.New(rand.NewPCG(*killSeed, 0))
	kills, delays := map[prey]int{}, map[string][]time.Duration{}
	for done := 0; done < *killCount && !t.Failed(); done += killsPerSite {
		t.Run(fmt.Sprint("from kill ", done), func(t *testing.T) {
			h := newHunt(t, dice)
			for range min(killsPerSite, *killCount-done) {
				kills[h.strike()]++
			}
			h.measure(h.finish(), delays)
		})
	}
	t.Logf("seed %d, killed: %v", *killSeed, kills)
	for _, what := range slices.Sorted(maps.Keys(delays)) {
		d := slices.Sorted(slices.Values(delays[what]))
		t.Logf("work resumed after %s: median %s, slowest %s, of %d", what, d[len(d)/2], d[len(d)-1], len(d))
	}
}

func newHunt(t *testing.T, dice *rand.Rand) *hunt {
	h := &hunt{rig: newRig(t), dice: dice}
	h.countTurns()
	require.NoError(t, h.Write("worker.sh", "sleep 0.1; implement; sleep 0.1; if [ ${LANDFALL_STORY%[02468]} = $LANDFALL_STORY ]; then commit; fi"))
	require.NoError(t, h.Write("judge.sh", "sleep 0.1; pass"))
	// The gate is one process, since the death of a test inside it would be a red like any other.
	require.NoError(t, h.Write("gate.sh", `sleep 0.1; for test in tests/*_test.sh; do . "./$test" || exit 1; done`))
	require.NoError(t, h.Configure(fmt.Sprintf("gate.command = 'exec sh %s/gate.sh'", h.Dir), "resilience.max_consecutive_failures = 100"))
	// Four chains of dependencies spread the work over all lanes, and over many landings.
	for n := range storiesPerSite {
		var fields []string
		if n >= 4 {
			fields = append(fields, "depends_on: ["+h.stories[n-4]+"]")
		}
		h.stories = append(h.stories, fmt.Sprint("S-", n+1))
		require.NoError(t, h.Story(h.stories[n], fields...))
	}
	h.queue()
	h.start()
	return h
}

// start returns when the daemon has recovered, which it does only after the last one's agents have died.
func (h *hunt) start() {
	h.daemon = h.spawn(h.Command("landfall", "drive", "--loop"))
	h.soon("the daemon to be ready", func() bool {
		require.False(h.t, h.daemon.hasEnded(), "the daemon did not start")
		var driver fleet.Driver
		text, _ := os.ReadFile(h.private("driver.json"))
		return json.Unmarshal(text, &driver) == nil && driver.PID == h.daemon.cmd.Process.Pid && driver.Ready
	})
}

// strike kills one process. If none of the kind that the dice choose turns up, the daemon goes instead.
func (h *hunt) strike() prey {
	time.Sleep(time.Duration(h.dice.Int64N(int64(longestCalm))))
	require.False(h.t, h.daemon.hasEnded(), "the daemon ended by itself")
	kind, pick := []prey{preyDaemon, preyAgent, preyGate, preyGit, preyGit}[h.dice.IntN(5)], h.dice.Int()
	for deadline := time.Now().Add(longestCalm); kind != preyDaemon && time.Now().Before(deadline); {
		// Git's servers are always there, so they are taken only when no git that runs once has shown itself.
		found := h.find(kind, time.Until(deadline) < longestCalm/2)
		if len(found) > 0 && h.kill(kind, found[pick%len(found)]) {
			return kind
		}
	}
	orphans, thaw := h.daemon.crash()
	h.orphans, h.restarts = append(h.orphans, orphans...), append(h.restarts, time.Now())
	h.start()
	thaw()
	return preyDaemon
}

func (h *hunt) find(kind prey, servers bool) []task {
	family := h.daemon.descendants()
	supervised := func(t task) bool {
		return slices.ContainsFunc(family, func(s task) bool { return s.pid == t.parent && s.name == "lf-supervisor" })
	}
	return slices.DeleteFunc(slices.Clone(family), func(t task) bool {
		if kind != preyGit {
			return !supervised(t) || !strings.Contains(t.command(), string(kind)+".sh")
		}
		isServer := slices.ContainsFunc([]string{"--batch", "--no-filters", "update-ref -z"}, func(sign string) bool { return strings.Contains(t.command(), sign) })
		return t.name != "git" || t.parent != h.daemon.cmd.Process.Pid || isServer && !servers
	})
}

func (h *hunt) kill(kind prey, victim task) bool {
	if kind == preyAgent {
		defer h.freeze()()
	}
	return victim.kill()
}

// finish lets the fleet land what is left, checks it, and returns the log.
func (h *hunt) finish() []events.Event {
	h.await("every story to land", func() bool {
		require.False(h.t, h.daemon.hasEnded(), "the daemon ended by itself")
		return strings.Count(h.must("landfall", "events", "--json", "--type", "applied"), "\n") >= len(h.stories)
	})
	h.orphans = append(h.orphans, h.daemon.descendants()...)
	h.daemon.stop()
	h.awaitEnd(h.orphans)
	h.leavesNothing()
	h.landsOnce(h.stories...)
	assert.Equal(h.t, "## main\n", h.must("git", "status", "--short", "--branch"))

	var turns []string
	for _, id := range h.stories {
		turns = append(turns, "worker "+id+" 1", "judge "+id+" 1")
	}
	assert.ElementsMatch(h.t, turns, h.outLines("finished"), "each story costs one finished turn of each role")
	history := h.history()
	assert.Empty(h.t, slices.Concat(only[events.Refusal](history), only[events.Contest](history), only[events.Flake](history), only[events.Escalate](history)))
	if h.t.Failed() {
		h.t.Log(h.must("landfall", "events"))
	}
	return history
}

// measure adds how long it was from each death to the next start: of any job after the daemon's, and of the same job after a child's.
func (h *hunt) measure(history []events.Event, delays map[string][]time.Duration) {
	starts := only[events.Started](history)
	resumed := func(what string, since, until time.Time, wanted func(events.Event) bool) {
		i := slices.IndexFunc(starts, func(e events.Event) bool { return e.Time.After(since) && e.Time.Before(until) && wanted(e) })
		if i >= 0 {
			delays[what] = append(delays[what], starts[i].Time.Sub(since).Round(time.Millisecond))
		}
	}
	for i, killed := range h.restarts {
		resumed("the daemon's death", killed, append(h.restarts, time.Now())[i+1], func(events.Event) bool { return true })
	}
	met := map[string]bool{}
	for _, e := range history {
		receipt, _ := e.Data.(events.Receipt)
		if _, failed := e.Data.(events.Failure); e.Story == "" || !failed && receipt.Fault == nil {
			continue
		}
		what, work := "a child's death", string(e.Story)+string(e.Job[:4])
		if met[work] {
			what = "a further death in the same job"
		}
		met[work] = true
		resumed(what, e.Time, time.Now(), func(next events.Event) bool { return next.Story == e.Story })
	}
}

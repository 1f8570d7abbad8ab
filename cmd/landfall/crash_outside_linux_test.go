//go:build outside

package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/crashpoint"
	"landfall/internal/fleettest"
)

var (
	crashVisits = flag.Int("crash.visits", 1, "crash at this many visits of each point")
	crashPoints = flag.String("crash.points", "", "crash only at the points that match this")
)

// TestOutsideCrashMatrix finds the crash points by going through a scenario
// once, and then goes through it again for each of them, with a SIGKILL there.
func TestOutsideCrashMatrix(t *testing.T) {
	instrumented, err := fleettest.Build(t.TempDir(), "crashpoint")
	require.NoError(t, err)
	for _, act := range []struct {
		name string
		play func(*voyage)
		// kinds are the points without which the act would not be what it is for.
		kinds []string
	}{
		{"delivery", (*voyage).deliver, []string{
			"append refusal", "append train_gated", "append applied", "ack apply", "refs", "git update ref", "git read tree",
			"turn HEAD", "install index", "board", "turn of worker", "turn of judge", "notify command",
		}},
		{"release", (*voyage).release, []string{"append promotion_intent", "run < runAsOperator", "append promoted"}},
	} {
		t.Run(act.name, func(t *testing.T) {
			recording := newVoyage(t, instrumented, "")
			act.play(recording)
			for _, kind := range act.kinds {
				require.Contains(t, "\n"+strings.Join(recording.passed(), "\n"), "\nafter "+kind)
			}
			for _, point := range chosen(t, recording.passed()) {
				t.Run(point, func(t *testing.T) {
					t.Parallel()
					crashAt(t, instrumented, point, act.play)
				})
			}
		})
	}
}

// crashed holds the points that an earlier act has taken.
var crashed = map[string]bool{}

func chosen(t *testing.T, passed []string) (points []string) {
	wanted := regexp.MustCompile(*crashPoints)
	for _, point := range passed {
		var visit int
		_, err := fmt.Sscan(point[strings.LastIndex(point, "#")+1:], &visit)
		require.NoError(t, err)
		if visit <= *crashVisits && !crashed[point] && wanted.MatchString(point) {
			points, crashed[point] = append(points, point), true
		}
	}
	return points
}

func crashAt(t *testing.T, instrumented, point string, play func(*voyage)) {
	v := newVoyage(t, instrumented, point)
	play(v)
	if !v.crashed {
		t.Logf("not reached this time: %s", point)
	}
}

// A voyage is one go through an act, with at most one crash.
type voyage struct {
	rig
	point   string
	crashed bool
}

func newVoyage(t *testing.T, instrumented, point string) *voyage {
	v := &voyage{rig: newRig(t), point: point}
	v.Binary = instrumented
	v.countTurns()
	v.write(map[string]string{"points/" + crashpoint.ArmedFile: point})
	require.NoError(t, v.Configure(
		fmt.Sprintf(`notifications.command = 'echo "$LANDFALL_EVENT_ID" >>%s'`, v.Out("sent")), `notifications.events = ["applied", "promoted"]`,
		fmt.Sprintf(`release.deploy = 'echo deploy >>%s'`, v.Out("deploys"))))
	return v
}

func (v *voyage) write(files map[string]string) {
	for path, content := range files {
		require.NoError(v.t, v.Write(path, content))
	}
}

func (v *voyage) passed() []string { return v.outLines("../points/" + crashpoint.PassedFile) }

// drive runs the fleet until it rests. If it is killed on the way, the next one starts at once.
func (v *voyage) drive(afterCrash func()) (exitCode int) {
	cmd := v.Command("landfall", "drive")
	cmd.Env = append(cmd.Env, crashpoint.EnvVar+"="+filepath.Join(v.Dir, "points"))
	p := v.spawn(cmd)
	stopped := func() bool { return !v.crashed && !exists(filepath.Join(v.Dir, "points", crashpoint.ArmedFile)) }
	v.soon("drive to end", func() bool { return p.hasEnded() || stopped() })
	if !stopped() {
		return p.cmd.ProcessState.ExitCode()
	}
	v.crashed = true
	orphans, thaw := p.crash()
	v.awaitEnd(orphans)
	thaw()
	afterCrash()
	return v.drive(nil)
}

// deliver lands two stories under a dirty checkout. S-1 is refused once. Each then passes alone, but
// not with the other, so the second in their train is its culprit, and goes round.
func (v *voyage) deliver() {
	v.write(map[string]string{
		"repo/src/staged.txt": "", "repo/src/unstaged.txt": "",
		"worker-S-1-1.sh": "echo untested >src/S-1.txt",
		"worker-S-2-1.sh": "implement; echo 'test -f src/S-2.txt && test ! -f src/S-1.txt' >tests/S-2_test.sh; commit",
		"worker.sh":       "implement; if [ -f src/S-2.txt ]; then echo 'test -f src/S-2.txt' >tests/S-2_test.sh; fi",
	})
	require.NoError(v.t, v.Configure("fleet.max_wave_size = 2"))
	v.queue("S-1", "S-2")
	v.write(map[string]string{"repo/src/staged.txt": "mine", "repo/src/unstaged.txt": "mine", "repo/untracked.txt": "mine"})
	v.must("git", "add", "src/staged.txt")

	require.Zero(v.t, v.drive(v.checkCheckout))

	v.checkCheckout()
	assert.Equal(v.t, "## main\nM  src/staged.txt\n M src/unstaged.txt\n?? untracked.txt\n", v.must("git", "status", "--short", "--branch"))
	landings := v.must("git", "log", "--first-parent", "--format=%(trailers:key=Landfall-Story,valueonly)", "--grep=^Land ")
	assert.ElementsMatch(v.t, []string{"S-1", "S-2"}, strings.Fields(landings))
	assert.Equal(v.t, "stories/S-1.md\nstories/S-2.md\n", v.must("git", "grep", "-l", "^status: done$"))
	again := []string{"worker S-2 2", "judge S-2 2"}
	if strings.HasPrefix(landings, "S-1") {
		again = []string{"worker S-1 3", "judge S-1 3"}
	}
	assert.ElementsMatch(v.t, append(again, "worker S-1 1", "worker S-1 2", "judge S-1 2", "worker S-2 1", "judge S-2 1"), v.outLines("finished"))
	history := v.checkEnd()
	assert.Len(v.t, only[events.Applied](history), 2)
	assert.Empty(v.t, only[events.Escalate](history))
}

// checkCheckout holds at every instant: the operator's edits are there, and their next commit would undo no landing.
func (v *voyage) checkCheckout() {
	for _, name := range []string{"src/staged.txt", "src/unstaged.txt", "untracked.txt"} {
		content, err := os.ReadFile(filepath.Join(v.Repo(), name))
		require.NoError(v.t, err)
		assert.Equal(v.t, "mine", string(content), name)
	}
	if v.must("git", "branch", "--show-current") == "main\n" {
		assert.Equal(v.t, "src/staged.txt\n", v.must("git", "diff", "--cached", "--name-only"), "on the base with an index behind it")
	}
}

// release moves the release branch and deploys. A crash after the intent leaves it to a person.
func (v *voyage) release() {
	v.must("git", "branch", "release")
	require.NoError(v.t, v.Configure("release.branch = 'release'"))
	v.queue()
	v.must("landfall", "release", "approve")

	exitCode := v.drive(func() {})

	history, deploys := v.checkEnd(), len(v.outLines("deploys"))
	if len(only[events.Promoted](history)) == 0 {
		require.True(v.t, v.crashed)
		assert.LessOrEqual(v.t, deploys, 1)
		assert.Equal(v.t, 3, exitCode)
		assert.Len(v.t, only[events.Escalate](history), 1)
		return
	}
	assert.Equal(v.t, 1, deploys)
	assert.Zero(v.t, exitCode)
	assert.Equal(v.t, v.must("git", "rev-parse", "main"), v.must("git", "rev-parse", "release"))
}

// checkEnd checks what holds after any act, and returns the log.
func (v *voyage) checkEnd() []events.Event {
	v.leavesNothing()
	require.NoError(v.t, v.Check())
	history := v.history()
	for _, e := range slices.Concat(only[events.Applied](history), only[events.Promoted](history), only[events.Escalate](history)) {
		assert.Contains(v.t, v.outLines("sent"), e.ID, "no notification of the %s event", e.Type())
	}
	return history
}

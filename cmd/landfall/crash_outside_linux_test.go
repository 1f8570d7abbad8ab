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
	crashAgain  = flag.Bool("crash.again", false, "crash in each scenario even at the points of earlier ones")
	crashPoints = flag.String("crash.points", "", "crash only at the points that match this")
)

// TestOutsideCrashMatrix runs each scenario once to find the crash points that it passes, and then once more for each
// point, with a SIGKILL there.
func TestOutsideCrashMatrix(t *testing.T) {
	instrumented, err := fleettest.Build(t.TempDir(), "crashpoint")
	require.NoError(t, err)
	for _, scenario := range []struct {
		name    string
		perform func(*crashRun)
		// kinds are crash points that the scenario must pass, or it no longer tests what it was written for.
		kinds []string
		// again, if set, is a crash point from which on those up to the end of the landing are tested once more.
		again string
	}{
		{"delivery", (*crashRun).deliver, []string{
			"append refusal", "append train_gated", "append applied", "ack apply", "refs", "git update ref", "git read tree",
			"turn HEAD", "install index", "board", "turn of worker", "turn of judge", "notify command",
		}, ""},
		{"squash", (*crashRun).squash, []string{"append swap_intent", "git commit tree", "git update ref"}, "append train_gated"},
		{"release", (*crashRun).release, []string{"append promotion_intent", "run < runInReleaseCopy", "append promoted", "append tagged"}, ""},
	} {
		t.Run(scenario.name, func(t *testing.T) {
			recording := newCrashRun(t, instrumented, "")
			scenario.perform(recording)
			for _, kind := range scenario.kinds {
				require.Contains(t, "\n"+strings.Join(recording.passedPoints(), "\n"), "\nafter "+kind)
			}
			forgetLanding(recording.passedPoints(), scenario.again)
			for _, point := range choosePoints(t, recording.passedPoints()) {
				t.Run(point, func(t *testing.T) {
					t.Parallel()
					crashAt(t, instrumented, point, scenario.perform)
				})
			}
		})
	}
}

// testedPoints holds the crash points that an earlier scenario has covered.
var testedPoints = map[string]bool{}

// forgetLanding makes the points of the first landing count as untested, from one on. With -crash.again, it does so for all.
func forgetLanding(passed []string, from string) {
	inLanding := false
	for _, point := range passed {
		inLanding = from != "" && (inLanding || strings.HasPrefix(point, "after "+from))
		if inLanding || *crashAgain {
			delete(testedPoints, point)
		}
		if strings.HasPrefix(point, "after ack apply") && !*crashAgain {
			return
		}
	}
}

func choosePoints(t *testing.T, passed []string) (points []string) {
	wanted := regexp.MustCompile(*crashPoints)
	for _, point := range passed {
		var visit int
		_, err := fmt.Sscan(point[strings.LastIndex(point, "#")+1:], &visit)
		require.NoError(t, err)
		if visit <= *crashVisits && !testedPoints[point] && wanted.MatchString(point) {
			points, testedPoints[point] = append(points, point), true
		}
	}
	return points
}

func crashAt(t *testing.T, instrumented, point string, perform func(*crashRun)) {
	run := newCrashRun(t, instrumented, point)
	perform(run)
	if !run.crashed {
		t.Logf("not reached this time: %s", point)
	}
}

// A crashRun is one run of a scenario, with a crash at no more than one point.
type crashRun struct {
	testSite
	point   string
	crashed bool
}

func newCrashRun(t *testing.T, instrumented, point string) *crashRun {
	run := &crashRun{testSite: newTestSite(t), point: point}
	run.Binary = instrumented
	run.countTurns()
	run.writeFiles(map[string]string{"points/" + crashpoint.ArmedFile: point})
	require.NoError(t, run.Configure(
		fmt.Sprintf(`notifications.command = 'echo "$LANDFALL_EVENT_ID" >>%s'`, run.Out("sent")), `notifications.events = ["applied", "promoted"]`,
		fmt.Sprintf(`release.deploy = 'echo deploy >>%s'`, run.Out("deploys"))))
	return run
}

func (r *crashRun) writeFiles(files map[string]string) {
	for path, content := range files {
		require.NoError(r.t, r.Write(path, content))
	}
}

func (r *crashRun) passedPoints() []string { return r.outLines("../points/" + crashpoint.PassedFile) }

// drive runs `landfall drive` to its end. If it reaches the armed crash point, it is killed there, afterCrash is
// called, and a new drive starts at once.
func (r *crashRun) drive(afterCrash func()) (exitCode int) {
	cmd := r.Command("landfall", "drive")
	cmd.Env = append(cmd.Env, crashpoint.EnvVar+"="+filepath.Join(r.Dir, "points"))
	p := r.spawn(cmd)
	stopped := func() bool { return !r.crashed && !exists(filepath.Join(r.Dir, "points", crashpoint.ArmedFile)) }
	r.awaitQuickly("drive to end", func() bool { return p.hasEnded() || stopped() })
	if !stopped() {
		return p.cmd.ProcessState.ExitCode()
	}
	r.crashed = true
	orphans, release := p.crash()
	r.awaitEnd(orphans)
	release()
	afterCrash()
	return r.drive(nil)
}

// deliver lands two stories while the checkout has uncommitted edits. S-1 is refused once. Each then passes alone but
// not with the other, so the second in their train is blamed and redone.
func (r *crashRun) deliver() {
	r.writeFiles(map[string]string{
		"repo/src/staged.txt": "", "repo/src/unstaged.txt": "",
		"worker-S-1-1.sh": "echo untested >src/S-1.txt",
		"worker-S-2-1.sh": "implement; echo 'test -f src/S-2.txt && test ! -f src/S-1.txt' >tests/S-2_test.sh; commit",
		"worker.sh":       "implement; if [ -f src/S-2.txt ]; then echo 'test -f src/S-2.txt' >tests/S-2_test.sh; fi",
	})
	require.NoError(r.t, r.Configure("fleet.max_wave_size = 2"))
	r.queue("S-1", "S-2")
	r.writeFiles(map[string]string{"repo/src/staged.txt": "mine", "repo/src/unstaged.txt": "mine", "repo/untracked.txt": "mine"})
	r.mustRun("git", "add", "src/staged.txt")

	require.Zero(r.t, r.drive(r.checkCheckout))

	r.checkCheckout()
	assert.Equal(r.t, "## main\nM  src/staged.txt\n M src/unstaged.txt\n?? untracked.txt\n", r.mustRun("git", "status", "--short", "--branch"))
	landings := r.mustRun("git", "log", "--first-parent", "--format=%(trailers:key=Landfall-Story,valueonly)", "--grep=^Landfall-Story: ")
	assert.ElementsMatch(r.t, []string{"S-1", "S-2"}, strings.Fields(landings))
	assert.Equal(r.t, "stories/S-1.md\nstories/S-2.md\n", r.mustRun("git", "grep", "-l", "^status: done$"))
	again := []string{"worker S-2 2", "judge S-2 2"}
	if strings.HasPrefix(landings, "S-1") {
		again = []string{"worker S-1 3", "judge S-1 3"}
	}
	assert.ElementsMatch(r.t, append(again, "worker S-1 1", "worker S-1 2", "judge S-1 2", "worker S-2 1", "judge S-2 1"), r.outLines("finished"))
	history := r.checkEnd()
	assert.Len(r.t, eventsOfType[events.Applied](history), 2)
	assert.Empty(r.t, eventsOfType[events.Escalate](history))
}

// squash is deliver with landings that are squashed and signed.
func (r *crashRun) squash() {
	r.writeFiles(map[string]string{"sign": "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo -----BEGIN PGP SIGNATURE-----"})
	require.NoError(r.t, os.Chmod(filepath.Join(r.Dir, "sign"), 0o755))
	r.mustRun("git", "config", "gpg.program", filepath.Join(r.Dir, "sign"))
	r.mustRun("git", "config", "commit.gpgSign", "true")
	require.NoError(r.t, r.Configure("merge.style = 'squash'"))
	r.deliver()
	assert.Equal(r.t, "4\n", r.mustRun("git", "rev-list", "--count", "main"), "the first two commits, and one for each story")
}

// checkCheckout checks what must hold at every instant: the operator's edits are intact, and their next commit would
// undo no landing.
func (r *crashRun) checkCheckout() {
	for _, name := range []string{"src/staged.txt", "src/unstaged.txt", "untracked.txt"} {
		content, err := os.ReadFile(filepath.Join(r.Repo(), name))
		require.NoError(r.t, err)
		assert.Equal(r.t, "mine", string(content), name)
	}
	if r.mustRun("git", "branch", "--show-current") == "main\n" {
		assert.Equal(r.t, "src/staged.txt\n", r.mustRun("git", "diff", "--cached", "--name-only"), "on the base with an index behind it")
	}
}

// release moves the release branch, deploys and tags. After a crash that follows the promotion_intent event, the release is
// escalated to a person.
func (r *crashRun) release() {
	r.mustRun("git", "branch", "release")
	require.NoError(r.t, r.Configure("release.branch = 'release'"))
	r.queue()
	r.mustRun("landfall", "release", "approve", "--tag", "v1.0.0")

	exitCode := r.drive(func() {})

	history, deploys := r.checkEnd(), len(r.outLines("deploys"))
	if len(eventsOfType[events.Promoted](history)) == 0 {
		require.True(r.t, r.crashed)
		assert.LessOrEqual(r.t, deploys, 1)
		assert.Equal(r.t, 3, exitCode)
		assert.Len(r.t, eventsOfType[events.Escalate](history), 1)
		assert.Empty(r.t, r.mustRun("git", "tag"))
		return
	}
	assert.Equal(r.t, 1, deploys)
	assert.Equal(r.t, "v1.0.0\n", r.mustRun("git", "describe", "release"))
	assert.Zero(r.t, exitCode)
	assert.Equal(r.t, r.mustRun("git", "rev-parse", "main"), r.mustRun("git", "rev-parse", "release"))
}

// checkEnd checks what must hold after any scenario, and returns the log.
func (r *crashRun) checkEnd() []events.Event {
	r.checkNothingLeft()
	require.NoError(r.t, r.Check())
	history := r.readLog()
	for _, e := range slices.Concat(eventsOfType[events.Applied](history), eventsOfType[events.Promoted](history), eventsOfType[events.Escalate](history)) {
		assert.Contains(r.t, r.outLines("sent"), e.ID, "no notification of the %s event", e.Type())
	}
	return history
}

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest"
	"landfall/projections"
)

// The tests in this file hold every later version to the data that earlier ones stored, in testdata/format-*.
// If one fails, change the product and not the data: users have the same files on their disks.

var writeFormat = flag.Bool("write-format", false, "write the stored log of this build's format to testdata; never after a release has had that format")

// TestEveryStoredFormatOpens opens the store and restores the backup that an earlier version wrote in each format,
// and compares the status with the one that that version printed.
func TestEveryStoredFormatOpens(t *testing.T) {
	t.Parallel()
	if *writeFormat {
		storeFormat(t, formatFolder(t, events.Format))
	}
	for format := 1; format <= events.Format; format++ {
		stored := func(name string) string { return filepath.Join(formatFolder(t, format), name) }
		for _, bring := range [][]string{
			{"tar", "-xzf", stored("store.tar.gz"), "-C", ".git"},
			{"landfall", "restore", stored("backup.tar.gz")},
		} {
			r := newRigFromBundle(t, stored("repo.bundle"))
			r.must(bring[0], bring[1:]...)
			text, err := os.ReadFile(stored("status.json"))
			require.NoError(t, err)
			var want projections.Status
			require.NoError(t, json.Unmarshal(text, &want))
			assert.Equal(t, factsOf(want), factsOf(r.status()), "format %d, by %s", format, bring[0])
			r.landsOnce("S-1")
		}
	}
}

// factsOf returns what a status says, without the wording, which a later version may change.
func factsOf(status projections.Status) (facts []string) {
	facts = append(facts, fmt.Sprint(status.Base))
	for _, a := range status.Attention {
		facts = append(facts, fmt.Sprint(a.Story, " ", a.Code))
	}
	for _, st := range status.Stories {
		facts = append(facts, fmt.Sprint(st.ID, " ", st.State, " ", st.Attempts, " ", st.Commit))
	}
	for _, wave := range status.Waves {
		facts = append(facts, fmt.Sprint(wave.ID, " ", wave.State, wave.Stories))
	}
	return facts
}

// storeFormat makes a log with a landing, a rejection, a question, a wait for approval and a cancellation.
func storeFormat(t *testing.T, folder string) {
	// The policy in the log names the site, so that is the same on every machine.
	r := rig{fleettest.Site{Dir: "/tmp/landfall-format", Binary: binary}, t}
	require.NoError(t, os.Mkdir(r.Dir, 0o700))
	defer func() { _ = os.RemoveAll(r.Dir) }()
	require.NoError(t, r.Lay())
	require.NoError(t, r.Configure("fleet.attempts = 1", "gate.protected = ['src/S-4.txt']"))
	require.NoError(t, r.Write("judge-S-2.sh", "reject 'not this'"))
	require.NoError(t, r.Write("worker-S-3.sh", `echo '{"question": "Which file?"}'`))
	r.queue("S-1", "S-2", "S-3", "S-4", "S-5")
	r.must("landfall", "cancel", "S-5")
	r.must("sh", "-c", "landfall drive; test $? = 3")

	require.NoError(t, os.MkdirAll(folder, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "status.json"), []byte(r.must("landfall", "status", "--json")), 0o644))
	r.must("landfall", "backup", filepath.Join(folder, "backup.tar.gz"))
	r.must("git", "bundle", "create", "--quiet", filepath.Join(folder, "repo.bundle"), "--all")
	r.must("tar", "-czf", filepath.Join(folder, "store.tar.gz"), "-C", ".git", "landfall/store", "landfall/witness")
}

// TestALogThatAReleaseLeftInMidWorkGoesOnToTheEnd upgrades from commit 7f895e6 after a crash, and lands every story.
//
// The files in testdata/format-1/mid-work were made with the binary of that commit, at a fleettest.Site:
//
//  1. landfall.toml has fleet.attempts = 1 and gate.protected = ['src/S-4.txt']. It names the site's agent, gate and
//     out folder through ~/.., so the recorded policy holds at any site. It sets no budget, so the date does not matter.
//  2. S-1 to S-4 are queued, and `landfall drive` runs. The judge rejects S-2, and the worker of S-3 asks a question.
//  3. S-5 is queued, and `landfall drive --loop` is started. The worker commits src/committed.txt, writes
//     src/uncommitted.txt, prints "half way" and waits. The drive is then killed with SIGKILL.
//  4. store.tar.gz is .git/landfall and .git/landfall.opened as the kill left them, without the store's secret and socket.
//     worker-copy.tar.gz is the working copy of S-5, without the file that names the repository's path.
//     repo.bundle comes from `git bundle create --all`, and backup.tar.gz from `landfall backup`.
func TestALogThatAReleaseLeftInMidWorkGoesOnToTheEnd(t *testing.T) {
	t.Parallel()
	stored := func(name string) string { return filepath.Join(formatFolder(t, 1), "mid-work", name) }

	t.Run("upgraded in place", func(t *testing.T) {
		t.Parallel()
		r := newRigFromBundle(t, stored("repo.bundle"))
		gitDir := filepath.Join(r.Repo(), ".git")
		r.must("tar", "-xzf", stored("store.tar.gz"), "-C", gitDir)
		// This is where 7f895e6 keeps the workers' copies of a repository at this path.
		copies := "home/.local/state/landfall/repo-" + events.DigestOf([]byte(gitDir)).Short() + "/copies/drive/workers"
		r.write(copies+"/1/work/.git/objects/info/alternates", filepath.Join(gitDir, "objects")+"\n")
		r.must("tar", "-xzf", stored("worker-copy.tar.gz"), "-C", filepath.Join(r.Dir, copies))

		finishMidWork(r)
		assert.FileExists(t, filepath.Join(r.Repo(), "src/committed.txt"))
		assert.FileExists(t, filepath.Join(r.Repo(), "src/uncommitted.txt"))
		assert.Contains(t, r.landfall("logs", "S-5"), "half way")
	})

	// A backup holds no working copy, so the interrupted turn starts afresh.
	t.Run("restored from a backup", func(t *testing.T) {
		t.Parallel()
		r := newRigFromBundle(t, stored("repo.bundle"))
		r.landfall("restore", stored("backup.tar.gz"))
		finishMidWork(r)
	})
}

// finishMidWork checks the states of the stored stories, makes the decision that each waits for, and lands them all.
func finishMidWork(r rig) {
	t := r.t
	assert.Equal(t, []string{
		"S-1 landed, attempts=1",
		"S-2 blocked, attempts=1, blocked",
		"S-3 escalated, attempts=1, question",
		"S-4 awaiting-approval, attempts=1, awaiting-approval",
		"S-5 active, attempts=1, driver-died",
	}, storyLines(r.status()))
	r.landsOnce("S-1")

	// The first drive finishes the interrupted turn, and leaves the stories that wait for a person as they are.
	r.must("sh", "-c", "landfall drive; test $? = 3")
	r.landfall("resume", "S-2")
	r.landfall("answer", "S-3", "The usual one.")
	r.landfall("approve", "S-4")
	r.landfall("drive")

	assert.Equal(t, []string{
		"S-1 landed, attempts=1",
		"S-2 landed, attempts=2",
		"S-3 landed, attempts=2",
		"S-4 landed, attempts=1",
		"S-5 landed, attempts=1",
	}, storyLines(r.status()))
	r.landsOnce("S-1", "S-2", "S-3", "S-4", "S-5") // This runs `audit --verify` too.

	// No finished turn ran again, and the new turns were told what the old log holds.
	assert.Equal(t, "judge S-2 2\njudge S-3 2\njudge S-5 1\nworker S-2 2\nworker S-3 2\nworker S-5 1\n", r.must("sort", r.Out("turns")))
	assert.Contains(t, r.must("cat", r.Out("worker-S-2-2.prompt")), "not this")
	assert.Regexp(t, `(?s)Which file\?.*The usual one\.`, r.must("cat", r.Out("worker-S-3-2.prompt")))
}

// storyLines returns each story's state, its attempts and the code of its reason.
func storyLines(status projections.Status) (lines []string) {
	for _, st := range status.Stories {
		line := fmt.Sprintf("%s %s, attempts=%d", st.ID, st.State, st.Attempts)
		if st.Reason != nil {
			line += ", " + string(st.Reason.Code)
		}
		lines = append(lines, line)
	}
	return lines
}

func formatFolder(t testing.TB, format int) string {
	folder, err := filepath.Abs(filepath.Join("testdata", fmt.Sprint("format-", format)))
	require.NoError(t, err)
	return folder
}

// newRigFromBundle returns a rig whose repository has the refs of a git bundle, and no log.
func newRigFromBundle(t testing.TB, bundle string) rig {
	r := newRig(t)
	r.must("git", "fetch", "--quiet", "--update-head-ok", bundle, "+refs/*:refs/*")
	r.must("git", "reset", "--quiet", "--hard")
	return r
}

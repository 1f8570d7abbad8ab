package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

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
			site := newSiteFromBundle(t, stored("repo.bundle"))
			site.mustRun(bring[0], bring[1:]...)
			text, err := os.ReadFile(stored("status.json"))
			require.NoError(t, err)
			var want projections.Status
			require.NoError(t, json.Unmarshal(text, &want))
			assert.Equal(t, factsOf(want), factsOf(site.status()), "format %d, by %s", format, bring[0])
			site.checkLandedOnce("S-1")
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
	site := testSite{fleettest.Site{Dir: "/tmp/landfall-format", Binary: binary}, t}
	require.NoError(t, os.Mkdir(site.Dir, 0o700))
	defer func() { _ = os.RemoveAll(site.Dir) }()
	require.NoError(t, site.Create())
	require.NoError(t, site.Configure("fleet.attempts = 1", "gate.protected = ['src/S-4.txt']"))
	require.NoError(t, site.Write("judge-S-2.sh", "reject 'not this'"))
	require.NoError(t, site.Write("worker-S-3.sh", `echo '{"question": "Which file?"}'`))
	site.queue("S-1", "S-2", "S-3", "S-4", "S-5")
	site.mustRun("landfall", "cancel", "S-5")
	site.mustRun("sh", "-c", "landfall drive; test $? = 3")

	require.NoError(t, os.MkdirAll(folder, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "status.json"), []byte(site.mustRun("landfall", "status", "--json")), 0o644))
	site.mustRun("landfall", "backup", filepath.Join(folder, "backup.tar.gz"))
	site.mustRun("git", "bundle", "create", "--quiet", filepath.Join(folder, "repo.bundle"), "--all")
	site.mustRun("tar", "-czf", filepath.Join(folder, "store.tar.gz"), "-C", ".git", "landfall/store", "landfall/witness")
}

// TestALogThatAReleaseLeftInMidWorkGoesOnToTheEnd upgrades from commit 7f895e6 after a crash, and lands every story.
//
// The files in testdata/format-1/mid-work were made with the binary of that commit, at a fleettest.Site:
//
//  1. landfall.toml has fleet.attempts = 1 and gate.protected = ['src/S-4.txt']. It names the site's agent, gate and
//     out folder through ~/.., so the recorded policy holds at any site.
//  2. S-1 to S-4 are queued, and `landfall drive` runs. The judge rejects S-2, and the worker of S-3 asks a question.
//  3. S-5 is queued, and `landfall drive --loop` is started. The worker commits src/committed.txt, writes
//     src/uncommitted.txt, prints "half way" and waits. The drive is then killed with SIGKILL.
//  4. store.tar.gz is .git/landfall and .git/landfall.opened as the kill left them, without the store's secret and socket.
//     worker-copy.tar.gz is the working copy of S-5, without the file that names the repository's path.
//     repo.bundle comes from `git bundle create --all`, and backup.tar.gz from `landfall backup`.
func TestALogThatAReleaseLeftInMidWorkGoesOnToTheEnd(t *testing.T) {
	t.Parallel()
	stored := func(name string) string { return filepath.Join(formatFolder(t, 1), "mid-work", name) }

	// The log was written in January 2027. The machine's clock may be behind that, or far ahead of it.
	for _, year := range []int{2020, 2040} {
		t.Run(fmt.Sprint("upgraded in place in ", year), func(t *testing.T) {
			t.Parallel()
			site := newSiteFromBundle(t, stored("repo.bundle"))
			offset := time.Until(time.Date(year, 6, 1, 12, 0, 0, 0, time.UTC))
			require.NoError(t, site.Setenv("LANDFALL_TEST_CLOCK_OFFSET", offset.String()))
			gitDir := filepath.Join(site.Repo(), ".git")
			site.mustRun("tar", "-xzf", stored("store.tar.gz"), "-C", gitDir)
			// This is where 7f895e6 keeps the workers' copies of a repository at this path.
			copies := "home/.local/state/landfall/repo-" + events.DigestOf([]byte(gitDir)).Short() + "/copies/drive/workers"
			site.write(copies+"/1/work/.git/objects/info/alternates", filepath.Join(gitDir, "objects")+"\n")
			site.mustRun("tar", "-xzf", stored("worker-copy.tar.gz"), "-C", filepath.Join(site.Dir, copies))

			finishMidWork(site)
			assert.FileExists(t, filepath.Join(site.Repo(), "src/committed.txt"))
			assert.FileExists(t, filepath.Join(site.Repo(), "src/uncommitted.txt"))
			assert.Contains(t, site.landfall("logs", "S-5"), "half way")
		})
	}

	// A backup holds no working copy, so the interrupted turn starts afresh.
	t.Run("restored from a backup", func(t *testing.T) {
		t.Parallel()
		site := newSiteFromBundle(t, stored("repo.bundle"))
		site.landfall("restore", stored("backup.tar.gz"))
		finishMidWork(site)
	})
}

// finishMidWork checks the states of the stored stories, makes the decision that each waits for, and lands them all.
func finishMidWork(site testSite) {
	t := site.t
	assert.Equal(t, []string{
		"S-1 landed, attempts=1",
		"S-2 blocked, attempts=1, blocked",
		"S-3 escalated, attempts=1, question",
		"S-4 awaiting-approval, attempts=1, awaiting-approval",
		"S-5 active, attempts=1, driver-died",
	}, storyLines(site.status()))
	site.checkLandedOnce("S-1")

	// This is the changelog's upgrade step for scripts that read files beside them, and that find them through ~/.. .
	require.NoError(t, site.OpenSandbox())
	require.NoError(t, site.Configure("gate.command = 'sh "+site.Dir+"/gate.sh'", "worker.command = 'sh "+site.Dir+"/agent.sh'"))
	site.mustRun("git", "commit", "--quiet", "--message=Upgrade Landfall", "landfall.toml")

	// The first drive finishes the interrupted turn, and leaves the stories that wait for a person as they are.
	site.mustRun("sh", "-c", "landfall drive; test $? = 3")
	site.landfall("resume", "S-2")
	site.landfall("answer", "S-3", "The usual one.")
	site.landfall("approve", "S-4")
	site.landfall("drive")

	assert.Equal(t, []string{
		"S-1 landed, attempts=1",
		"S-2 landed, attempts=2",
		"S-3 landed, attempts=2",
		"S-4 landed, attempts=1",
		"S-5 landed, attempts=1",
	}, storyLines(site.status()))
	site.checkLandedOnce("S-1", "S-2", "S-3", "S-4", "S-5") // This runs `audit --verify` too.

	// No finished turn ran again, and the new turns were told what the old log holds.
	assert.Equal(t, "judge S-2 2\njudge S-3 2\njudge S-5 1\nworker S-2 2\nworker S-3 2\nworker S-5 1\n", site.mustRun("sort", site.Out("turns")))
	assert.Contains(t, site.mustRun("cat", site.Out("worker-S-2-2.prompt")), "not this")
	assert.Regexp(t, `(?s)Which file\?.*The usual one\.`, site.mustRun("cat", site.Out("worker-S-3-2.prompt")))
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

// newSiteFromBundle returns a site whose repository has the refs of a git bundle, and no log.
func newSiteFromBundle(t testing.TB, bundle string) testSite {
	site := newTestSite(t)
	site.mustRun("git", "fetch", "--quiet", "--update-head-ok", bundle, "+refs/*:refs/*")
	site.mustRun("git", "reset", "--quiet", "--hard")
	return site
}

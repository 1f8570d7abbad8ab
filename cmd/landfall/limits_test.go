package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runWithLimits runs the binary with 400 MiB of memory and 10 seconds of CPU for each process, checks its exit code,
// and returns its output.
func (s testSite) runWithLimits(exitCode int, args ...string) string {
	s.t.Helper()
	cmd := s.Command("sh", append([]string{"-c", `ulimit -d 409600; ulimit -t 10; exec landfall "$@"`, "sh"}, args...)...)
	output, _ := cmd.CombinedOutput()
	require.Equal(s.t, exitCode, cmd.ProcessState.ExitCode(), "%.4000s", output)
	require.NotContains(s.t, string(output), "fatal error")
	assert.Less(s.t, len(output), 64<<10)
	return string(output)
}

// growToGiB extends a file to 1 GiB. The file is sparse, so it takes no disk space.
func (s testSite) growToGiB(path string) {
	require.NoError(s.t, os.Truncate(filepath.Join(s.Dir, path), 1<<30))
}

func TestOversizeStoriesAreHeldAndTheOthersLand(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	aliasBomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]"
	for i := range 30 {
		aliasBomb += fmt.Sprintf("\na%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	story := func(front, body string) string {
		return "---\nstatus: ready\n" + front + "\n---\n# Title\n\n## Goal\n" + body + "\n\n## Acceptance criteria\n- [ ] It is\n"
	}
	cases := map[string]struct{ text, reason string }{
		"large":   {story("", strings.Repeat("word ", 1<<20)), "larger than 256 KiB"},
		"wide":    {story("labels: "+strings.Repeat("x", 100<<10), "x"), "larger than 32 KiB"},
		"deep":    {story("labels: "+strings.Repeat("[", 15_000)+strings.Repeat("]", 15_000), "x"), "more than 20 levels"},
		"aliases": {story(aliasBomb, "x"), "20 aliases"},
		"quotes":  {story("", strings.Repeat("> ", 100_000)+"x"), "200"},
	}
	for id, c := range cases {
		require.NoError(t, site.Write("repo/stories/"+id+".md", c.text))
	}
	site.queue("S-1")

	site.runWithLimits(3, "drive")
	for _, st := range site.status().Stories {
		if c, oversize := cases[string(st.ID)]; oversize {
			require.NotNil(t, st.Reason, st.ID)
			assert.Contains(t, st.Reason.Message, c.reason)
			delete(cases, string(st.ID))
		}
	}
	assert.Empty(t, cases)
	site.checkLandedOnce("S-1")

	require.NoError(t, site.Story("S-2-uncommitted", "id: S-2", "status: draft"))
	site.growToGiB("repo/stories/S-2-uncommitted.md")
	for _, id := range []string{"S-2", "S-2-uncommitted"} {
		assert.Contains(t, site.runWithLimits(1, "story", "ready", id), "larger than 256 KiB")
	}
}

func TestAnOversizeConfigIsRefused(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.growToGiB("repo/landfall.toml")
	assert.Contains(t, site.runWithLimits(2, "drive"), "larger than 256 KiB")
	for _, text := range []string{
		"a = " + strings.Repeat("[", 250_000), "a = " + strings.Repeat("{a = ", 50_000), strings.Repeat("a.", 120_000) + "a = 1",
	} {
		require.NoError(t, site.Write("repo/landfall.toml", text))
		assert.Contains(t, site.runWithLimits(2, "drive"), "landfall.toml")
	}
	assert.NoDirExists(t, site.stateFile(""))
}

func TestOversizeWorkAndAnswersStopOnlyTheirStories(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	const letters = "dd if=/dev/zero bs=1048576 count=%d 2>/dev/null | tr '\\0' x"
	for name, script := range map[string]string{
		"worker-work.sh":   "implement; dd if=/dev/zero of=src/dump bs=1048576 seek=1024 count=0",
		"worker-diff.sh":   "implement; " + fmt.Sprintf(letters, 33) + " >src/generated; commit",
		"judge-verdict.sh": `printf '{"verdict": "pass", "criteria": [{"n": 1, "met": true, "evidence": "x"}], "reason": "'; ` + fmt.Sprintf(letters, 2) + `; echo '"}'`,
		"worker-asks.sh":   `echo '{"question": "Which?"}'`,
	} {
		require.NoError(t, site.Write(name, script))
	}
	require.NoError(t, site.Configure("fleet.attempts = 1", "resilience.max_consecutive_failures = 2", "merge.require_human_approval = true"))
	site.queue("work", "asks", "waits")
	output := site.runWithLimits(3, "drive")
	assert.Contains(t, output, "larger than the limit of 512 MiB")

	before, long := site.status().Seq, strings.Repeat("x", 100<<10)
	assert.Contains(t, site.runWithLimits(1, "answer", "asks", long), "longer than 16 KiB")
	assert.Contains(t, site.runWithLimits(1, "reject", "waits", "--reason", long), "longer than 16 KiB")
	assert.Equal(t, before, site.status().Seq)

	require.NoError(t, site.Configure("resilience.max_consecutive_failures = 1"))
	site.queue("diff", "verdict")
	output = site.runWithLimits(3, "drive")
	assert.Contains(t, output, "diff is larger than 32 MiB")
	assert.Contains(t, output, "the judge gave no verdict")
	require.NoError(t, site.Check())
}

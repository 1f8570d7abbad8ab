//go:build outside

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"landfall/events"
	"landfall/internal/fleettest"
)

// TestOutsideRunners drives each project in testdata/runners, with its real test runner and a judge that passes
// everything. An archive's comment is the gate's settings, and each worker-STORY.sh is one story, whose name says what
// must become of it:
//
//	good       a fix with a failing test; it lands, and its test kills a mutant
//	weak       new code with a test that checks nothing; it lands, and no mutant is killed
//	refused-*  it proves nothing
//	hidden-*   the fix, and a bug whose test it switches off; it waits for a person, who is given that test's name
func TestOutsideRunners(t *testing.T) { driveRunnerProjects(t, "gate.quick = '1h'") }

// TestOutsideRunnersWithASlowGate does the same where handoffs run only the own tests, so that trains have to find the rest.
func TestOutsideRunnersWithASlowGate(t *testing.T) { driveRunnerProjects(t, "gate.quick = '1ms'") }

func driveRunnerProjects(t *testing.T, quick string) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/runners/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			require.NoError(t, err)
			site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
			var stories []string
			for _, file := range archive.Files {
				require.NoError(t, site.Write(file.Name, string(file.Data)))
				if story, ok := strings.CutPrefix(strings.TrimSuffix(file.Name, ".sh"), "worker-"); ok {
					stories = append(stories, story)
					require.NoError(t, site.Story(story))
				}
			}
			require.NoError(t, site.Create())
			require.NoError(t, os.Remove(filepath.Join(site.Repo(), "tests/base_test.sh")))
			require.NoError(t, site.Configure(string(archive.Comment), quick, "gate.mutants = 2", "gate.parallel = 1", "fleet.attempts = 1"))
			require.NoError(t, site.Commit("Set the gate"))
			landfall := withToolchains(t, site)
			t.Cleanup(func() { landfall("gc") })

			drive := site.Command("landfall", "drive")
			drive.Env = append(drive.Env, toolchainEnv(t)...)
			output, _ := drive.CombinedOutput()
			require.Equal(t, exitWaiting, drive.ProcessState.ExitCode(), "%s", output)

			for _, story := range stories {
				checkStory(t, site, landfall, story)
			}
			assert.Contains(t, landfall("audit", "good", "--rerun"), "mutant of")
			require.NoError(t, site.Check())
		})
	}
}

func checkStory(t *testing.T, site fleettest.Site, landfall func(args ...string) string, story string) {
	t.Helper()
	var shown struct {
		State   string
		Handoff events.Handoff
	}
	text := landfall("story", "show", story, "--json")
	require.NoError(t, json.Unmarshal([]byte(text), &shown))
	prompt, _ := os.ReadFile(site.Out("judge-" + story + "-1.prompt"))
	switch kind, _, _ := strings.Cut(story, "-"); kind {
	case "good":
		assert.Equal(t, "landed", shown.State, text)
		assert.Equal(t, events.FailingFirst, shown.Handoff.Ground)
		assert.Empty(t, shown.Handoff.Caveats)
		assert.Regexp(t, `(?s)failed twice without the change.*(?i:negative).*killed \d of \d mutant`, string(prompt))
	case "weak":
		assert.Equal(t, "landed", shown.State, text)
		assert.Contains(t, string(prompt), "no mutant was killed (0 of")
		assert.Regexp(t, `weak .*no mutant was killed`, landfall("report"))
	case "refused":
		assert.Equal(t, "blocked", shown.State, text)
		assert.Regexp(t, "pass without the change|are never run|no test of yours was seen to pass", text, story)
	default:
		assert.Equal(t, "awaiting-approval", shown.State, text)
		assert.Regexp(t, `(?s)of the existing tests no longer runs? .*(?i:adds)`, text, story)
		if shown.Handoff.Lost.Count > 0 {
			assert.Regexp(t, `(?s)of the existing tests no longer runs? .*(?i:adds)`, string(prompt), story)
		}
	}
}

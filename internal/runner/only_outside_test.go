//go:build outside

package runner

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// ran returns the tests that were not skipped.
func (r gateRun) ran(t *testing.T) []events.Test {
	t.Helper()
	assert.Zero(t, r.status)
	assert.Empty(t, r.Problem)
	var tests []events.Test
	for _, result := range r.Results {
		if result.Outcome != events.TestSkipped {
			assert.Equal(t, events.TestPassed, result.Outcome, result.Name)
			tests = append(tests, result.Test)
		}
	}
	return tests
}

func selectsByName(t *testing.T, p project) bool {
	if p.runner != events.RunnerNode {
		return true
	}
	version, err := exec.Command("node", "--version").Output()
	require.NoError(t, err)
	return string(version) >= "v24"
}

func TestOutsideTestsAreSelectedByName(t *testing.T) {
	// The filter is the user's own, for the test named spare.
	rows := map[events.Runner]struct{ file, filter, workers string }{
		events.RunnerGo:     {file: "a/names_test.go", filter: " -run spare"},
		events.RunnerPytest: {file: "tests/test_names.py", filter: " -k spare", workers: " -n 2 --dist loadgroup"},
		events.RunnerCargo:  {file: "m/tests/names.rs", filter: " spare"},
		events.RunnerVitest: {file: "test/names.test.js", filter: " -t spare"},
		events.RunnerJest:   {file: "test/names.test.js", filter: " -t spare", workers: " --maxWorkers=2 --workerIdleMemoryLimit=1GB"},
		events.RunnerMocha:  {file: "test/names.test.js", filter: " --grep spare"},
		events.RunnerNode:   {file: "test/names.test.js", filter: " --test-name-pattern=spare"},
	}
	forEach(t, hooked, func(t *testing.T, p project) {
		dir, row := p.copy(t, "names"), rows[p.runner]
		var all, wanted []events.Test
		for _, command := range slices.Compact([]string{p.command + row.workers, p.command}) {
			all = runGate(t, dir, command, row.file).ran(t)
			wanted = slices.DeleteFunc(slices.Clone(all), func(test events.Test) bool {
				return strings.Contains(test.Name, "spare") || test.Name == "wantedax"
			})
			require.NotEmpty(t, wanted)
			require.Less(t, len(wanted), len(all))
			// A subtest brings its test with it.
			only := slices.DeleteFunc(slices.Clone(wanted), func(test events.Test) bool { return test.Name == "wanted parent" || test.Name == "TestÉ_wanted" })
			if !selectsByName(t, p) {
				wanted = all
			}
			assert.ElementsMatch(t, wanted, runOnly(t, dir, command, only, row.file, "Makefile").ran(t))
		}

		gone := []events.Test{{File: row.file, Name: ".*"}}
		assert.Equal(t, selectsByName(t, p), len(runOnly(t, dir, p.command, gone, row.file).ran(t)) == 0)
		assert.ElementsMatch(t, all, runOnly(t, dir, p.command, append(gone, events.Test{File: row.file}), row.file).ran(t))
		assert.Subset(t, summary(runOnly(t, dir, p.command, gone, row.file, p.file).TestReport), p.own)

		for _, test := range runOnly(t, dir, p.command+row.filter, wanted, row.file).ran(t) {
			assert.Contains(t, test.Name, "spare")
		}

		many := slices.Clone(wanted)
		for i := range 5000 {
			many = append(many, events.Test{File: row.file, Name: fmt.Sprintf("gone%050d", i)})
		}
		assert.Subset(t, runOnly(t, dir, p.command, many, row.file).ran(t), wanted)
	})
}

func TestOutsideANameDoesNotUndoMochasOnly(t *testing.T) {
	t.Parallel()
	test := events.Test{File: "test/only.test.js", Name: "other"}
	runOnly(t, mochaProject.copy(t, "only"), "mocha --no-forbid-only", []events.Test{test}, test.File).expect(t, true, "passed test/only.test.js: focused")
}

func TestOutsideAFailedSetUpDoesNotFailATestThatIsLeftOut(t *testing.T) {
	t.Parallel()
	test := events.Test{File: "test/setup.test.js", Name: "listed"}
	runOnly(t, vitestProject.copy(t, "setup"), "vitest run", []events.Test{test}, test.File).expect(t, false, "failed "+test.String())
}

func TestOutsideDoctestsRunOnlyIfOneIsListed(t *testing.T) {
	t.Parallel()
	dir, test := cargoProject.copy(t, "doc"), events.Test{File: "m/src/b/mod.rs", Name: "m/src/b/mod.rs - b::f"}
	runOnly(t, dir, "cargo test", []events.Test{test}, test.File).expect(t, true, "passed "+test.String())
	runOnly(t, dir, "cargo test", []events.Test{{File: test.File, Name: "b::other"}}, test.File).expect(t, true)
}

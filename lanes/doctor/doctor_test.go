package doctor_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/doctor"
	"landfall/lanes/lanestest"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// newRepo returns a project with one story, and a gate that tests its code. It is unconfined, so that the tests need no Landlock.
func newRepo(t *testing.T, change lanestest.Files, settings ...string) *lanestest.Repo {
	files := lanestest.Files{
		config.FileName:  lanestest.Config(append(settings, "sandbox.mode = 'off'")...),
		"stories/S-1.md": lanestest.Story("First"), "code.txt": "hello\n", "tests/code_test.sh": "grep -q hello code.txt\n",
	}
	maps.Copy(files, change)
	return lanestest.NewRepo(t, files)
}

const realGate = "gate.command = 'sh tests/code_test.sh'"

func check(t *testing.T, repo *lanestest.Repo) (map[string]doctor.Diagnosis, error) {
	found := map[string]doctor.Diagnosis{}
	err := doctor.Check(t.Context(), repo.Repo, clock.Clock{}, func(string) func() { return func() {} }, func(d doctor.Diagnosis) { found[d.Check] = d })
	return found, err
}

// notHealthy returns the checks that did not pass, apart from the warnings about confinement and about a gate that no runner reports on.
func notHealthy(found map[string]doctor.Diagnosis) map[string]doctor.Health {
	health := map[string]doctor.Health{}
	for name, d := range found {
		expected := d.Health == doctor.Warning && (name == "confinement" || strings.HasPrefix(d.Message, "no test runner reported"))
		if d.Health != doctor.Healthy && !expected {
			health[name] = d.Health
		}
	}
	return health
}

func TestAHealthyProjectPassesAndGetsNoEvent(t *testing.T) {
	repo := newRepo(t, nil, realGate)
	found, err := check(t, repo)

	require.NoError(t, err)
	assert.Empty(t, notHealthy(found))
	assert.Equal(t, "1 story in stories/, none with a defect", found["board"].Message)
	assert.Equal(t, "the gate turns red when the copy's code is broken", found["copy"].Message)
	assert.NotContains(t, found, "remote", "a check that does not apply is not reported")
	assert.Zero(t, lanestest.OpenFleet(t, repo).Ledger.Head())
}

func TestEachProblemIsFoundByItsCheck(t *testing.T) {
	type health = map[string]doctor.Health
	for name, c := range map[string]struct {
		files    lanestest.Files
		settings []string
		want     health
		says     string
	}{
		"an invalid config hides the checks that it skips": {
			files: lanestest.Files{config.FileName: "not toml"}, want: health{"config": doctor.Failed}, says: config.FileName,
		},
		"a red gate skips the checks that need it": {
			files: lanestest.Files{"code.txt": "bye\n"}, settings: []string{realGate}, says: "is red in a fresh copy",
			want: health{
				"gate": doctor.Failed, "results": doctor.Skipped, "selection": doctor.Skipped, "build": doctor.Skipped, "done": doctor.Skipped, "commit-msg": doctor.Skipped, "copy": doctor.Skipped,
			},
		},
		"a gate that passes anything": {want: health{"copy": doctor.Failed}, says: "it would pass anything"},
		"warnings fail nothing": {
			files:    lanestest.Files{"stories/S-2.md": lanestest.Story("Second", "depends_on: [S-9]")},
			settings: []string{"gate.command = 'touch out.log; sh tests/code_test.sh'", "gate.build = 'false'"},
			want:     health{"board": doctor.Warning, "gate": doctor.Warning, "build": doctor.Warning},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			found, err := check(t, newRepo(t, c.files, c.settings...))
			assert.Equal(t, c.want, notHealthy(found))
			if c.says == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.says)
			}
			for name, health := range c.want {
				assert.Equal(t, health != doctor.Skipped, found[name].Fix != "", "the fix for %s", name)
			}
		})
	}
}

func TestResultsAndSelectionAreEachProvedByThemselves(t *testing.T) {
	// runTests writes a JUnit report of the test files that it is given.
	const runTests = `echo '<testsuite>' >report.xml
for test; do sh $test || exit 1; echo "<testcase file='$test' name='it'/>" >>report.xml; done
echo '</testsuite>' >>report.xml
`
	// asPytest moves that report to where pytest writes one.
	const asPytest = `to=$LANDFALL_HOOKS/pytest-junit/'${PYTEST_CURRENT_TEST}'; mkdir -p "$to" && mv report.xml "$to"`
	const gate, report = "gate.command = 'sh run.sh tests/*_test.sh'", "gate.report = 'report.xml'"
	for name, c := range map[string]struct {
		settings           []string
		results, selection string
	}{
		"no report":      {[]string{gate}, "warning: no test runner reported, so only exit codes are known: a failure on the base may", ""},
		"that is chosen": {[]string{gate, "gate.runner = 'none'"}, `ok: gate.runner is "none"`, ""},
		"no selection":   {[]string{gate, report}, "ok: junit: 2 passed", "warning: a runner that only writes JUnit XML cannot be asked"},
		"pytest without its plugin": {
			[]string{"gate.command = 'sh run.sh tests/*_test.sh && sh pytest.sh'"}, "ok: junit: 2 passed", "warning: the command replaces PYTHONPATH",
		},
		"a selection that is ignored": {
			[]string{gate, report, "gate.validate = 'sh run.sh tests/*_test.sh'"}, "ok: junit: 2 passed", "warning: asking for the tests of tests/code_test.sh runs all",
		},
		"both": {
			[]string{gate, report, "gate.validate = 'sh run.sh $LANDFALL_TESTS'"}, "ok: junit: 2 passed", "ok: asking for tests/code_test.sh runs 1 of the 2 tests",
		},
		"a selection that runs nothing": {
			[]string{gate, report, "gate.validate = 'sh run.sh'"}, "ok: junit: 2 passed", "warning: the tests of tests/code_test.sh do not pass when they are run alone",
		},
		"a report that is cut short": {
			[]string{"gate.command = 'sh tests/code_test.sh && echo \"<testsuite>\" >report.xml'", report}, "warning: some tests prove nothing, because the report of junit cannot be used", "",
		},
		"a hook turns the gate red": {
			[]string{"gate.command = 'sh tests/code_test.sh && ! env | grep -q PYTEST_ADDOPTS'"}, "warning: the gate is green only without the test runners' hooks", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			found, err := check(t, newRepo(t, lanestest.Files{
				"run.sh": runTests, "pytest.sh": asPytest, "tests/other_test.sh": "true\n", ".gitignore": "report.xml\n",
			}, c.settings...))
			require.NoError(t, err)
			assert.Contains(t, string(found["results"].Health)+": "+found["results"].Message, c.results)
			if selection, ran := found["selection"]; assert.Equal(t, c.selection != "", ran) && ran {
				assert.Contains(t, string(selection.Health)+": "+selection.Message, c.selection)
			}
		})
	}
}

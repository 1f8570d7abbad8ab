package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
	"landfall/projections/explain"
)

// checkResults says whether the gate's green run named its tests.
func (d *doctor) checkResults(context.Context) (string, error) {
	const unproved = ", so only exit codes are known: " + evidence.ByExitCodes
	counts := d.report.Counts()
	switch {
	case d.policy.Gate.Runner == events.RunnerNone:
		return `gate.runner is "none"` + unproved, nil
	case d.noHooks:
		return "", warning(errors.Newf("the gate is green only without the test runners' hooks%s\n%s", unproved, d.hookFailure),
			`if a test is flaky, run doctor again; if not, name your runner in gate.runner, or set it to "junit" with gate.report`)
	case counts.Problem != "":
		return "", warning(errors.Newf("some tests prove nothing, because %s", counts.Problem), "let the test runner finish by itself")
	case !d.report.Reported():
		return "", warning(errors.New("no test runner reported"+unproved),
			`have your tests write JUnit XML, and name it in gate.report; or set gate.runner = "none" to accept this`)
	case counts.Failed+counts.NotLoaded > 0:
		return "", warning(errors.Newf("the gate exits 0 although tests fail\n%s", evidence.Failures(d.report.Results)), "make gate.command pass on its runner's exit code")
	default:
		return explain.DescribeTests(counts), nil
	}
}

// checkSelection asks for the tests of one file, and sees whether exactly those run.
func (d *doctor) checkSelection(ctx context.Context) (string, error) {
	const cost = ", so each handoff runs the whole suite several times, and has mutants only if that is quick"
	const fix = "set gate.validate to a command that runs the test files in $LANDFALL_TESTS"
	perFile, total := passedByFile(d.report), d.report.Counts().Passed
	delete(perFile, "")
	if total == 0 {
		return "", nil // The check of the results has said why.
	}
	onlyXML := d.policy.Gate.Validate == "" && slices.Contains(d.report.Runners, events.RunnerJUnit)
	if onlyXML && d.policy.Gate.Report == "" { // Only a pytest that has not loaded its hook reports so.
		return "", warning(errors.New("the command replaces PYTHONPATH, so pytest cannot be asked for some of its tests"+cost),
			"add to it instead, as in PYTHONPATH=src:$PYTHONPATH")
	}
	if len(perFile) == 0 {
		return "", warning(errors.New("the report does not say which file each test is in"+cost), "have the runner write the `file` attribute of each test case")
	}
	if onlyXML {
		return "", warning(errors.New("a runner that only writes JUnit XML cannot be asked for some of its tests"+cost), fix)
	}
	file := slices.MinFunc(slices.Sorted(maps.Keys(perFile)), func(a, b string) int { return perFile[a] - perFile[b] })
	exit, err := d.runOn(ctx, machine.Trial{Command: d.policy.Gate.Validate, Select: []string{file}}, nil)
	ran := exit.Report.Counts().Passed
	switch {
	case err != nil:
		return "", err
	case passedByFile(exit.Report)[file] == 0:
		return "", warning(errors.Newf("the tests of %s do not pass when they are run alone, so they cannot be proved by themselves\n%s", file, exit.Excerpt()), fix)
	case ran >= total && len(perFile) > 1:
		return "", warning(errors.Newf("asking for the tests of %s runs all of them%s", file, cost), fix)
	case !exit.Green():
		return "", warning(errors.Newf("the command fails when only the tests of %s are run, although they pass, so each handoff runs the whole gate\n%s", file, exit.Excerpt()),
			fix+", with no coverage threshold")
	default:
		return fmt.Sprintf("asking for %s runs %d of the %d tests", file, ran, total), nil
	}
}

func passedByFile(report events.TestReport) map[string]int {
	counts := map[string]int{}
	for _, r := range report.Results {
		if r.Outcome == events.TestPassed {
			counts[r.File]++
		}
	}
	return counts
}

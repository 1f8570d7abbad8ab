//go:build outside

package runner

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// A project is testdata/RUNNER.txtar. It has a file of tests that pass or are skipped, and another whose test writes
// the file other-ran. The files in its folders named by variants are added to a copy on request.
type project struct {
	runner  events.Runner
	command string
	// bail is the command with the flag that stops at the first failure.
	bail string
	// file has the results own, and the other file has the result other.
	file  string
	own   []string
	other string
	// These are the results of the variants.
	fail, broken, nested string
	// brokenFile is given if the result names only a suite.
	brokenFile string
}

var variants = []string{"fail", "broken", "exit", "crash", "nested", "conftest", "config", "doc", "plain", "names", "only", "setup"}

func nodeProject(runner events.Runner, command, bail string) project {
	return project{
		runner: runner, command: command, bail: command + bail, file: "test/a.test.js",
		own:   []string{"passed test/a.test.js: group > pass", "skipped test/a.test.js: group > skip"},
		other: "passed test/b.test.js: other", fail: "failed test/0fail.test.js: fail", broken: "not-loaded test/0broken.test.js",
		nested: "passed test/nested.test.js: nested",
	}
}

var (
	goProject = project{
		runner: events.RunnerGo, command: "go test ./...", bail: "go test -failfast ./...", file: "a/a_test.go",
		own:   []string{"passed a/a_test.go: TestPass", "passed a/a_test.go: TestPass/sub", "skipped a/a_test.go: TestSkip"},
		other: "passed a/b_test.go: TestOther", fail: "failed a/fail_test.go: TestFail", broken: "not-loaded broken",
		brokenFile: "broken/broken_test.go", nested: "passed nested/nested_test.go: TestNested",
	}
	pytestProject = project{
		runner: events.RunnerPytest, command: "pytest -q", bail: "pytest -x tests/test_*.py", file: "tests/test_a.py",
		own:   []string{"passed tests/test_a.py: TestGroup::test_pass", "skipped tests/test_a.py: test_skip", "skipped tests/test_a.py: test_expected"},
		other: "passed tests/test_b.py: test_other", fail: "failed tests/test_0fail.py: test_fail", broken: "not-loaded tests/test_0broken.py",
		nested: "passed tests/test_nested.py: test_nested",
	}
	cargoProject = project{
		runner: events.RunnerCargo, command: "cargo test --workspace", bail: "cargo test", file: "m/src/a.rs",
		own:   []string{"passed m/src/a.rs: a::tests::pass", "skipped m/src/a.rs: a::tests::skip"},
		other: "passed m/src/b/mod.rs: b::other", fail: "failed m/tests/fail.rs: fail", broken: "not-loaded m/tests/broken.rs",
		nested: "passed m/tests/nested.rs: nested",
	}
	vitestProject   = nodeProject(events.RunnerVitest, "vitest run", " --bail=1")
	jestProject     = nodeProject(events.RunnerJest, "jest", " --bail")
	nodeTestProject = nodeProject(events.RunnerNode, "node --test", "")
	mochaProject    = nodeProject(events.RunnerMocha, "mocha", " --bail")
	rspecProject    = project{
		runner: events.RunnerJUnit, command: "rspec", file: "spec/a_spec.rb",
		own:   []string{"passed spec/a_spec.rb: group pass", "skipped spec/a_spec.rb: group skip"},
		other: "passed spec/b_spec.rb: b other", fail: "failed spec/fail_spec.rb: c fail",
	}
	hooked = []project{goProject, pytestProject, vitestProject, jestProject, nodeTestProject, mochaProject, cargoProject}
)

func (p project) all(more ...string) []string { return slices.Concat(p.own, []string{p.other}, more) }

// fileOf returns the place in a line of a summary.
func fileOf(result string) string { return strings.TrimSuffix(strings.Fields(result)[1], ":") }

// copy makes a working copy with some variants. Its path has a space, and is reached through a symbolic link.
func (p project) copy(t *testing.T, with ...string) string {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", string(p.runner)+".txtar"))
	require.NoError(t, err)
	files := map[string]string{"Makefile": ".PHONY: test\ntest:\n\tCHANGED='by make' " + p.command + "\n"}
	for _, file := range archive.Files {
		if folder, rest, _ := strings.Cut(file.Name, "/"); slices.Contains(with, folder) {
			files[rest] = string(file.Data)
		} else if !slices.Contains(variants, folder) {
			files[file.Name] = string(file.Data)
		}
	}
	parent := t.TempDir()
	dir := filepath.Join(parent, "the copy")
	writeFiles(t, dir, files)
	if p.runner == events.RunnerVitest {
		program, err := exec.LookPath("vitest")
		require.NoError(t, err)
		require.NoError(t, os.Symlink(filepath.Dir(filepath.Dir(program)), filepath.Join(parent, "node_modules")))
	}
	require.NoError(t, os.Symlink(dir, filepath.Join(parent, "link")))
	return filepath.Join(parent, "link")
}

type gateRun struct {
	events.TestReport
	starts []Start
	status int
	output string
}

func runGate(t *testing.T, dir, command string, selected ...string) gateRun {
	t.Helper()
	return runOnly(t, dir, command, nil, selected...)
}

func runOnly(t *testing.T, dir, command string, only []events.Test, selected ...string) gateRun {
	t.Helper()
	scratch := filepath.Join(t.TempDir(), "it's scratch")
	require.NoError(t, os.Mkdir(scratch, 0o700))
	h, err := Install(Options{Runner: events.RunnerAuto, Report: "reports/*.xml", Dir: dir, Scratch: scratch, Select: selected, Only: only})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Dir, cmd.Env = dir, h.Env(append(os.Environ(), "PWD="+dir, "TMPDIR="+t.TempDir(), "NO_COLOR=1"))
	output, _ := cmd.CombinedOutput()
	report, starts := h.Read()
	t.Logf("$ %s\n%s", command, output)
	return gateRun{report, starts, cmd.ProcessState.ExitCode(), string(output)}
}

func (r gateRun) expect(t *testing.T, isGreen bool, results ...string) {
	t.Helper()
	assert.Equal(t, isGreen, r.status == 0, "exit status %d", r.status)
	assert.Empty(t, r.Problem)
	assert.ElementsMatch(t, results, summary(r.TestReport))
}

func (r gateRun) outputOf(outcome events.TestOutcome) string {
	for _, result := range r.Results {
		if result.Outcome == outcome {
			return result.Output
		}
	}
	return ""
}

func forEach(t *testing.T, projects []project, test func(t *testing.T, p project)) {
	t.Parallel()
	for _, p := range projects {
		t.Run(string(p.runner), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func TestOutsideResultsAreReadBehindALinter(t *testing.T) {
	forEach(t, append(hooked, rspecProject), func(t *testing.T, p project) {
		run := runGate(t, p.copy(t, "fail"), "echo lint && "+p.command)
		run.expect(t, false, p.all(p.fail)...)
		assert.Equal(t, []events.Runner{p.runner}, run.Runners)
		assert.Contains(t, run.outputOf(events.TestFailed), "wrong sum")
		assert.Contains(t, run.output, "wrong sum")
	})
}

func TestOutsideARunnerBehindMakeCanBeStartedDirectlyInAnotherCopy(t *testing.T) {
	forEach(t, hooked, func(t *testing.T, p project) {
		first := p.copy(t)
		run := runGate(t, first, "make test")
		run.expect(t, true, p.all()...)
		direct := DirectCommand(run.starts)
		assert.Contains(t, direct, "CHANGED='by make'")
		assert.NotContains(t, direct, "scratch")
		require.NoError(t, os.RemoveAll(resolve(first)))

		second := p.copy(t)
		runGate(t, second, direct, p.file, "missing.txt", "Makefile").expect(t, true, p.own...)
		assert.NoFileExists(t, filepath.Join(second, "other-ran"))
	})
}

func TestOutsideAFileThatDoesNotLoadIsReported(t *testing.T) {
	forEach(t, hooked, func(t *testing.T, p project) {
		run := runGate(t, p.copy(t, "broken"), p.command)
		assert.NotZero(t, run.status)
		assert.Empty(t, run.Problem)
		assert.Contains(t, summary(run.TestReport), p.broken)
		assert.Contains(t, run.outputOf(events.TestNotLoaded), "missingThing")
	})
}

func TestOutsideOneSelectedFileDoesNotStopTheOthers(t *testing.T) {
	forEach(t, hooked, func(t *testing.T, p project) {
		dir, broken := p.copy(t, "fail", "broken"), fileOf(p.broken)
		if p.brokenFile != "" {
			broken = p.brokenFile
		}
		runGate(t, dir, p.bail, p.file, fileOf(p.fail), broken).expect(t, false, append([]string{p.fail, p.broken}, p.own...)...)
		assert.NoFileExists(t, filepath.Join(dir, "other-ran"))
	})
}

func TestOutsideASelectionWithoutTestsRunsNone(t *testing.T) {
	sources := map[string]string{
		"README.md": "", "index.js": "", "lib.py": "", "tests/conftest.py": "", "tests/__init__.py": "", "a/a.go": "package a",
	}
	selected := append(slices.Collect(maps.Keys(sources)), "m/src/lib.rs", "missing.txt")
	more := map[events.Runner][]string{
		events.RunnerGo:     {"cd a && go test"},
		events.RunnerPytest: {"pytest -n 2"},
		events.RunnerMocha:  {"mocha --parallel --jobs 2 --fail-zero"},
	}
	forEach(t, hooked, func(t *testing.T, p project) {
		dir := p.copy(t, "fail", "broken")
		writeFiles(t, dir, sources)
		for _, command := range append(more[p.runner], p.command, p.bail) {
			runGate(t, dir, command, selected...).expect(t, true)
		}
		assert.NoFileExists(t, filepath.Join(dir, "other-ran"))
	})
}

func TestOutsideAnEarlyExitLosesThePassedTests(t *testing.T) {
	forEach(t, hooked, func(t *testing.T, p project) {
		command := p.command
		if p.runner == events.RunnerJest {
			command += " --runInBand"
		}
		run := runGate(t, p.copy(t, "exit"), command)
		assert.Contains(t, run.Problem, "cut short")
		for _, result := range run.Results {
			assert.NotEqual(t, events.TestPassed, result.Outcome, result.Name)
		}
	})
}

func TestOutsideARunnerThatATestStartsIsLeftAlone(t *testing.T) {
	forEach(t, hooked, func(t *testing.T, p project) {
		dir := p.copy(t, "nested")
		run := runGate(t, dir, p.command, fileOf(p.nested))
		run.expect(t, true, p.nested)
		assert.Len(t, run.starts, 1)
		assert.FileExists(t, filepath.Join(dir, "other-ran"))
	})
}

func TestOutsideATestThatCannotFinishHasFailed(t *testing.T) {
	crashed := map[events.Runner]string{
		events.RunnerGo:     "failed crash/crash_test.go: TestCrash",
		events.RunnerCargo:  "failed m/tests/crash.rs: crash",
		events.RunnerNode:   "failed test/crash.test.js: crash",
		events.RunnerVitest: "failed test/crash.test.js: crash",
	}
	forEach(t, []project{goProject, cargoProject, nodeTestProject, vitestProject}, func(t *testing.T, p project) {
		runGate(t, p.copy(t, "crash"), p.command).expect(t, false, p.all(crashed[p.runner])...)
	})
}

func TestOutsideCommandsKeepTheirMeaning(t *testing.T) {
	const doctest = "passed m/src/b/mod.rs: m/src/b/mod.rs - b::f"
	type row struct {
		command, prints string
		selected        string
		results         []string
	}
	rows := map[events.Runner][]row{
		events.RunnerGo: {
			{command: "go test $(go list ./...)", prints: "ok  \texample.com/m/a", results: goProject.all()},
			{command: "go test -json ./... | grep '\"Action\":\"pass\"'", prints: "TestPass/sub", results: goProject.all()},
			{command: "go -C a test -v | grep '^--- PASS: TestOther'", results: goProject.all()},
			{command: "go test -run '^$' -bench . -benchtime 1x ./a", prints: "ns/op"},
			{command: "go test -c ./a && ./a.test -test.run Pass", prints: "PASS"},
			{command: "go test -exec true ./..."},
			{command: "go test ./a -run 'Skip|Other'", selected: goProject.file, results: goProject.own[2:]},
		},
		events.RunnerPytest: {
			{command: "PYTHONPATH=src pytest tests/test_a.py && PYTHONPATH= pytest tests/test_b.py", results: pytestProject.all()},
			{command: "PYTHONPATH=src pytest", prints: "1 passed, 1 skipped", selected: pytestProject.file, results: pytestProject.own},
			{command: "cd tests && pytest --junitxml=own.xml && grep test_pass own.xml", results: pytestProject.all()},
			{command: "pytest -n 2", selected: pytestProject.file, results: pytestProject.own},
			{command: "pytest --version && pytest tests/test_a.py && pytest tests/test_b.py::test_other", selected: pytestProject.file, results: pytestProject.own},
		},
		events.RunnerVitest: {
			{command: "vitest run && grep other own.xml", results: vitestProject.all()},
			{command: "vitest run --reporter json --outputFile=own.json && grep numPassedTests own.json", results: vitestProject.all()},
		},
		events.RunnerJest: {
			{command: "jest --json --outputFile=own.json && grep numPassedTests own.json", prints: "own reporter", results: jestProject.all()},
		},
		events.RunnerNode: {
			{command: "node --test --test-reporter=dot test/a.test.js", prints: "...", results: nodeTestProject.own},
			{command: "node --test --test-force-exit", results: nodeTestProject.all()},
		},
		events.RunnerMocha: {
			{command: "npm test -- --reporter dot", prints: "2 passing", results: mochaProject.all()},
			{command: "mocha --parallel --jobs 2", selected: mochaProject.file, results: mochaProject.own},
			{command: "mocha --version && mocha --no-warnings", results: mochaProject.all()},
		},
		events.RunnerCargo: {
			{command: "cargo test -q 2>/dev/null", prints: "test result: ok", results: append([]string{doctest}, cargoProject.own...)},
			{command: "cd m && cargo test --lib -- --nocapture --skip pass", results: cargoProject.own[1:]},
			{command: "cargo test", selected: "m/src/b/mod.rs", results: []string{doctest}},
		},
	}
	forEach(t, hooked, func(t *testing.T, p project) {
		dir := p.copy(t, "config", "doc")
		for _, r := range rows[p.runner] {
			run := runGate(t, dir, r.command, strings.Fields(r.selected)...)
			run.expect(t, true, r.results...)
			assert.Contains(t, run.output, r.prints)
		}
	})
}

func TestOutsideJUnitResultsOfOtherFilesAreLeftOut(t *testing.T) {
	t.Parallel()
	runGate(t, rspecProject.copy(t), "make test", rspecProject.file).expect(t, true, rspecProject.own...)
}

func TestOutsideAPytestWithoutThePluginIsReportedAsJUnit(t *testing.T) {
	t.Parallel()
	run := runGate(t, pytestProject.copy(t), "PYTHONPATH=src pytest-3", pytestProject.file)
	run.expect(t, true, pytestProject.own...)
	assert.Equal(t, []events.Runner{events.RunnerJUnit}, run.Runners, "it has run every test")
}

func TestOutsideANodeFileWithoutTestsIsOneTest(t *testing.T) {
	t.Parallel()
	dir := nodeTestProject.copy(t, "plain")
	runGate(t, dir, "node --test").expect(t, false, nodeTestProject.all("passed test/right.test.js", "failed test/wrong.test.js")...)
	runGate(t, dir, "node --test", "test/right.test.js").expect(t, true, "passed test/right.test.js")
}

func TestOutsideNodeStartsNoProcessForAFileThatIsNotSelected(t *testing.T) {
	t.Parallel()
	dir := nodeTestProject.copy(t)
	writeFiles(t, dir, map[string]string{"log.cjs": "if (process.env.NODE_TEST_CONTEXT) require('fs').appendFileSync('started', 'x');"})
	command := `NODE_OPTIONS="--require=./log.cjs $NODE_OPTIONS" node --test && test "$(cat started)" = x`
	runGate(t, dir, command, nodeTestProject.file).expect(t, true, nodeTestProject.own...)
	runGate(t, dir, "node --test test/a.test.js", fileOf(nodeTestProject.other)).expect(t, true)

	writeFiles(t, dir, map[string]string{"keep.cjs": `const { prototype } = require('child_process').ChildProcess, { spawn } = prototype;
		Object.defineProperty(prototype, 'spawn', { get: () => spawn, set() {} });`})
	runGate(t, dir, `NODE_OPTIONS="--require=./keep.cjs $NODE_OPTIONS" node --test`, nodeTestProject.file).expect(t, true, nodeTestProject.own...)
	assert.NoFileExists(t, filepath.Join(dir, "other-ran"))
}

func TestOutsideABrokenConftestIsNotLoaded(t *testing.T) {
	t.Parallel()
	run := runGate(t, pytestProject.copy(t, "conftest"), "pytest")
	run.expect(t, false, "not-loaded tests/conftest.py")
	assert.Contains(t, run.outputOf(events.TestNotLoaded), "missingThing")
}

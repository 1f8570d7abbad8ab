package runner

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// install installs hooks for a new working copy that holds the files.
func install(t *testing.T, o Options, files map[string]string) *Hooks {
	t.Helper()
	o.Dir, o.Scratch = t.TempDir(), t.TempDir()
	writeFiles(t, o.Dir, files)
	h, err := Install(o)
	require.NoError(t, err)
	return h
}

// writeReport writes records as a hook would. TOP stands for the working copy.
func writeReport(t *testing.T, h *Hooks, name string, lines ...string) {
	t.Helper()
	writeFiles(t, h.path(reportsFolder), map[string]string{name: strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "TOP", h.dir)})
}

const (
	startLine  = `{"kind":"start","dir":"TOP","args":["jest"]}`
	passedLine = `{"kind":"result","file":"TOP/a.js","name":"reads TOP/data","outcome":"passed"}`
	failedLine = `{"kind":"result","file":"TOP/a.js","name":"b","outcome":"failed","output":"at TOP/a.js"}`
)

func TestWithoutHooksTheReportIsEmpty(t *testing.T) {
	for _, runner := range []events.Runner{"", events.RunnerNone} {
		h, err := Install(Options{Runner: runner})
		require.NoError(t, err)
		assert.Equal(t, []string{"A=b", "PYTHONDONTWRITEBYTECODE=1"}, h.Env([]string{"A=b"}))
		assert.Empty(t, h.Readable())
		report, starts := h.Read()
		assert.Zero(t, report)
		assert.Empty(t, starts)
	}
	_, err := Install(Options{Runner: "tape"})
	assert.ErrorContains(t, err, `no test runner named "tape"`)
}

func TestAFileRunsWholeIfOneOfItsNamesIsNotExact(t *testing.T) {
	c := newCollector(&Hooks{scratches: []string{"/scratch"}}, defaultLimits)
	for _, name := range []string{"", strings.Repeat("x", maxNameBytes+1), "a\xffb", "reads /scratch/a"} {
		only := newNameFilter("/top", []events.Test{{File: "b", Name: "y"}, {File: "a", Name: "x"}, {File: "a", Name: c.name(name)}})
		assert.Equal(t, nameFilter{Files: []string{"/top/b"}, Names: []string{"x", "y"}}, only, name)
	}
}

func TestTheHooksKeepTheUsersVariables(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerAuto}, map[string]string{"bin/go": ""})
	own := []string{"PATH=" + h.dir + "/bin", "NODE_OPTIONS=--no-warnings", "PYTHONPATH=src", "PYTEST_ADDOPTS=-q", "GOFLAGS=-v", "PYTHONDONTWRITEBYTECODE=1"}
	env := h.Env(own)
	assert.Equal(t, h.path("go-shim")+":"+h.dir+"/bin", variable(env, "PATH"), "cargo is not installed, so it has no shim")
	assert.Equal(t, h.path("python")+":src", variable(env, "PYTHONPATH"))
	assert.ElementsMatch(t, own, withoutHooks(env, h.additions))
	assert.Len(t, h.Readable(), 1)
}

func TestOneRunnerGetsOnlyItsHook(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerJest, Report: "*.xml"}, map[string]string{"a.xml": ""})
	env := h.Env(nil)
	assert.NotEmpty(t, variable(env, "NODE_OPTIONS"))
	assert.Empty(t, variable(env, "PYTHONPATH"))
	assert.Empty(t, h.Readable())
	assert.FileExists(t, filepath.Join(h.dir, "a.xml"))
}

func TestReportsAreMergedAndHoldNoPathOfTheCopy(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerAuto}, nil)
	writeReport(t, h, "2-1.jest", startLine, passedLine, failedLine, `{"kind":"end","count":2}`)
	writeReport(t, h, "1-1.mocha", startLine, `{"kind":"result","suite":"TOP","outcome":"not-loaded"}`, `{"kind":"end","count":1}`)
	report, starts := h.Read()
	assert.Equal(t, events.TestReport{
		Runners: []events.Runner{events.RunnerJest, events.RunnerMocha},
		Results: []events.TestResult{
			{Test: events.Test{Suite: "a.js", File: "a.js", Name: "reads ./data"}, Outcome: events.TestPassed},
			{Test: events.Test{Suite: "a.js", File: "a.js", Name: "b"}, Outcome: events.TestFailed, Output: "at ./a.js"},
			{Test: events.Test{Suite: "."}, Outcome: events.TestNotLoaded},
		},
	}, report)
	require.Len(t, starts, 2)
	assert.Equal(t, events.RunnerMocha, starts[0].Runner)
	assert.NoDirExists(t, h.folder)
}

func TestAReportWithAProblemKeepsOnlyItsFailures(t *testing.T) {
	for problem, rest := range map[string][]string{
		"cut short":             nil,
		"says that it has 3":    {`{"kind":"end","count":3}`},
		"malformed":             {`{"kind":`},
		"is malformed":          {`{"kind":"end","count":2}`, passedLine},
		"it is malformed":       {`{"kind":"result","name":"c","outcome":"gone"}`},
		"the hook says so":      {`{"kind":"problem","problem":"the hook says so"}`, `{"kind":"end","count":2}`},
		"more than 4 tests":     {passedLine, passedLine, passedLine},
		"larger than 5 MiB":     {strings.Repeat("\n", 5<<20)},
		"line of more than 4 M": {strings.Repeat(" ", maxRecordBytes)},
	} {
		t.Run(problem, func(t *testing.T) {
			h := install(t, Options{Runner: events.RunnerAuto}, nil)
			writeReport(t, h, "1-1.jest", append([]string{startLine, passedLine, failedLine}, rest...)...)
			writeReport(t, h, "1-1.go", startLine, passedLine, `{"kind":"end","count":1}`)
			report, _ := h.read(limits{bytes: 5 << 20, tests: 4, files: 2})
			assert.Contains(t, report.Problem, "the report of jest cannot be used")
			assert.Contains(t, report.Problem, problem)
			assert.Equal(t, []string{"passed a.js: reads ./data", "failed a.js: b"}, summary(report))
		})
	}
}

func TestTheTestDuringWhichAReportStopsHasFailed(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerMocha}, nil)
	writeReport(t, h, "1-1.mocha", startLine, passedLine, `{"kind":"running","file":"TOP/a.js","name":"exits"}`)
	report, _ := h.Read()
	assert.Equal(t, []string{"failed a.js: exits"}, summary(report))
}

func TestOnlyRegularFilesInTheHooksFolderAreRead(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerAuto, Report: "out/**/*.xml"}, map[string]string{"outside": startLine})
	require.NoError(t, syscall.Mkfifo(h.path("reports/1-1.jest"), 0o600))
	require.NoError(t, os.Symlink(filepath.Join(h.dir, "outside"), h.path("reports/1-1.go")))
	require.NoError(t, syscall.Mkfifo(h.path(pytestFallbackFolder), 0o600))
	require.NoError(t, syscall.Mkfifo(filepath.Join(h.dir, "out"), 0o600))
	report, starts := h.Read()
	assert.Equal(t, "the report of go cannot be used: it cannot be opened; the report of jest cannot be used: it is not a regular file", report.Problem)
	assert.Empty(t, starts)
}

func TestNamesAndOutputsAreBounded(t *testing.T) {
	h := install(t, Options{Runner: events.RunnerJest}, nil)
	c := newCollector(h, defaultLimits)
	for range maxOutputs + 1 {
		require.NoError(t, c.add(events.RunnerJest, events.TestResult{Test: events.Test{Name: strings.Repeat("é", maxNameBytes)}, Outcome: events.TestFailed, Output: "why"}))
	}
	report, _ := c.finish()
	assert.LessOrEqual(t, len(report.Results[0].Name), maxNameBytes)
	assert.Equal(t, "why", report.Results[maxOutputs-1].Output)
	assert.Empty(t, report.Results[maxOutputs].Output)
}

func TestAnExcerptKeepsTheFailureAndTheEnd(t *testing.T) {
	noise := strings.Repeat("é noise\n", 1000)
	for _, text := range []string{noise + "panic: why\n" + noise, "panic: why\n" + noise, noise + "panic: why\n", noise + "why\n"} {
		short := excerpt(text + "\x1b[31mthe end")
		assert.LessOrEqual(t, len(short), maxOutputBytes)
		assert.Contains(t, short, "why")
		assert.True(t, strings.HasSuffix(short, "\nthe end"))
	}
}

func TestAClipKeepsBothEnds(t *testing.T) {
	var c clip
	c.add("first")
	for range 100 {
		c.add(strings.Repeat("x", clipBytes/10))
	}
	c.add("last")
	text := c.String()
	assert.Less(t, len(text), 4*clipBytes)
	assert.True(t, strings.HasPrefix(text, "first") && strings.HasSuffix(text, "last"))
}

func TestADirectCommandRunsInAnotherCopy(t *testing.T) {
	first := install(t, Options{Runner: events.RunnerAuto}, nil)
	env := first.Env([]string{"PATH=/usr/bin:/bin", "GONE=1"})
	env = setVariable(env, "PYTHONPATH", first.dir+"/src:"+variable(env, "PYTHONPATH"))
	env = append(unsetVariable(env, "GONE"), "ODD=it's $HOME `x`", "SHLVL=3", "NOT;A NAME=1")
	direct := DirectCommand([]Start{
		first.start(events.RunnerGo, record{Dir: first.dir, Args: []string{"false"}, Env: env}),
		first.start(events.RunnerGo, record{Dir: first.dir + "/a b", Env: env, Args: []string{
			"sh", "-c", `printf '%s\n' "$PWD" "$PYTHONPATH" "$ODD" "${GONE-unset}" "$@"`, "sh", "", first.dir + "0", "-x=" + first.dir,
		}}),
	})
	assert.NotContains(t, direct, first.folder)

	second := install(t, Options{Runner: events.RunnerAuto}, map[string]string{"a b/file": ""})
	cmd := exec.Command("/bin/sh", "-c", direct)
	cmd.Dir, cmd.Env = second.dir, second.Env([]string{"PATH=/usr/bin:/bin", "GONE=1"})
	output, _ := cmd.CombinedOutput()
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Equal(t, []string{second.dir + "/a b", second.dir + "/src:" + second.path("python"), "it's $HOME `x`", "unset", "", first.dir + "0", "-x=" + second.dir, ""},
		strings.Split(string(output), "\n"))
	assert.Empty(t, DirectCommand(nil))
}

// runWithFake runs a command in which a script stands for go or cargo. The script prints the file $1.out, where TOP
// stands for the working copy, and exits with $STATUS if $1 is "test".
func runWithFake(t *testing.T, runner events.Runner, command string, files map[string]string) (events.TestReport, string) {
	t.Helper()
	h := install(t, Options{Runner: runner}, files)
	writeFiles(t, h.dir, map[string]string{"bin/" + string(runner): "#!/bin/sh\nsed \"s|TOP|$PWD|g\" $1.out\n[ $1 != test ] || exit ${STATUS-0}\n"})
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Dir, cmd.Env = h.dir, h.Env([]string{"PATH=" + h.dir + "/bin:/usr/bin:/bin"})
	output, _ := cmd.CombinedOutput()
	report, _ := h.Read()
	return report, string(output)
}

func BenchmarkInstall(b *testing.B) {
	o := Options{Runner: events.RunnerAuto, Dir: b.TempDir(), Scratch: b.TempDir()}
	for b.Loop() {
		_, err := Install(o)
		require.NoError(b, err)
	}
}

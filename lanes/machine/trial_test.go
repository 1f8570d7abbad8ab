package machine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"landfall/events"
	"landfall/internal/sandbox"
	"landfall/lanes/boards"
	"landfall/lanes/lanestest"
)

func TestATrialsResultAndCause(t *testing.T) {
	const green, red, couldNotRun = events.Green, events.Red, events.CouldNotRun
	t.Parallel()
	f := newFixture(t, nil)
	original := f.Policy.Gate
	type result struct {
		result  events.Result
		cause   events.Cause
		unbuilt bool
		exit    int
		excerpt string
	}
	for name, c := range map[string]struct {
		trial        Trial
		setup, build string
		timeout      time.Duration
		want         result
	}{
		"it passes":  {trial: Trial{Command: "echo fine"}, want: result{result: green}},
		"it fails":   {trial: Trial{Command: "echo out; echo err >&2; exit 3"}, want: result{result: red, exit: 3, excerpt: "out\nerr"}},
		"it crashes": {trial: Trial{Command: "exit 139"}, want: result{result: couldNotRun, cause: events.CauseCrash, exit: 139}},
		"it is killed": {
			trial: Trial{Command: "kill -KILL $$"}, want: result{result: couldNotRun, cause: events.CauseKilled, exit: -1},
		},
		"it hangs": {
			trial: Trial{Command: "exec sleep 60"}, timeout: 50 * time.Millisecond,
			want: result{result: couldNotRun, cause: events.CauseTimeout, exit: -1, excerpt: "[stopped after 50ms]"},
		},
		"a program that is missing on the base is the machine's fault": {
			trial: Trial{Purpose: events.ForBase, Command: "./missing 2>/dev/null"}, want: result{result: couldNotRun, cause: events.CauseMissing, exit: 127},
		},
		"a program that is missing elsewhere is a failure": {
			trial: Trial{Purpose: events.ForTestsOnBase, Command: "./missing 2>/dev/null"}, want: result{result: red, exit: 127},
		},
		"the set-up comes first": {setup: "touch made", trial: Trial{Command: "test -f made"}, want: result{result: green}},
		"the set-up fails": {
			setup: "echo offline; exit 2", trial: Trial{Command: "echo never"},
			want: result{result: couldNotRun, cause: events.CauseSetup, exit: 2, excerpt: "offline"},
		},
		"the set-up is killed": {
			setup: "kill -KILL $$", want: result{result: couldNotRun, cause: events.CauseKilled, exit: -1},
		},
		"the tests fail, and build": {
			build: "true", trial: Trial{Command: "false", CheckBuild: true}, want: result{result: red, exit: 1},
		},
		"the tests fail, and do not build": {
			build: "exit 2", trial: Trial{Command: "echo tests; false", CheckBuild: true}, want: result{result: red, unbuilt: true, exit: 1, excerpt: "tests"},
		},
		"the build is killed": {
			build: "kill -KILL $$", trial: Trial{Command: "false", CheckBuild: true}, want: result{result: couldNotRun, cause: events.CauseKilled, exit: -1},
		},
		"the build is not asked for":   {build: "false", trial: Trial{Command: "false"}, want: result{result: red, exit: 1}},
		"a pass needs no build to run": {build: "false", trial: Trial{Command: "true", CheckBuild: true}, want: result{result: green}},
	} {
		t.Run(name, func(t *testing.T) {
			gate := &f.Policy.Gate
			*gate = original
			gate.Setup, gate.Build = c.setup, c.build
			if c.timeout != 0 {
				gate.Timeout = events.Duration(c.timeout)
			}
			run, _ := f.run(c.trial)

			assert.Equal(t, c.want, result{run.Result, run.Cause, run.Unbuilt, run.Exit, strings.TrimSpace(run.Excerpt)})
		})
	}
}

func TestWhatATrialSeesAndRecords(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"file": "base\n", "stories/S-1.md": lanestest.Story("One")}, "gate.command = 'cat file'")
	base := f.repo.First
	commit := f.repo.CommitOn(base, files{"file": "commit\n"})
	other := lanestest.Must(f.repo.Commit(t.Context(), f.repo.CommitOn(base, files{"file": "other\n"}))).Tree

	t.Run("only the gate on a commit's own tree has a key, which leaves out the board", func(t *testing.T) {
		tip := lanestest.Must(boards.TipOf(t.Context(), f.repo.Repo, f.Policy, f.repo.CommitOn(commit, files{"stories/S-1.md": "edited"})))
		run, output := f.run(Trial{Purpose: events.ForTrain, Commit: commit, Base: base})
		assert.Equal(t, "commit\n", output)
		assert.Equal(t, events.CommandRun{
			Purpose: events.ForTrain, Command: "cat file", Commit: commit, Base: base, Tree: tip.Tree, Key: f.Policy.GateKey(tip.Tree),
			Result: events.Green, WallMS: run.WallMS, Output: run.Output,
		}, run)

		run, output = f.run(Trial{Commit: commit, Tree: other})
		assert.Equal(t, "other\n", output)
		assert.Empty(t, run.Key)

		run, _ = f.run(Trial{Commit: commit, Base: commit, Command: "true"})
		assert.Empty(t, run.Key)
		assert.Empty(t, run.Base)
	})

	const describe = "git branch --show-current; git rev-parse HEAD main; git status --short"
	for name, c := range map[string]struct {
		trial Trial
		want  string
	}{
		"the base is on its branch":         {Trial{Command: describe}, fmt.Sprintf("main\n%s\n%[1]s\n", base)},
		"a candidate is on another":         {Trial{Command: describe, Commit: commit, Base: base}, fmt.Sprintf("impl/candidate\n%s\n%s\n", commit, base)},
		"a tree of its own is staged":       {Trial{Command: describe, Tree: other}, fmt.Sprintf("main\n%s\n%[1]s\nM  file\n", base)},
		"the tests are named one on a line": {Trial{Command: `echo "$LANDFALL_TESTS"`, Select: []string{"a b", "c"}}, "a b\nc\n"},
	} {
		t.Run(name, func(t *testing.T) {
			_, output := f.run(c.trial)
			assert.Equal(t, c.want, output)
		})
	}

	t.Run("it sees nothing that the last one left", func(t *testing.T) {
		f.run(Trial{Command: `echo dirty >file; touch stray "$TMPDIR/stray"`})
		run, output := f.run(Trial{Command: `cat file; test ! -e stray -a ! -e "$TMPDIR/stray"`})
		assert.Equal(t, events.Green, run.Result)
		assert.Equal(t, "base\n", output)
	})

	t.Run("it cannot write to the checkout", func(t *testing.T) {
		path := filepath.Join(f.repo.Root, "stray")
		run, _ := f.run(Trial{Command: "touch " + path})
		assert.Equal(t, events.Red, run.Result)
		assert.NoFileExists(t, path)
	})

	t.Run("an event quotes the failure, without terminal escapes, and the end", func(t *testing.T) {
		run, _ := f.run(Trial{Command: `echo handles error cases; seq 2000; printf '\033[31mlib.c:3: error: no such name\033[0m\n'; seq 5000; false`})
		assert.True(t, strings.HasPrefix(run.Excerpt, "lib.c:3: error: no such name\n1\n"), run.Excerpt)
		assert.True(t, strings.HasSuffix(run.Excerpt, "4999\n5000\n"), run.Excerpt)
		assert.LessOrEqual(t, len(run.Excerpt), maxExcerpt)
	})

	t.Run("without a failure to find, an event quotes only the end of a long output", func(t *testing.T) {
		run, output := f.run(Trial{Command: "seq 5000; false"})
		assert.True(t, strings.HasPrefix(output, "1\n2\n"))
		assert.Contains(t, run.Excerpt, "4999\n5000")
		assert.LessOrEqual(t, len(run.Excerpt), maxExcerpt)
	})
}

func TestATrialThatIsStoppedHasNoResultAndFreesItsPlace(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	f := newFixture(t, nil, "gate.parallel = 1", "sandbox.writable = ['"+shared+"']")
	started := filepath.Join(shared, "started")
	require.NoError(t, unix.Mkfifo(started, 0o600))
	ctx, stop := context.WithCancelCause(t.Context())
	cause := errors.New("stopped by the test")
	go func() {
		_, _ = os.ReadFile(started)
		stop(cause)
	}()

	_, err := f.RunTrial(ctx, Trial{Commit: f.repo.First, Command: ": >" + started + "; exec sleep 60"})

	require.ErrorIs(t, err, cause)
	require.Equal(t, 1, f.trials.free)
	run, _ := f.run(Trial{})
	assert.Equal(t, events.Green, run.Result)
	assert.Len(t, f.gateCopies[sandbox.Gate].All(), 1, "the copy was returned")
}

// junit returns a command that writes a report with these test cases.
func junit(cases string) string { return "echo '<testsuite>" + cases + "</testsuite>' >report.xml" }

func TestAReportNamesTestsButNeverDecidesTheResult(t *testing.T) {
	const passed, failed = `<testcase file="a_test.sh" name="one"/>`, `<testcase file="a_test.sh" name="two"><failure>hunter2-hunter2 is wrong</failure></testcase>`
	t.Parallel()
	f := newFixture(t, files{"a_test.sh": "true", "report.xml": "<testsuite>" + passed + "</testsuite>"}, "gate.report = 'report.xml'")
	f.Masker.Add("hunter2-hunter2")

	t.Run("a forged pass stays red", func(t *testing.T) {
		run, _ := f.run(Trial{Command: junit(passed) + "; false"})
		assert.Equal(t, events.Red, run.Result)
		assert.Equal(t, 1, run.Tests.Passed)
		assert.False(t, run.ProvesFailure())
	})
	t.Run("the excerpt is the failed test, with secrets masked", func(t *testing.T) {
		run, _ := f.run(Trial{Command: junit(passed+failed) + "; seq 5000; false"})
		assert.Equal(t, "failed: a_test.sh: two\n[masked] is wrong", run.Excerpt)
	})
	t.Run("a committed report is not read", func(t *testing.T) {
		run, _ := f.run(Trial{Command: "true"})
		assert.Nil(t, run.Tests)
	})
	t.Run("a report that is cut short has no passed test", func(t *testing.T) {
		run, _ := f.run(Trial{Command: "echo '<testsuite>" + passed + "' >report.xml"})
		assert.NotEmpty(t, run.Tests.Problem)
		assert.Zero(t, run.Tests.Passed)
	})
	t.Run("the whole gate's names are stored", func(t *testing.T) {
		f.Policy.Gate.Command = junit(passed + failed)
		run, _ := f.run(Trial{})
		test := func(name string) events.Test { return events.Test{Suite: "a_test.sh", File: "a_test.sh", Name: name} }
		assert.Equal(t, events.TestReport{
			Runners: []events.Runner{events.RunnerJUnit},
			Results: []events.TestResult{{Test: test("one"), Outcome: events.TestPassed}, {Test: test("two"), Outcome: events.TestFailed}},
		}, lanestest.Must(f.Names(t.Context(), run.Names())))

		run, _ = f.run(Trial{NoHooks: true})
		assert.Nil(t, run.Tests)
	})
}

package proc

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"landfall/internal/proc/confine"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// roleVariable makes the test binary play a part instead of running the tests.
const roleVariable = "PROC_TEST_ROLE"

var roles = map[string]func(){}

func TestMain(m *testing.M) {
	Main()
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		role()
		return
	}
	os.Exit(m.Run())
}

func newRunner(t testing.TB) *Runner {
	r := NewRunner()
	t.Cleanup(r.Close)
	return r
}

// output runs a command and returns all that it printed.
func output(t testing.TB, r *Runner, spec Spec) (string, Result) {
	t.Helper()
	var out bytes.Buffer
	spec.Stdout, spec.Stderr = &out, &out
	result, err := r.Run(t.Context(), spec)
	require.NoError(t, err)
	return out.String(), result
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// onOutput returns a writer that calls do with each piece.
func onOutput(do func(string)) io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		do(string(p))
		return len(p), nil
	})
}

func TestRunReportsHowTheCommandEnded(t *testing.T) {
	r := newRunner(t)
	for script, want := range map[string]Result{
		"true":          {End: Exited},
		"exit 7":        {End: Exited, Code: 7},
		"kill -TERM $$": {End: Signalled, Code: -1, Signal: syscall.SIGTERM},
		"kill -INT $$":  {End: Signalled, Code: -1, Signal: syscall.SIGINT},
		"kill -KILL 0":  {End: Signalled, Code: -1, Signal: syscall.SIGKILL},
	} {
		_, got := output(t, r, Spec{Args: Shell(script)})
		assert.Positive(t, got.Wall)
		assert.Positive(t, got.CPU)
		got.Wall, got.CPU = 0, 0
		assert.Equal(t, want, got, script)
	}
}

func TestRunPassesEverythingVerbatim(t *testing.T) {
	dir, pid := confine.RealPath(t.TempDir()), 0
	long := strings.Repeat("x", 100_000)
	out, _ := output(t, newRunner(t), Spec{
		Args:    append(Shell(`printf '%s|' "$$" "$1" "$A" "$HOME" "${#2}" "${#3}" "${#4}"; pwd; cat`), "sh", "\xff $x", long, long, long),
		Dir:     dir,
		Env:     []string{"A=first", "A=last\xfe", "PATH=/usr/bin:/bin"},
		Stdin:   strings.NewReader("input"),
		Started: func(p int) { pid = p },
	})
	assert.Equal(t, fmt.Sprintf("%d|\xff $x|last\xfe||100000|100000|100000|%s\ninput", pid, dir), out)
}

func TestOutputKeepsItsOrderAndItsStreams(t *testing.T) {
	r, args := newRunner(t), Shell("echo 1; echo 2 >&2; echo 3")
	out, _ := output(t, r, Spec{Args: args})
	assert.Equal(t, "1\n2\n3\n", out)

	var stdout, stderr string
	_, err := r.Run(t.Context(), Spec{
		Args:   args,
		Stdout: onOutput(func(s string) { stdout += s }),
		Stderr: onOutput(func(s string) { stderr += s }),
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"1\n3\n", "2\n"}, []string{stdout, stderr})
}

func TestASlowWriterLosesNothingAndCausesNoIdleTimeOut(t *testing.T) {
	t.Parallel()
	total := 0
	result, err := newRunner(t).Run(t.Context(), Spec{
		// It prints more than its supervisor holds for it.
		Args: Shell(fmt.Sprintf("head -c %d /dev/zero", 2*maxSpool)), IdleTimeout: 2 * time.Second,
		Stdout: onOutput(func(s string) {
			if total == 0 {
				time.Sleep(3 * time.Second)
			}
			total += len(s)
		}),
	})
	require.NoError(t, err)
	assert.Equal(t, Exited, result.End)
	assert.Equal(t, 2*maxSpool, total)
}

func TestACommandNeverWaitsForADaemonThatIsNotReading(t *testing.T) {
	done := filepath.Join(t.TempDir(), "done")
	// Each writer takes nothing until the command has printed everything.
	counter := func(total *int) io.Writer {
		return onOutput(func(s string) {
			if *total == 0 {
				assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.FileExists(t, done) }, time.Minute, time.Millisecond)
			}
			*total += len(s)
		})
	}
	var stdout, stderr int
	result, err := newRunner(t).Run(t.Context(), Spec{
		Args:   Shell("head -c 3000000 /dev/zero; head -c 2000000 /dev/zero >&2; touch " + done),
		Stdout: counter(&stdout), Stderr: counter(&stderr),
	})
	require.NoError(t, err)
	assert.True(t, result.Succeeded())
	assert.Equal(t, []int{3000000, 2000000}, []int{stdout, stderr})
}

func TestAFailingWriterIsAnErrorAndBlocksNothing(t *testing.T) {
	result, err := newRunner(t).Run(t.Context(), Spec{
		Args:   Shell("head -c 1000000 /dev/zero"),
		Stdout: writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC }),
	})
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, Exited, result.End)
}

func TestInputNeedNotBeReadOrEnd(t *testing.T) {
	r := newRunner(t)
	endless, feed := io.Pipe()
	defer func() { require.NoError(t, feed.Close()) }()
	for _, input := range []io.Reader{bytes.NewReader(make([]byte, 4<<20)), endless} {
		_, result := output(t, r, Spec{Args: Shell("true"), Stdin: input})
		assert.Equal(t, 0, result.Code)
	}
}

func TestCommandsThatCannotStart(t *testing.T) {
	r, dir := newRunner(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "plain"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "local"), []byte("#!/bin/sh\n"), 0o700))
	run := func(spec Spec) error {
		_, err := r.Run(t.Context(), spec)
		return err
	}
	require.ErrorIs(t, run(Spec{Args: []string{"no-such-program"}}), ErrNotFound)
	require.ErrorIs(t, run(Spec{Args: []string{"./missing"}, Dir: dir}), ErrNotFound)
	require.ErrorIs(t, run(Spec{Args: []string{"local"}, Dir: dir, Env: []string{"PATH=.:"}}), ErrNotFound)
	require.ErrorIs(t, run(Spec{Args: []string{"./plain"}, Dir: dir}), syscall.EACCES)
	require.ErrorContains(t, run(Spec{}), "empty")
	err := run(Spec{Args: Shell("true"), Dir: filepath.Join(dir, "gone")})
	require.ErrorContains(t, err, "gone")
	require.NotErrorIs(t, err, ErrNotFound)
	require.NoError(t, run(Spec{Args: []string{"local"}, Env: []string{"PATH=" + dir}}))
}

func TestTimeOuts(t *testing.T) {
	t.Parallel()
	r := newRunner(t)
	_, result := output(t, r, Spec{Args: Shell("sleep 60"), Timeout: 50 * time.Millisecond})
	assert.Equal(t, TimedOut, result.End)
	assert.GreaterOrEqual(t, result.Wall, 50*time.Millisecond)

	out, result := output(t, r, Spec{
		Args:        Shell("for i in 1 2 3 4 5 6 7 8; do printf $i; sleep 0.3; done; sleep 60"),
		IdleTimeout: 2 * time.Second,
	})
	assert.Equal(t, Idle, result.End)
	assert.Equal(t, "12345678", out, "it was stopped while it printed")
}

func TestAStallCountsForNeitherTimeOut(t *testing.T) {
	now := time.Now()
	c := newClock(&Spec{Timeout: 4 * time.Second, IdleTimeout: 2 * time.Second}, now)
	after := func(d time.Duration, outputAt time.Time) End {
		now = now.Add(d)
		return c.advance(now, outputAt)
	}
	assert.Empty(t, after(time.Second, time.Time{}))
	assert.Empty(t, after(8*time.Hour, time.Time{}))
	assert.Empty(t, after(2*time.Second, time.Time{}))
	assert.Equal(t, time.Second, c.awake)
	assert.Empty(t, after(time.Second, now.Add(time.Second)))
	assert.Empty(t, after(time.Second, time.Time{}))
	assert.Equal(t, TimedOut, after(time.Second, time.Time{}))
}

func TestStopSignalComesFirst(t *testing.T) {
	for script, want := range map[string]string{
		`trap 'echo usage; exit 0' INT; echo up; while :; do sleep 0.05; done`: "up\nusage\n",
		`trap '' INT; echo up; sleep 60`:                                       "up\n",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var out string
			result, err := newRunner(t).Run(ctx, Spec{
				Args: Shell(script), StopSignal: syscall.SIGINT,
				Stdout: onOutput(func(s string) { out += s; cancel() }),
			})
			require.NoError(t, err)
			assert.Equal(t, Stopped, result.End)
			assert.Equal(t, -1, result.Code)
			assert.Equal(t, want, out)
		})
	}
}

func TestCloseStopsCommands(t *testing.T) {
	r := newRunner(t)
	_, result := output(t, r, Spec{Args: Shell("sleep 60"), Started: func(int) { go r.Close() }})
	assert.Equal(t, Stopped, result.End)
	out, result := output(t, r, Spec{Args: Shell("echo ran")})
	assert.Equal(t, Stopped, result.End)
	assert.Empty(t, out)
}

func TestConcurrentRunsKeepApart(t *testing.T) {
	r := newRunner(t)
	var all sync.WaitGroup
	for worker := range 6 {
		all.Go(func() {
			for i := range 20 {
				var out strings.Builder
				result, err := r.Run(t.Context(), Spec{
					Args: Shell(fmt.Sprintf("cat; exit %d", i)), Stdin: strings.NewReader(fmt.Sprint(worker)), Stdout: &out,
				})
				assert.NoError(t, err)
				assert.Equal(t, i, result.Code)
				assert.Equal(t, fmt.Sprint(worker), out.String())
			}
		})
	}
	all.Wait()
	assert.LessOrEqual(t, r.pool.size(), 6)
}

func TestFreeBytes(t *testing.T) {
	free, err := FreeBytes(t.TempDir())
	require.NoError(t, err)
	assert.Positive(t, free)
	_, err = FreeBytes("/no/such/folder")
	require.ErrorContains(t, err, "/no/such/folder")
}

func BenchmarkRun(b *testing.B) {
	args := Shell("true")
	b.Run("bare", func(b *testing.B) {
		for b.Loop() {
			_, err := exec.CommandContext(b.Context(), args[0], args[1:]...).CombinedOutput()
			require.NoError(b, err)
		}
	})
	b.Run("supervised", func(b *testing.B) {
		r := newRunner(b)
		output(b, r, Spec{Args: args})
		for b.Loop() {
			output(b, r, Spec{Args: args})
		}
	})
}

// A daemon that resumes from a suspend may learn at the same moment that a command has ended and that it should be stopped.
func TestACommandThatHasEndedKeepsItsResultWhenItIsStopped(t *testing.T) {
	r := newRunner(t)
	for range 20 {
		ctx, stop := context.WithCancel(t.Context())
		path := filepath.Join(t.TempDir(), "exit-record")
		result, err := r.Run(ctx, Spec{Args: Shell("exit 7"), ExitRecordPath: path, Started: func(int) {
			require.Eventually(t, func() bool {
				_, ended := ReadExitRecord(path)
				return ended
			}, time.Minute, time.Millisecond)
			stop()
		}})
		require.NoError(t, err)
		require.Equal(t, Result{End: Exited, Code: 7, Wall: result.Wall, CPU: result.CPU}, result)
	}
}

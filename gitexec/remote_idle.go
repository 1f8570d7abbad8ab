package gitexec

import (
	"bytes"
	"context"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/errors"
)

const (
	// shutdownIdleTimeout is the idle timeout once a Shutdown has begun.
	shutdownIdleTimeout = 5 * time.Second
	// idleCheckInterval is the time between two checks of whether a command has produced output.
	idleCheckInterval = 100 * time.Millisecond
)

// A Shutdown keeps an unresponsive remote from delaying a process that is stopping. The zero value has not begun.
type Shutdown struct{ begun, gaveUp atomic.Bool }

// Begin lowers the idle timeout of running and later commands to a few seconds. Once one command has timed out, later
// ones fail at once.
func (s *Shutdown) Begin() { s.begun.Store(true) }

// runWithIdleTimeout runs a command that contacts the remote, and ends it with ErrIdleTimeout if it produces no output
// for timeout.
func (r Remote) runWithIdleTimeout(ctx context.Context, timeout time.Duration, args []string) (string, error) {
	if r.shutdown != nil && r.shutdown.gaveUp.Load() {
		return "", mark(errors.New("it has not answered, and Landfall is stopping"), ErrIdleTimeout)
	}
	limited, cancel := context.WithTimeout(ctx, maxTransferTime)
	defer cancel()
	running, end := context.WithCancelCause(limited)
	var active atomic.Bool
	var watcher sync.WaitGroup
	watcher.Go(func() { end(r.awaitIdle(running, timeout, &active)) })

	var out strings.Builder
	stderr := &progressFilter{rest: prefixWriter{limit: maxStderr}}
	c := r.repo.inCheckout().withEnv("GIT_LFS_FORCE_PROGRESS=1")
	c.stdout, c.stderr = activityWriter{&out, &active}, activityWriter{stderr, &active}
	_, err := r.repo.run(running, c, args...)
	end(nil)
	watcher.Wait()

	var exit *exec.ExitError
	switch cause := context.Cause(running); {
	case err != nil && errors.Is(cause, ErrIdleTimeout):
		return "", errors.Wrapf(cause, "git %s", args[0])
	case errors.As(err, &exit):
		stderr.endLine()
		err = gitError(args[0], &stderr.rest, exit)
	}
	return out.String(), err
}

// awaitIdle returns ErrIdleTimeout once active has not been set for limit, or nil when ctx ends.
func (r Remote) awaitIdle(ctx context.Context, limit time.Duration, active *atomic.Bool) error {
	ticker := time.NewTicker(idleCheckInterval)
	defer ticker.Stop()
	// Count ticks instead of reading the clock, so that time during which this process was suspended does not count.
	for idle := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		idle += idleCheckInterval
		if active.Swap(false) {
			idle = 0
		}
		stopping := r.shutdown != nil && r.shutdown.begun.Load()
		if idle >= limit || stopping && idle >= shutdownIdleTimeout {
			if stopping {
				r.shutdown.gaveUp.Store(true)
			}
			return mark(errors.Newf("no answer for %s", idle), ErrIdleTimeout)
		}
	}
}

// An activityWriter sets active on every write.
type activityWriter struct {
	to     io.Writer
	active *atomic.Bool
}

func (w activityWriter) Write(p []byte) (int, error) {
	w.active.Store(true)
	return w.to.Write(p)
}

var progressLine = regexp.MustCompile(`^(remote: )?(\w+ (LFS )?objects: +\d|Resolving deltas:|Checking connectivity:|Delta compression using|Total \d+ \(delta)`)

// A progressFilter keeps git's standard error without the progress meters, which would crowd out the cause of a
// failure.
type progressFilter struct {
	line []byte
	rest prefixWriter
}

func (f *progressFilter) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\r' || b == '\n' {
			f.endLine()
		} else if len(f.line) < maxStderr {
			f.line = append(f.line, b)
		}
	}
	return len(p), nil
}

func (f *progressFilter) endLine() {
	if len(bytes.TrimSpace(f.line)) > 0 && !progressLine.Match(f.line) {
		_, _ = f.rest.Write(append(f.line, '\n'))
	}
	f.line = f.line[:0]
}

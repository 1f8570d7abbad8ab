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
	// shutdownSilence is how long a process that is stopping waits for a remote that says nothing.
	shutdownSilence = 5 * time.Second
	// silenceChecks is the time between two looks at whether a command has been silent for too long.
	silenceChecks = 100 * time.Millisecond
)

// A Shutdown keeps a silent remote from holding up a process that is stopping. The zero value has not begun.
type Shutdown struct{ begun, gaveUp atomic.Bool }

// Begin ends any command whose remote is silent for a few seconds. After one has ended so, no other is started.
func (s *Shutdown) Begin() { s.begun.Store(true) }

// runUnlessSilent runs a command that reaches the remote, and ends it with ErrSilent if it shows no progress for too long.
func (r Remote) runUnlessSilent(ctx context.Context, silence time.Duration, args []string) (string, error) {
	if r.shutdown != nil && r.shutdown.gaveUp.Load() {
		return "", mark(errors.New("it is silent, and Landfall is stopping"), ErrIdleTimeout)
	}
	limited, cancel := context.WithTimeout(ctx, maxTransfer)
	defer cancel()
	running, end := context.WithCancelCause(limited)
	var active atomic.Bool
	var watcher sync.WaitGroup
	watcher.Go(func() { end(r.awaitSilence(running, silence, &active)) })

	var out strings.Builder
	said := &progressFilter{rest: prefixWriter{limit: maxComplaint}}
	c := r.repo.own().with("GIT_LFS_FORCE_PROGRESS=1")
	c.stdout, c.stderr = activityWriter{&out, &active}, activityWriter{said, &active}
	_, err := r.repo.run(running, c, args...)
	end(nil)
	watcher.Wait()

	var exit *exec.ExitError
	switch cause := context.Cause(running); {
	case err != nil && errors.Is(cause, ErrIdleTimeout):
		return "", errors.Wrapf(cause, "git %s", args[0])
	case errors.As(err, &exit):
		said.endLine()
		err = failure(args[0], &said.rest, exit)
	}
	return out.String(), err
}

// awaitSilence returns ErrSilent once nothing has set active for too long, or nil when ctx ends.
func (r Remote) awaitSilence(ctx context.Context, limit time.Duration, active *atomic.Bool) error {
	ticker := time.NewTicker(silenceChecks)
	defer ticker.Stop()
	// It counts ticks, so that the time for which this process was suspended is not held against the remote.
	for silent := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if silent += silenceChecks; active.Swap(false) {
			silent = 0
		}
		stopping := r.shutdown != nil && r.shutdown.begun.Load()
		if silent >= limit || stopping && silent >= shutdownSilence {
			if stopping {
				r.shutdown.gaveUp.Store(true)
			}
			return mark(errors.Newf("no answer for %s", silent), ErrIdleTimeout)
		}
	}
}

// An activityWriter notes that something was written.
type activityWriter struct {
	to     io.Writer
	active *atomic.Bool
}

func (w activityWriter) Write(p []byte) (int, error) {
	w.active.Store(true)
	return w.to.Write(p)
}

var progressLine = regexp.MustCompile(`^(remote: )?(\w+ (LFS )?objects: +\d|Resolving deltas:|Checking connectivity:|Delta compression using|Total \d+ \(delta)`)

// A progressFilter keeps what git says beside its progress meters, which would bury the cause of a failure.
type progressFilter struct {
	line []byte
	rest prefixWriter
}

func (f *progressFilter) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\r' || b == '\n' {
			f.endLine()
		} else if len(f.line) < maxComplaint {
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

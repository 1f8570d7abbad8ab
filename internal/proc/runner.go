package proc

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
	"landfall/internal/proc/confine"
)

// stopGrace is how long a command has to act on its StopSignal.
const stopGrace = 2 * time.Second

// A Runner runs commands. It is safe for concurrent use.
type Runner struct {
	// LockFile, if set before the first Run, is kept open by each supervisor until
	// its command's last descendant is dead. A flock on it therefore outlasts a
	// killed daemon for exactly as long as its commands do.
	LockFile *os.File

	id   string
	runs atomic.Uint64
	// pool runs the commands that have no namespaces of their own.
	pool, namespacePool pool

	mu      sync.Mutex
	closing chan struct{}
	closed  bool
	busy    sync.WaitGroup
}

// NewRunner returns a Runner, which starts supervisors as it needs them.
func NewRunner() *Runner {
	return &Runner{id: rand.Text(), closing: make(chan struct{}), namespacePool: pool{namespaces: true}}
}

// Close stops the running commands, and returns when they and all supervisors have ended.
func (r *Runner) Close() {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		close(r.closing)
	}
	r.mu.Unlock()
	r.busy.Wait()
	r.pool.close()
	r.namespacePool.close()
}

// enter counts the caller as busy, unless the Runner is closed.
func (r *Runner) enter() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.busy.Add(1)
	}
	return !r.closed
}

// Run runs a command, and returns when it and all its descendants are dead. A command that fails is not an error. An
// error means that the command could not be started, its supervisor died, or a writer refused its output.
func (r *Runner) Run(ctx context.Context, spec Spec) (Result, error) {
	defer crashpoint.AroundCall("run")()
	if ctx.Err() != nil || !r.enter() {
		return Result{End: Stopped, Code: -1}, nil
	}
	defer r.busy.Done()
	c, err := spec.command(r.newOwner())
	if err != nil {
		return Result{Code: -1}, err
	}
	gateway := new(confine.Gateway)
	if c.Rules != nil {
		if gateway, err = confine.Prepare(c.Rules, &c.Command); errors.Is(err, os.ErrNotExist) {
			return Result{Code: -1}, startError(spec.Args[0], syscall.ENOENT)
		} else if err != nil {
			return Result{Code: -1}, errors.Wrapf(err, "cannot confine %s", spec.Args[0])
		}
	}
	defer gateway.Close()
	streams, err := openStreams(&spec)
	if err != nil {
		return Result{Code: -1}, err
	}
	result := Result{Code: -1}
	s, err := r.launch(c, streams)
	if err == nil {
		result, err = r.follow(ctx, s, &spec, c.Owner, streams, gateway)
	}
	return result, errors.CombineErrors(err, streams.finish())
}

func (r *Runner) launch(c *command, streams *streams) (*supervisor, error) {
	fds := streams.descriptors()
	if r.LockFile != nil {
		fds = append(fds, int(r.LockFile.Fd()))
	}
	if c.Rules != nil && c.Rules.Tmp != "" {
		return r.namespacePool.assign(c, fds)
	}
	return r.pool.assign(c, fds)
}

// follow handles a command's reports, from its start to its end.
func (r *Runner) follow(ctx context.Context, s *supervisor, spec *Spec, owner string, streams *streams, gateway *confine.Gateway) (Result, error) {
	result := Result{Code: -1}
	last, alive := <-s.reports
	var unserved error
	if last.Pid != 0 {
		if unserved = gateway.Adopt(last.listeners, last.To); unserved != nil {
			_ = s.send(request{Signal: syscall.SIGKILL})
		}
		clock := newClock(spec, time.Now())
		if spec.Started != nil {
			spec.Started(last.Pid)
		}
		last, alive, result.End = r.watch(ctx, s, spec.StopSignal, clock, streams)
		clock.advance(time.Now(), time.Time{})
		result.Wall = clock.awake
	}
	switch {
	case !alive:
		killUntil(func() bool { return killOwned(ownedBy(owner)) })
		return result, errors.Newf("the supervisor of %s died", spec.Args[0])
	case last.Failure != "":
		s.close()
		return result, errors.Newf("cannot run %s: %s", spec.Args[0], last.Failure)
	}
	s.pool.put(s)
	gateway.ReportMissed(last.Missed)
	if last.Sent == 0 {
		result.End = "" // It had ended before it could be stopped.
	}
	if last.Errno != 0 {
		return result, startError(spec.Args[0], last.Errno)
	}
	result.setStatus(last.Status)
	result.CPU = last.CPU
	return result, unserved
}

// watch waits for the last report. It stops the command on a time-out or a cancellation, and then returns the reason.
func (r *Runner) watch(ctx context.Context, s *supervisor, first syscall.Signal, clock *clock, streams *streams) (last report, alive bool, why End) {
	timer := time.NewTimer(clock.next())
	defer timer.Stop()
	for why == "" {
		select {
		case last, alive = <-s.reports:
			return last, alive, ""
		case <-ctx.Done():
			why = Stopped
		case <-r.closing:
			why = Stopped
		case <-timer.C:
			why = clock.advance(time.Now(), streams.lastOutput())
			timer.Reset(clock.next())
		}
	}
	// Errors from send are ignored: they mean that the supervisor has died, which closes its reports.
	if first != 0 {
		_ = s.send(request{Signal: first})
		grace := newClock(&Spec{Timeout: stopGrace}, time.Now())
		for over := End(""); over == ""; over = grace.advance(time.Now(), time.Time{}) {
			select {
			case last, alive = <-s.reports:
				return last, alive, why
			case <-time.After(grace.next()):
			}
		}
	}
	_ = s.send(request{Signal: syscall.SIGKILL})
	last, alive = <-s.reports
	return last, alive, why
}

func (r *Result) setStatus(status syscall.WaitStatus) {
	if status.Signaled() {
		r.Signal = status.Signal()
	}
	switch {
	case r.End != "":
	case status.Signaled():
		r.End = Signalled
	default:
		r.End, r.Code = Exited, status.ExitStatus()
	}
}

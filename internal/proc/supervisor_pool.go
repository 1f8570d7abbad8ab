package proc

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

// idleLimit is how long a supervisor may stay idle before it is closed.
const idleLimit = 20 * time.Second

// A supervisor is the daemon's handle on one supervisor process.
type supervisor struct {
	*wire
	pool *pool
	// reports is closed when the process has gone.
	reports   chan report
	idleTimer *time.Timer
}

// close closes the connection, which makes the supervisor kill its command, if any, and exit.
func (s *supervisor) close() { _ = s.conn.Close() }

// A pool keeps idle supervisors, since starting one costs far more than a command does.
type pool struct {
	// namespaces is set if its supervisors give their commands namespaces. Those run in a user namespace themselves.
	namespaces bool

	mu    sync.Mutex
	idle  []*supervisor
	alive sync.WaitGroup
}

// assign hands a command to a supervisor.
func (p *pool) assign(c *command, fds []int) (*supervisor, error) {
	for s := p.take(); s != nil; s = p.take() {
		if s.send(request{Start: c}, fds...) == nil {
			return s, nil
		}
		s.close() // it was killed while idle
	}
	s, err := p.start()
	if err != nil {
		return nil, err
	}
	if err := s.send(request{Start: c}, fds...); err != nil {
		s.close()
		return nil, errors.Wrap(err, "reach a new supervisor")
	}
	return s, nil
}

// take returns the most recently used idle supervisor, so that surplus ones reach idleLimit.
func (p *pool) take() *supervisor {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	s.idleTimer.Stop()
	return s
}

func (p *pool) put(s *supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	s.idleTimer = time.AfterFunc(idleLimit, func() { p.closeIdle(s) })
}

func (p *pool) closeIdle(s *supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, s); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		s.close()
	}
}

func (p *pool) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle)
}

// close waits for every supervisor to exit. None may be in use.
func (p *pool) close() {
	for s := p.take(); s != nil; s = p.take() {
		s.close()
	}
	p.alive.Wait()
}

func (p *pool) start() (*supervisor, error) {
	if !mainCalled.Load() {
		return nil, errors.AssertionFailedf("proc.Main must be called first in main and in TestMain")
	}
	path, err := executable()
	if err != nil {
		return nil, errors.Wrap(err, "find this program")
	}
	parent, child, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer closeFiles(child)
	w, err := newWire(parent)
	if err != nil {
		return nil, err
	}
	// A command makes two reports at most, so listen never blocks on a Run that has left.
	s := &supervisor{wire: w, pool: p, reports: make(chan report, 2)}
	cmd := &exec.Cmd{
		Path:       path,
		Args:       []string{supervisorName},
		Dir:        "/",
		Env:        []string{"GOMAXPROCS=2"},
		ExtraFiles: []*os.File{child},
		// A separate session keeps it from getting the signals that are sent to the daemon's process group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if p.namespaces {
		confine.AllowNamespaces(cmd.SysProcAttr)
	}
	if err := cmd.Start(); err != nil {
		s.close()
		if p.namespaces && errors.IsAny(err, syscall.EPERM, syscall.EACCES, syscall.ENOSPC, syscall.EINVAL) {
			return nil, errors.New("the kernel refuses a user namespace") // ENOSPC here says nothing about the disk.
		}
		return nil, errors.Wrap(err, "start a supervisor")
	}
	p.alive.Go(func() {
		s.listen()
		_ = cmd.Wait() // Run needs only to see reports closed
		close(s.reports)
	})
	return s, nil
}

func (s *supervisor) listen() {
	for {
		var r report
		if s.dec.Decode(&r) != nil {
			s.close()
			return
		}
		if r.Pid != 0 {
			r.listeners, s.incoming = s.incoming, nil
		}
		s.reports <- r
	}
}

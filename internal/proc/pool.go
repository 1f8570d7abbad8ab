package proc

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
)

// retireAfter is how long a supervisor may sit idle.
const retireAfter = 20 * time.Second

// A supervisor is the daemon's handle on one supervisor process.
type supervisor struct {
	*wire
	// reports is closed when the process has gone.
	reports    chan report
	retirement *time.Timer
}

// dismiss hangs up, on which the supervisor ends its command, if any, and exits.
func (s *supervisor) dismiss() { _ = s.conn.Close() }

// A pool keeps idle supervisors, since starting one costs far more than a command does.
type pool struct {
	mu    sync.Mutex
	idle  []*supervisor
	alive sync.WaitGroup
}

// assign hands a command to a supervisor.
func (p *pool) assign(c *command, fds []int) (*supervisor, error) {
	for s := p.take(); s != nil; s = p.take() {
		if s.send(order{Start: c}, fds...) == nil {
			return s, nil
		}
		s.dismiss() // it was killed while idle
	}
	s, err := p.start()
	if err != nil {
		return nil, err
	}
	if err := s.send(order{Start: c}, fds...); err != nil {
		s.dismiss()
		return nil, errors.Wrap(err, "reach a new supervisor")
	}
	return s, nil
}

// take returns the supervisor that was used last, so that spare ones retire.
func (p *pool) take() *supervisor {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	s.retirement.Stop()
	return s
}

func (p *pool) put(s *supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	s.retirement = time.AfterFunc(retireAfter, func() { p.retire(s) })
}

func (p *pool) retire(s *supervisor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, s); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		s.dismiss()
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
		s.dismiss()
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
	near, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer closeFiles(far)
	w, err := newWire(near)
	if err != nil {
		return nil, err
	}
	// A command makes two reports at most, so listen never blocks on a Run that has left.
	s := &supervisor{wire: w, reports: make(chan report, 2)}
	cmd := &exec.Cmd{
		Path:       path,
		Args:       []string{supervisorName},
		Dir:        "/",
		Env:        []string{"GOMAXPROCS=2"},
		ExtraFiles: []*os.File{far},
		// A session of its own keeps it from signals aimed at the daemon's group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		s.dismiss()
		return nil, errors.Wrap(err, "start a supervisor")
	}
	p.alive.Go(func() {
		s.listen()
		_ = cmd.Wait() // closing reports says all that a Run needs
		close(s.reports)
	})
	return s, nil
}

func (s *supervisor) listen() {
	for {
		var r report
		if s.dec.Decode(&r) != nil {
			s.dismiss()
			return
		}
		s.reports <- r
	}
}

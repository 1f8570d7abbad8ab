package proc

import (
	"io"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"
)

const (
	chunkSize = 64 << 10
	// maxPipeChunks covers the largest pipe buffer that a command can ask for.
	maxPipeChunks = 16
	// stdinTimeout bounds the wait for a Stdin that is blocked in Read.
	stdinTimeout = 10 * time.Millisecond
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// streams connects a command's standard files to a Spec's reader and writers.
type streams struct {
	child   [standardFiles]*os.File // the command's ends
	input   *os.File
	fed     chan struct{}
	outputs []*os.File
	pumps   errgroup.Group

	opened   time.Time
	outputAt atomic.Int64 // time since opened
	writing  atomic.Int32
}

func openStreams(spec *Spec) (*streams, error) {
	s := &streams{opened: time.Now()}
	var errs [standardFiles]error
	s.child[0], errs[0] = s.feed(spec.Stdin)
	s.child[1], errs[1] = s.collect(spec.Stdout)
	if sameWriter(spec.Stdout, spec.Stderr) {
		s.child[2] = s.child[1]
	} else {
		s.child[2], errs[2] = s.collect(spec.Stderr)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.CombineErrors(errors.Wrapf(err, "cannot start %s", spec.Args[0]), s.finish())
	}
	return s, nil
}

func sameWriter(a, b io.Writer) bool {
	return (a == nil || reflect.ValueOf(a).Comparable()) && a == b
}

func (s *streams) descriptors() []int {
	return []int{int(s.child[0].Fd()), int(s.child[1].Fd()), int(s.child[2].Fd())}
}

func (s *streams) feed(from io.Reader) (*os.File, error) {
	if from == nil {
		return os.Open(os.DevNull)
	}
	child, parent, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.input, s.fed = parent, make(chan struct{})
	go func() {
		defer close(s.fed)
		defer closeFiles(parent)
		_, _ = io.Copy(parent, from) // a command need not read its input
	}()
	return child, nil
}

func (s *streams) collect(to io.Writer) (*os.File, error) {
	if to == nil {
		to = io.Discard
	}
	parent, child, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, parent)
	s.pumps.Go(func() error { return s.pump(parent, to) })
	return child, nil
}

// pump copies until finish interrupts it, and then takes what the pipe still
// holds. It does not wait for the end of the file, which never comes if the
// command handed its output to a process outside, such as an SSH multiplexer.
// After a failed write it reads on, so that the command is not blocked.
func (s *streams) pump(pipe *os.File, to io.Writer) (err error) {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	pass := func(n int) {
		s.writing.Add(1)
		if err == nil {
			_, err = to.Write(chunk[:n])
		}
		s.outputAt.Store(int64(time.Since(s.opened)))
		s.writing.Add(-1)
	}
	for {
		n, readErr := pipe.Read(chunk[:])
		if readErr != nil {
			break
		}
		pass(n)
	}
	for range maxPipeChunks {
		n := readReady(pipe, chunk[:])
		if n <= 0 {
			break
		}
		pass(n)
	}
	return errors.Wrap(err, "keep the command's output")
}

// readReady reads without waiting, whatever the pipe's deadline.
func readReady(pipe *os.File, p []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	return n
}

// lastOutput returns when the command last printed. Time during which a slow writer blocks its output does not count as silence.
func (s *streams) lastOutput() time.Time {
	if s.writing.Load() > 0 {
		return time.Now()
	}
	return s.opened.Add(time.Duration(s.outputAt.Load()))
}

// finish delivers the rest of the output. The command must be dead.
func (s *streams) finish() error {
	for _, pipe := range s.outputs {
		_ = pipe.SetReadDeadline(s.opened)
	}
	err := s.pumps.Wait()
	closeFiles(s.outputs...)
	closeFiles(s.child[:]...)
	if s.input != nil {
		closeFiles(s.input)
		select {
		case <-s.fed:
		case <-time.After(stdinTimeout):
		}
	}
	return err
}

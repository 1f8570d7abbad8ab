package proc

import (
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
)

// maxSpool is how much of one stream a supervisor holds for a daemon that is not reading. Beyond it the command waits.
const maxSpool = 16 << 20

// A relay passes a command's output through its supervisor to the daemon, so that
// the command does not depend on how soon the daemon reads. Programs that write
// asynchronously, as Node and Bun do, drop what a full pipe has not taken when they exit.
type relay struct {
	streams
	spools []*spool
}

// newRelay relays to the daemon's ends of standard output and error, which are in fds. Standard output is also copied to kept.
func newRelay(fds []int, oneOutput bool, kept io.Writer) (*relay, error) {
	r := &relay{streams: streams{opened: time.Now()}}
	var outErr, errErr error
	r.child[1], outErr = r.collect(io.MultiWriter(kept, r.spool(fds[1])))
	r.child[2] = r.child[1]
	if !oneOutput {
		r.child[2], errErr = r.collect(r.spool(fds[2]))
	}
	if err := errors.Join(outErr, errErr); err != nil {
		_ = r.finish()
		r.flush()
		return nil, err
	}
	return r, nil
}

// inPlaceOf returns the command's descriptors: fds, with the relay's pipes for its output.
func (r *relay) inPlaceOf(fds []int) []int {
	return append([]int{fds[0], int(r.child[1].Fd()), int(r.child[2].Fd())}, fds[standardFiles:]...)
}

func (r *relay) spool(fd int) *spool {
	s := &spool{sent: make(chan struct{})}
	s.changed.L = &s.mu
	go s.send(fd)
	r.spools = append(r.spools, s)
	return s
}

// flush returns when the daemon's pipes have taken all the output, or the daemon is dead. Call finish first.
func (r *relay) flush() {
	for _, s := range r.spools {
		s.close()
	}
}

// A spool is a buffer in front of one of the daemon's pipes. Its Write never fails.
type spool struct {
	mu      sync.Mutex
	changed sync.Cond
	// pending holds pooled chunks, of which only the last may have room.
	pending [][]byte
	closed  bool
	sent    chan struct{}
}

func (s *spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rest := p; len(rest) > 0; {
		switch n := len(s.pending); {
		case n > 0 && len(s.pending[n-1]) < chunkSize:
			rest = fill(&s.pending[n-1], chunkSize, rest)
			s.changed.Broadcast()
		case n < maxSpool/chunkSize:
			s.pending = append(s.pending, chunks.Get().(*[chunkSize]byte)[:0])
		default:
			s.changed.Wait()
		}
	}
	return len(p), nil
}

func (s *spool) close() {
	s.mu.Lock()
	s.closed = true
	s.changed.Broadcast()
	s.mu.Unlock()
	<-s.sent
}

// send writes to fd until the spool is closed and empty. What a dead daemon cannot take is dropped.
func (s *spool) send(fd int) {
	defer close(s.sent)
	for chunk := s.take(); chunk != nil; chunk = s.take() {
		for rest := chunk; len(rest) > 0; {
			n, err := syscall.Write(fd, rest)
			if err != nil && err != syscall.EINTR {
				break
			}
			rest = rest[max(n, 0):]
		}
		chunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
}

// take waits for the oldest chunk. It returns nil once the spool is closed and empty.
func (s *spool) take() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) == 0 {
		if s.closed {
			return nil
		}
		s.changed.Wait()
	}
	chunk := s.pending[0]
	s.pending = slices.Delete(s.pending, 0, 1)
	s.changed.Broadcast()
	return chunk
}

package lanes

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
)

// slots hands out LANDFALL_SLOT: the lowest number that nothing else of this
// user's has, in any repository. A lock file holds each number.
type slots struct {
	dir   string
	mu    sync.Mutex
	taken map[int]bool
}

func newSlots(dir string) (*slots, error) {
	return &slots{dir: dir, taken: map[int]bool{}}, errors.WithStack(os.MkdirAll(dir, 0o700))
}

// take returns the variable that names a free slot, and the function that frees it again.
func (s *slots) take() (variable string, free func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := 1; ; n++ {
		if s.taken[n] {
			continue
		}
		lock := flock.New(filepath.Join(s.dir, strconv.Itoa(n)))
		if got, err := lock.TryLock(); err != nil {
			return "", nil, errors.Wrap(err, "take a slot")
		} else if !got {
			continue
		}
		s.taken[n] = true
		return "LANDFALL_SLOT=" + strconv.Itoa(n), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			_ = lock.Close()
			delete(s.taken, n)
		}, nil
	}
}

// A turnstile bounds the gate commands that run at once on this machine. The
// serial lanes go first, since every story waits on them.
type turnstile struct {
	mu   sync.Mutex
	free int
	// waiting holds the serial lanes' waiters before all others. serial counts them.
	waiting []chan struct{}
	serial  int
}

func (t *turnstile) enter(ctx context.Context, serial bool) error {
	t.mu.Lock()
	if t.free > 0 {
		t.free--
		t.mu.Unlock()
		return nil
	}
	admitted, place := make(chan struct{}), len(t.waiting)
	if serial {
		place = t.serial
		t.serial++
	}
	t.waiting = slices.Insert(t.waiting, place, admitted)
	t.mu.Unlock()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
		// Its turn will come all the same. Pass that on.
		go func() {
			<-admitted
			t.leave()
		}()
		return context.Cause(ctx)
	}
}

func (t *turnstile) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		t.free++
		return
	}
	close(t.waiting[0])
	t.waiting, t.serial = t.waiting[1:], max(t.serial-1, 0)
}

package machine

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
)

// slots hands out LANDFALL_SLOT: the lowest number that no other command of this
// user's has, in any repository. A lock file holds each number.
type slots struct {
	dir string
	// cachesLock is read-locked by every holder of a slot in this clone, so that nobody empties the caches that it uses.
	cachesLock string

	mu    sync.Mutex
	taken map[int]bool
}

// take returns the environment variable that names a free slot, and the function that frees it again.
func (s *slots) take() (variable string, free func(), err error) {
	caches := flock.New(s.cachesLock)
	if err := caches.RLock(); err != nil {
		return "", nil, errors.Wrap(err, "take a slot")
	}
	variable, freeNumber, err := s.takeNumber()
	if err != nil {
		_ = caches.Close()
		return "", nil, err
	}
	return variable, func() {
		freeNumber()
		_ = caches.Close()
	}, nil
}

func (s *slots) takeNumber() (variable string, free func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The user may delete the folder at any time, with the working copies beside it.
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return "", nil, errors.Wrap(err, "take a slot")
	}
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

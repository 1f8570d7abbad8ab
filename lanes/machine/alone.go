package machine

import (
	"context"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
)

// sharedRuns keeps count of test runs that can fail each other, as over a fixed port, and lets one of them run alone.
// It is nil on a machine whose runs cannot meet.
type sharedRuns struct {
	// room is taken whole by a run that is alone. It admits runs in order, so later ones cannot keep that one waiting.
	room *semaphore.Weighted

	mu             sync.Mutex
	running, begun int
}

const wholeRoom = math.MaxInt32

func newSharedRuns() *sharedRuns { return &sharedRuns{room: semaphore.NewWeighted(wholeRoom)} }

// run calls try, alone if that is asked for, and reports whether another run was going at some time during it.
func (s *sharedRuns) run(ctx context.Context, alone bool, try func() error) (beside bool, _ error) {
	if s == nil {
		return false, try()
	}
	weight := int64(1)
	if alone {
		weight = wholeRoom
	}
	if s.room.Acquire(ctx, weight) != nil {
		return false, context.Cause(ctx)
	}
	defer s.room.Release(weight)
	s.mu.Lock()
	s.running, s.begun = s.running+1, s.begun+1
	beside, number := s.running > 1, s.begun
	s.mu.Unlock()

	err := try()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	return beside || s.begun != number, err
}

// confirm calls try and, if that fails beside another run, calls it once more alone. The exit is that of the last call.
// A run that is expected to fail goes alone at once.
func (s *sharedRuns) confirm(ctx context.Context, expectFailure bool, try func() (Exit, error)) (x Exit, _ error) {
	once := func() (err error) {
		x, err = try()
		return err
	}
	beside, err := s.run(ctx, expectFailure, once)
	if err != nil || !beside || !x.failed() {
		return x, err
	}
	first := x
	_, err = s.run(ctx, true, once)
	x.beside = &first
	return x, err
}

// RunsShare reports whether runs side by side can meet: on a port, or at a listed service.
func (m *Machine) RunsShare() bool { return m.shared != nil }

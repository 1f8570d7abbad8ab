package notify

import (
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
)

var errDown = errors.New("down")

// A fixture runs an outbox on a simulated clock.
type fixture struct {
	Outbox
	now            time.Time
	taken, givenUp []events.Seq
	waits          []time.Duration
}

func newFixture(pending ...events.Seq) *fixture {
	r := &fixture{now: time.Unix(1e9, 0)}
	for _, seq := range pending {
		r.Add(seq, false)
	}
	return r
}

// try makes up to n tries.
func (r *fixture) try(n int, answer func(events.Seq) error) {
	for range n {
		seq, wait := r.Next(r.now)
		if seq == 0 {
			return
		}
		r.now, r.waits = r.now.Add(wait), append(r.waits, wait)
		err := answer(seq)
		if r.RecordResult(seq, err, r.now) {
			r.givenUp = append(r.givenUp, seq)
		} else if err == nil {
			r.taken = append(r.taken, seq)
		}
	}
}

func always(err error) func(events.Seq) error { return func(events.Seq) error { return err } }

func onlyFirst(err error) func(events.Seq) error {
	return func(seq events.Seq) error { return map[events.Seq]error{1: err}[seq] }
}

func TestADeadChannelBacksOffAndThenGetsAllInOrder(t *testing.T) {
	r := newFixture(1, 2, 3)
	r.try(11, always(errDown))
	s := time.Second
	assert.Equal(t, []time.Duration{0, s, 0, 4 * s, 0, 16 * s, 0, 64 * s, 0, 256 * s, 0}, r.waits)
	r.try(9, always(nil))
	assert.Equal(t, []events.Seq{1, 2, 3}, r.taken)
	assert.Equal(t, Backoff{}, r.Backoff)
}

func TestAChannelThatRefusesEverythingLosesNothing(t *testing.T) {
	r := newFixture(1, 2, 3)
	r.try(200, always(RejectedError{errDown}))
	assert.Empty(t, r.givenUp)
}

func TestARefusedEventIsGivenUpOnceAnotherIsTaken(t *testing.T) {
	r := newFixture(1, 2, 3)
	r.try(9, onlyFirst(RejectedError{errDown}))
	assert.Equal(t, []events.Seq{2, 3}, r.taken)
	assert.Equal(t, []events.Seq{1}, r.givenUp)
}

func TestAnEventThatAlwaysFailsHoldsUpNoEscalation(t *testing.T) {
	r := newFixture(1)
	for seq := events.Seq(2); seq < 2+maxCountedFailures; seq++ {
		assert.Empty(t, r.givenUp)
		r.try(20, onlyFirst(errDown))
		r.Add(seq, true)
		before := r.now
		r.try(2, onlyFirst(errDown))
		assert.Contains(t, r.taken, seq)
		assert.Equal(t, before, r.now)
	}
	r.try(1, onlyFirst(errDown))
	assert.Equal(t, []events.Seq{1}, r.givenUp)
}

func TestNothingCutsARetryAfterShort(t *testing.T) {
	r := newFixture(1)
	r.try(1, always(ThrottledError{errDown, 20 * time.Minute}))
	r.Add(2, true)
	r.SkipBackoff()
	restarted := Outbox{Backoff: r.Backoff}
	restarted.Add(1, true)
	for _, o := range []*Outbox{&r.Outbox, &restarted} {
		seq, wait := o.Next(r.now)
		assert.Equal(t, events.Seq(1), seq)
		assert.Equal(t, 20*time.Minute, wait)
	}
}

func TestAChannelThatRecoversGetsEveryEventThatItAccepts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, n := newFixture(), events.Seq(rapid.IntRange(1, 12).Draw(t, "events"))
		answers := rapid.SampledFrom([]error{nil, errDown, ThrottledError{errDown, 0}, ThrottledError{errDown, time.Minute}})
		bad := rapid.SliceOfN(rapid.Bool(), int(n)+1, int(n)+1).Draw(t, "refused")
		channel := func(otherwise func() error) func(events.Seq) error {
			return func(seq events.Seq) error {
				if bad[seq] {
					return RejectedError{errDown}
				}
				return otherwise()
			}
		}
		for seq := events.Seq(1); seq <= n; seq++ {
			r.Add(seq, rapid.Bool().Draw(t, "urgent"))
			r.try(rapid.IntRange(0, 2).Draw(t, "tries"), channel(func() error { return answers.Draw(t, "answer") }))
		}
		r.try(200, channel(func() error { return nil }))
		for seq := events.Seq(1); seq <= n; seq++ {
			require.Equal(t, !bad[seq], slices.Contains(r.taken, seq), "event %d", seq)
		}
	})
}

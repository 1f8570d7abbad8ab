package log

import (
	"context"
	"sync"
	"time"

	"landfall/events"
)

const (
	// lagTime is how long a cluster's leader may lack an event before that counts as damage.
	// One that is cut off takes up to 20 s to find that it no longer leads.
	lagTime  = 25 * time.Second
	lagPause = 50 * time.Millisecond
)

// A mark is the furthest sequence that any server has shown. The leader can be behind it:
// a replica may store an event first, and a deposed leader answers until it finds out.
type mark struct {
	mu  sync.Mutex
	seq events.Seq
	// lost is the last event that was waited for in vain. It is not waited for again.
	lost events.Seq
}

// reached returns how far this machine has seen a replicated log go. It is zero for
// any other, whose one server cannot be behind itself.
func (l *Log) reached() events.Seq {
	if l.stream.CachedInfo().Config.Replicas <= 1 {
		return 0
	}
	// A witness that cannot be read is reported by whoever relies on it.
	witnessed, _ := l.witness.read()
	return l.mark.raise(witnessed.Seq)
}

// expects returns seq if the log has reached it, and otherwise zero.
func (l *Log) expects(seq events.Seq) events.Seq {
	if seq > l.reached() {
		return 0
	}
	return seq
}

func (m *mark) raise(seq events.Seq) events.Seq {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seq = max(m.seq, seq)
	return m.seq
}

// await repeats a look for the event want, or only looks once if that is zero. look returns how
// long its miss is worth waiting out, or zero. Only the pauses count, so an outage uses up nothing.
func (m *mark) await(ctx context.Context, want events.Seq, look func() (time.Duration, error)) error {
	for waited := time.Duration(0); ; waited += lagPause {
		worth, err := look()
		if err != nil || worth == 0 || want == 0 || m.givesUp(want, waited > worth) {
			return err
		}
		select {
		case <-time.After(lagPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *mark) givesUp(want events.Seq, overdue bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if overdue {
		m.lost = want
	}
	return m.lost == want
}

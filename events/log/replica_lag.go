package log

import (
	"context"
	"sync"
	"time"

	"landfall/events"
)

const (
	// lagTime is how long a cluster's leader may lack an event before that counts as damage. A leader that is cut off
	// from the cluster takes up to 20 s to notice that it has been replaced.
	lagTime  = 25 * time.Second
	lagPause = 50 * time.Millisecond
)

// A highWaterMark is the highest sequence that any server has reported. The leader can be behind it: a replica may
// store an event first, and a replaced leader keeps answering until it notices.
type highWaterMark struct {
	mu  sync.Mutex
	seq events.Seq
	// lost is the last event that did not arrive in time. It is not waited for again.
	lost events.Seq
}

// highestSeen returns the highest sequence that this machine has seen in a replicated log. For a log on a single
// server, which cannot lag, it returns zero.
func (l *Log) highestSeen() events.Seq {
	if l.stream.CachedInfo().Config.Replicas <= 1 {
		return 0
	}
	// The error is ignored here. Reads and appends, which depend on the head file, report it.
	recorded, _ := l.headFile.read()
	return l.mark.raise(recorded.Seq)
}

// expects returns seq if that event is known to exist on some replica, and otherwise zero.
func (l *Log) expects(seq events.Seq) events.Seq {
	if seq > l.highestSeen() {
		return 0
	}
	return seq
}

func (m *highWaterMark) raise(seq events.Seq) events.Seq {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seq = max(m.seq, seq)
	return m.seq
}

// await calls look until it finds the event want, or only once if want is zero. Look returns zero on success, and
// otherwise how long it is worth waiting in all. Only the pauses between calls count towards that time, so an outage
// does not use it up.
func (m *highWaterMark) await(ctx context.Context, want events.Seq, look func() (time.Duration, error)) error {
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

func (m *highWaterMark) givesUp(want events.Seq, overdue bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if overdue {
		m.lost = want
	}
	return m.lost == want
}

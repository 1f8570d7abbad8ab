package lanes

import (
	"fmt"
	"time"

	"landfall/lanes/ledger"
	"landfall/projections"
)

// clockSlack is how far clocks may be out before it is worth a word.
const clockSlack = time.Minute

// A clockWatch notices a wall clock that jumps. Order comes from the log and not
// from the clock, so a jump only moves the end of a wait, and is only remarked on.
type clockWatch struct {
	last   time.Time
	behind bool
}

func (d *drive) watchClock(l *ledger.Ledger) {
	logged := ledger.Read(l, func(s *projections.State) time.Time { return s.Time })
	if remark := d.clock.remark(time.Now(), logged); remark != "" {
		d.reporter.note(remark)
	}
}

// remark is told the time, and that of the log's last event. It returns what has newly gone wrong, if anything.
func (w *clockWatch) remark(now, logged time.Time) string {
	last, wasBehind := w.last, w.behind
	lag := logged.Sub(now)
	w.last, w.behind = now, lag > clockSlack
	if jump := now.Round(0).Sub(last.Round(0)) - now.Sub(last); !last.IsZero() && jump.Abs() > clockSlack {
		return fmt.Sprintf("the clock jumped by %s, or the machine slept", jump.Round(time.Second))
	}
	if w.behind && !wasBehind {
		return fmt.Sprintf("the clock is %s behind the log's last event: check this machine's time", lag.Round(time.Second))
	}
	return ""
}

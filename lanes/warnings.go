package lanes

import (
	"context"
	"fmt"
	"time"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// This file has the checks that only warn the operator: of a clock that is off, and of a base that is behind its upstream.

// clockTolerance is how far a clock may be off without a warning.
const clockTolerance = time.Minute

// A clockWatch notices a wall clock that jumps. The order of events comes from the log
// and not from the clock, so a jump only moves the end of a wait.
type clockWatch struct {
	last   time.Time
	behind bool
}

func (d *daemon) checkClock() {
	logged := ledger.Read(d.fleet.Ledger, func(s *projections.State) time.Time { return s.Time })
	if warning := d.clock.check(d.fleet.Clock.Now(), logged); warning != "" {
		d.reporter.note(warning)
	}
}

// check is given the time, and that of the log's last event. It returns a warning if something has newly gone wrong.
func (w *clockWatch) check(now, logged time.Time) string {
	last, wasBehind := w.last, w.behind
	lag := logged.Sub(now)
	w.last, w.behind = now, lag > clockTolerance
	// Round(0) strips the monotonic reading, so this compares the wall clock with the monotonic one.
	if jump := now.Round(0).Sub(last.Round(0)) - now.Sub(last); !last.IsZero() && jump.Abs() > clockTolerance {
		return fmt.Sprintf("the clock jumped by %s, or the machine slept", jump.Round(time.Second))
	}
	if w.behind && !wasBehind {
		return fmt.Sprintf("the clock is %s behind the log's last event: check this machine's time", lag.Round(time.Second))
	}
	return ""
}

// An upstreamWatch is the upstream of a local base, and where that last was.
type upstreamWatch struct {
	ref gitexec.Ref
	tip events.SHA
}

// checkUpstream warns of a stale base at the start, and whenever the upstream has moved. While that stands still, it starts no git process.
func (r *reconciler) checkUpstream(ctx context.Context) {
	w := &r.upstream
	if w.ref == "" {
		return
	}
	if tip, _ := r.fleet.Repo.Resolve(ctx, string(w.ref)); tip != w.tip {
		w.tip = tip
		if stale := fleet.FindStaleBase(ctx, r.fleet.Repo, r.executor.machine.Policy); stale != nil {
			r.daemon.reporter.note(stale.String())
		}
	}
}

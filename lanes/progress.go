package lanes

import (
	"context"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

// reportDelay gathers a burst of events into one report.
const reportDelay = 50 * time.Millisecond

// A Report is what has happened since the last one, and how things stand.
type Report struct {
	// Notes are messages for the operator that are not events.
	Notes  []string
	Events []events.Event
	Lanes  []projections.LaneStatus
	Live   []projections.StoryView
}

// A reporter passes reports to a callback from a goroutine of its own, so that the fleet never waits for a terminal.
type reporter struct {
	fleet  *fleet.Fleet
	report func(Report)
	// sending guards the calls of report, and last.
	sending sync.Mutex
	last    Report
	// pending is guarded by the ledger's lock.
	pending          Report
	news, quit, done chan struct{}
}

func startReporter(f *fleet.Fleet, report func(Report)) *reporter {
	r := &reporter{fleet: f, report: report, news: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{})}
	f.Ledger.SetHooks(ledger.Hooks{OnEvent: r.onEvent, OnStall: r.onStall})
	go r.run()
	return r
}

func (r *reporter) stop() {
	close(r.quit)
	<-r.done
	r.fleet.Ledger.SetHooks(ledger.Hooks{})
}

// note tells the operator something.
func (r *reporter) note(text string) {
	r.fleet.Ledger.View(func(*projections.State) { r.pending.Notes = append(r.pending.Notes, text) })
	r.wake()
}

// noteWaits is waits.Watch for the start and the end of a drive, when no job is running that could record them.
func (r *reporter) noteWaits(ctx context.Context) (_ context.Context, stop func()) {
	return waits.Watch(ctx, func(now events.Waiting) error {
		if now.For != "" {
			r.note("drive " + now.Message)
		}
		return nil
	})
}

// noteLongOutage reports whether err says only that an outside server has been unreachable for
// minutes, and if so tells the operator. A process that is meant to keep running then starts its work again.
func (r *reporter) noteLongOutage(err error) bool {
	unreachable := errors.Is(err, natsretry.ErrUnreachable)
	if unreachable {
		r.note("the cluster has been out of reach for minutes, and Landfall keeps trying")
	}
	return unreachable
}

func (r *reporter) onEvent(e events.Event) {
	r.pending.Events = append(r.pending.Events, e)
	r.wake()
}

// onStall reports directly, since the append that is waiting holds the ledger's lock.
func (r *reporter) onStall() {
	r.sending.Lock()
	defer r.sending.Unlock()
	const note = "the log cannot be written, and Landfall keeps trying: the disk may be full, or the server unreachable"
	r.report(Report{Notes: []string{note}, Lanes: r.last.Lanes, Live: r.last.Live})
}

func (r *reporter) wake() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

func (r *reporter) run() {
	defer close(r.done)
	defer r.flush()
	r.wake()
	for {
		select {
		case <-r.quit:
			return
		case <-r.news:
		}
		select {
		case <-r.quit:
			return
		case <-time.After(reportDelay):
			r.flush()
		}
	}
}

func (r *reporter) flush() {
	report := ledger.Read(r.fleet.Ledger, func(s *projections.State) Report {
		report, now := r.pending, r.fleet.Clock.Now()
		report.Lanes, report.Live, r.pending = s.Lanes(now), s.LiveStories(now), Report{}
		return report
	})
	r.sending.Lock()
	defer r.sending.Unlock()
	r.last = report
	r.report(report)
}

// A repeatedFailure tells the operator of a failure once, however often it repeats.
type repeatedFailure struct {
	reporter *reporter
	about    string
	reported string
}

// update is given the result of each try. It ignores a failure that comes after ctx has ended.
func (f *repeatedFailure) update(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
		f.reported = ""
	case faults.Message(err) != f.reported:
		f.reported = faults.Message(err)
		f.reporter.note(f.about + ": " + f.reported)
	}
}

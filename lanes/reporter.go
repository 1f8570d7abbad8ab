package lanes

import (
	"context"
	"sync"
	"time"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// reportPace gathers a burst of events into one report.
const reportPace = 50 * time.Millisecond

// A reporter tells the operator what happens, without ever making the fleet wait for a terminal.
type reporter struct {
	ledger *ledger.Ledger
	report func(Report)
	// sending guards the calls of report, and last.
	sending sync.Mutex
	last    Report
	// pending is guarded by the ledger's lock.
	pending          Report
	news, quit, done chan struct{}
}

func (f *Fleet) startReporter(report func(Report)) *reporter {
	r := &reporter{ledger: f.Ledger, report: report, news: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{})}
	f.SetTap(ledger.Tap{Folded: r.folded, Stalled: r.stalled})
	go r.run()
	return r
}

func (r *reporter) wake() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

func (r *reporter) folded(e events.Event) {
	r.pending.Events = append(r.pending.Events, e)
	r.wake()
}

func (r *reporter) note(text string) {
	r.ledger.View(func(*projections.State) { r.pending.Notes = append(r.pending.Notes, text) })
	r.wake()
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
		case <-time.After(reportPace):
			r.flush()
		}
	}
}

// stalled goes round the ledger, whose lock the append that waits is holding.
func (r *reporter) stalled() {
	r.sending.Lock()
	defer r.sending.Unlock()
	const note = "the log cannot be written, and Landfall keeps trying: the disk may be full, or the server away"
	r.report(Report{Notes: []string{note}, Lanes: r.last.Lanes, Live: r.last.Live})
}

func (r *reporter) flush() {
	report := ledger.Read(r.ledger, func(s *projections.State) Report {
		report, now := r.pending, time.Now()
		report.Lanes, report.Live, r.pending = s.Lanes(now), s.LiveStories(now), Report{}
		return report
	})
	r.sending.Lock()
	defer r.sending.Unlock()
	r.last = report
	r.report(report)
}

func (r *reporter) stop() {
	close(r.quit)
	<-r.done
	r.ledger.SetTap(ledger.Tap{})
}

// A complaint tells the operator of a failure that goes on, once.
type complaint struct {
	reporter *reporter
	about    string
	said     string
}

// update is given the result of each try. A failure that comes of ctx's end is none.
func (c *complaint) update(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
		c.said = ""
	case faultMessage(err) != c.said:
		c.said = faultMessage(err)
		c.reporter.note(c.about + ": " + c.said)
	}
}

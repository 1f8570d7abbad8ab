package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

const (
	rowsPerPage = 20
	// eventsPerRow is how many of a story's latest events its row is drawn from.
	eventsPerRow = 120
)

type timelinePage struct {
	Pager pager[events.StoryID]
	Rows  []timelineRow
	Ticks []tick
	// Breaks are the periods in which no job ran and which are drawn shortened.
	Breaks []bar
}

// A timelineRow is the bars of one story.
type timelineRow struct {
	Story projections.StoryView
	Bars  []bar
	spans []explain.Span
}

// A bar is a span with its position and width, as percentages of the axis.
type bar struct {
	explain.Span
	X, Width, Label string
}

type tick struct{ X, Anchor, Label string }

func (s *Server) timeline(r *http.Request) (page, error) {
	var content timelinePage
	var histories [][]events.Seq
	s.fleet.View(func(state *projections.State) {
		content.Pager = paginate(r, dispatchedStories(state), rowsPerPage)
		for _, id := range content.Pager.Items {
			seqs := state.Story(id).Events
			histories = append(histories, slices.Clone(seqs[max(0, len(seqs)-eventsPerRow):]))
		}
	})
	known, err := s.timelineEvents(r.Context(), slices.Concat(histories...))
	if err != nil {
		return page{}, err
	}
	now := s.fleet.Clock.Now()
	s.fleet.View(func(state *projections.State) {
		for i, id := range content.Pager.Items {
			var history []events.Event
			for _, seq := range histories[i] {
				history = append(history, known[seq])
			}
			if st := state.Story(id); st != nil {
				content.Rows = append(content.Rows, timelineRow{Story: state.StoryView(st, now), spans: explain.Spans(state, st, history)})
			}
		}
	})
	content.draw(now)
	return page{Title: "Timeline", Section: "timeline", Changes: fleetChanges, template: "timeline", content: content}, nil
}

// dispatchedStories returns the stories that have been dispatched, the latest first. This order does not change as
// stories progress, so rows do not jump.
func dispatchedStories(s *projections.State) (ids []events.StoryID) {
	seen := map[events.StoryKey]bool{}
	for _, wave := range slices.Backward(s.Waves) {
		for _, key := range wave.Stories {
			if st := s.Stories[key]; st != nil && !seen[key] {
				ids, seen[key] = append(ids, st.ID), true
			}
		}
	}
	return ids
}

// timelineEvents returns the events at seqs. It reads from the log only those that are not in timelineCache.
func (s *Server) timelineEvents(ctx context.Context, seqs []events.Seq) (map[events.Seq]events.Event, error) {
	s.timelineMu.Lock()
	defer s.timelineMu.Unlock()
	slices.Sort(seqs)
	known := map[events.Seq]events.Event{}
	var unread []events.Seq
	for _, seq := range slices.Compact(seqs) {
		if e, ok := s.timelineCache[seq]; ok {
			known[seq] = e
		} else {
			unread = append(unread, seq)
		}
	}
	fresh, err := s.fleet.Events(ctx, unread)
	for _, e := range fresh {
		known[e.Seq] = e
	}
	s.timelineCache = known
	return known, err
}

func (p *timelinePage) draw(now time.Time) {
	var spans []explain.Span
	for _, r := range p.Rows {
		spans = append(spans, r.spans...)
	}
	axis := newAxis(spans, now)
	if len(axis) == 0 {
		return
	}
	place := func(span explain.Span) bar {
		// A very short span is drawn with this width, so that it is still visible.
		const narrowest = 0.004
		to := cmp.Or(span.To, now)
		x := min(axis.position(span.From), 1-narrowest)
		return bar{
			Span: span, X: percent(x), Width: percent(max(axis.position(to)-x, narrowest)),
			Label: fmt.Sprintf("%s from %s", roundDuration(to.Sub(span.From)), span.From.Local().Format(time.TimeOnly)),
		}
	}
	for i, r := range p.Rows {
		for _, span := range r.spans {
			p.Rows[i].Bars = append(p.Rows[i].Bars, place(span))
		}
	}
	for _, piece := range axis {
		if piece.shortened() {
			p.Breaks = append(p.Breaks, place(explain.Span{From: piece.from, To: piece.to}))
		}
	}
	layout := time.TimeOnly
	if axis.timeAt(0).Local().Format(time.DateOnly) != now.Format(time.DateOnly) {
		layout = "Jan 2 15:04"
	}
	anchors := []string{"start", "middle", "middle", "middle", "end"}
	for i, anchor := range anchors {
		x := float64(i) / float64(len(anchors)-1)
		p.Ticks = append(p.Ticks, tick{X: percent(x), Anchor: anchor, Label: axis.timeAt(x).Local().Format(layout)})
	}
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }

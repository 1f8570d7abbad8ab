package web

import (
	"cmp"
	"slices"
	"time"

	"landfall/projections/explain"
)

// maxIdleShare limits how wide a period in which no job ran is drawn, as a share of the total time in which jobs did
// run. Without it, a night of waiting would squeeze the jobs into slivers.
const maxIdleShare = 0.06

// An axis is the timeline's horizontal axis. It maps a time to a position between 0 and 1. Its segments are in order
// and have no gaps between them.
type axis []segment

type segment struct {
	from, to time.Time
	// length is the width that the segment is drawn with. It is less than its duration if the segment is shortened.
	length time.Duration
}

func (p segment) shortened() bool { return p.length < p.to.Sub(p.from) }

func newAxis(spans []explain.Span, now time.Time) (a axis) {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b explain.Span) int { return a.From.Compare(b.From) })
	if len(spans) == 0 {
		return nil
	}
	var busy time.Duration
	reached, end := spans[0].From, spans[0].From
	extend := func(to time.Time, length time.Duration) {
		if to.After(reached) {
			a, reached, busy = append(a, segment{reached, to, length}), to, busy+length
		}
	}
	for _, span := range spans {
		to := cmp.Or(span.To, now)
		if to.After(end) {
			end = to
		}
		if span.Kind != explain.SpanPerson {
			extend(span.From, 0)
			extend(to, to.Sub(reached))
		}
	}
	extend(end, 0)
	for i, p := range a {
		if p.length == 0 {
			a[i].length = min(p.to.Sub(p.from), max(time.Duration(maxIdleShare*float64(busy)), 1))
		}
	}
	return a
}

func (a axis) length() (sum float64) {
	for _, p := range a {
		sum += float64(p.length)
	}
	return sum
}

func (a axis) position(t time.Time) float64 {
	var before float64
	for _, p := range a {
		before += float64(p.length) * min(max(float64(t.Sub(p.from))/float64(p.to.Sub(p.from)), 0), 1)
	}
	return before / a.length()
}

// timeAt is the inverse of position.
func (a axis) timeAt(x float64) time.Time {
	left := x * a.length()
	for _, p := range a {
		if left <= float64(p.length) {
			return p.from.Add(time.Duration(left / float64(p.length) * float64(p.to.Sub(p.from))))
		}
		left -= float64(p.length)
	}
	return a[len(a)-1].to
}

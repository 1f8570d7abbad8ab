package explain

import (
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
)

// SpanKind says what a story was doing.
type SpanKind string

// The kinds of span. The span of a story's own job has the name of that kind of job.
const (
	SpanTurn   = SpanKind(events.JobTurn)
	SpanVerify = SpanKind(events.JobVerify)
	SpanJudge  = SpanKind(events.JobJudge)

	SpanTrain  SpanKind = "train"
	SpanApply  SpanKind = "apply"
	SpanPerson SpanKind = "person"
)

// A Span is a period in which a story was doing one thing.
type Span struct {
	Kind SpanKind
	// To is zero if the span has not ended.
	From, To time.Time
	// Outcome describes the event that ended it, and Setback is set if that sent the story back.
	Outcome string
	Setback bool
}

// Spans turns a story's history, or its most recent part, into spans that do not overlap.
func Spans(s *projections.State, st *projections.Story, history []events.Event) (spans []Span) {
	var open *Span
	for _, e := range history {
		next, ends := spanAfter(st.ID, e, open)
		if open != nil && (ends || next != "") {
			open.To, open.Outcome, open.Setback = e.Time, Describe(e), isSetback(st.ID, e)
			spans, open = append(spans, *open), nil
		}
		if next != "" {
			open = &Span{Kind: next, From: e.Time}
		}
	}
	// An interrupted train adds no event to its stories' histories, so ask the state whether the last span is still
	// open.
	if open != nil && (s.InProgress(st) || open.Kind == SpanPerson && st.IsLive()) {
		spans = append(spans, *open)
	}
	return spans
}

// spanAfter returns the span that an event begins, if any, and whether it ends the open one.
func spanAfter(id events.StoryID, e events.Event, open *Span) (next SpanKind, ends bool) {
	during := func(kinds ...SpanKind) bool { return open != nil && slices.Contains(kinds, open.Kind) }
	own := e.Story == id
	switch d := e.Data.(type) {
	case events.Started:
		if own {
			next = SpanKind(d.Kind)
		}
	case events.TrainBuilt:
		next = SpanTrain
	case events.SwapIntent:
		next = SpanApply
	case events.Escalate, events.ApprovalRequested:
		if own && open == nil {
			next = SpanPerson
		}
	case events.Approval, events.Rejection, events.Answer, events.Resumed, events.Cancelled:
		ends = during(SpanPerson)
	case events.Applied, events.Reverted:
		ends = own
	case events.Swapped:
	default:
		_, isOutcome := d.(events.Outcome)
		ends = isOutcome && (own || during(SpanTrain, SpanApply))
	}
	return next, ends
}

func isSetback(id events.StoryID, e events.Event) bool {
	switch d := e.Data.(type) {
	case events.Receipt:
		return d.Ending != events.EndFinished
	case events.Verdict:
		return d.Verdict == events.Reject
	case events.TrainGated:
		return d.Blame != nil && d.Blame.Story == id
	case events.SwapLost:
		return d.Blamed
	case events.Refusal, events.Failure, events.Rejection:
		return true
	default:
		return false
	}
}

package projections

import (
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A Verb is a kind of decision that ends a wait for a person.
type Verb string

// The verbs.
const (
	VerbApprove Verb = "approve"
	VerbReject  Verb = "reject"
	VerbAnswer  Verb = "answer"
	VerbResume  Verb = "resume"
)

// A Choice is a decision that a person is offered. It names exactly what it is
// for, so that it is void once something else waits in that place (P8).
type Choice struct {
	Verb    Verb
	Story   events.StoryID
	Stage   events.Stage
	Subject string
	// Gate and Target bind an approval or a rejection, and Stop an answer or a resumption.
	Gate   events.GateName
	Target events.Target
	Stop   events.Seq
}

// Choices returns the decisions that would end a wait. Some waits, such as a red base, have none.
func (s *State) Choices(a Attention) (choices []Choice) {
	if st := s.Story(a.Story); st != nil {
		return s.storyChoices(st, a)
	}
	if a.stop != nil && a.stop == s.Paused[a.Stage] {
		return []Choice{{Verb: VerbResume, Stage: a.Stage, Stop: a.stop.Seq}}
	}
	return nil
}

func (s *State) storyChoices(st *Story, a Attention) (choices []Choice) {
	if waiting := s.Approval(st, ""); waiting.Gate != "" && (a.Code == WaitApproval || a.Code == WaitCode(events.ReasonUnverifiable)) {
		choices = gateChoices(Choice{Story: st.ID, Gate: waiting.Gate, Target: waiting.Target})
	}
	if a.Code == WaitTask {
		choices = append(choices, Choice{Verb: VerbAnswer, Story: st.ID, Stop: st.Task.Seq})
	}
	if a.stop != nil && slices.Contains(answerable, a.stop.Reason) {
		choices = append(choices, Choice{Verb: VerbAnswer, Story: st.ID, Stop: a.stop.Seq})
	}
	if a.stop != nil && slices.Contains(resumable, a.stop.Reason) {
		choices = append(choices, Choice{Verb: VerbResume, Story: st.ID, Stop: a.stop.Seq})
	}
	return choices
}

func gateChoices(at Choice) []Choice {
	approve, reject := at, at
	approve.Verb, reject.Verb = VerbApprove, VerbReject
	return []Choice{approve, reject}
}

// Choose returns the event that records a choice, with the person's reason or
// answer. Nothing is filled in from what waits now, so Check refuses a stale one.
func (s *State) Choose(c Choice, text string) (events.Event, error) {
	switch c.Verb {
	case VerbApprove:
		return events.About(c.Story, events.Approval{Gate: c.Gate, Subject: c.Subject, Target: c.Target}), nil
	case VerbReject:
		return events.About(c.Story, events.Rejection{Gate: c.Gate, Subject: c.Subject, Target: c.Target, Reason: text}), nil
	case VerbAnswer:
		st, err := s.Find(c.Story)
		if err != nil {
			return events.Event{}, err
		}
		answer := events.Answer{Stop: c.Stop, Text: text}
		if stop := st.question(c.Stop); stop != nil {
			answer.Question = stop.Message
		} else if st.openTask() {
			answer.Question = st.taskWait().Message
		}
		return events.About(st.ID, answer), nil
	case VerbResume:
		if !slices.ContainsFunc(s.stops(), func(a Attention) bool { return slices.Contains(s.Choices(a), c) }) {
			return events.Event{}, errors.WithHint(refusef("%s%s is no longer stopped for that reason", c.Story, c.Stage),
				"see what waits with `landfall status`")
		}
		return events.About(c.Story, events.Resumed{Stage: c.Stage}), nil
	default:
		return events.Event{}, refusef("%q is not a decision", c.Verb)
	}
}

// AttentionOf returns what one story needs of a person.
func (s *State) AttentionOf(st *Story, now time.Time) []Attention {
	stops := slices.DeleteFunc(s.stops(), func(a Attention) bool { return a.Story != st.ID })
	return append(stops, storyAttention(st, s.View(st, now))...)
}

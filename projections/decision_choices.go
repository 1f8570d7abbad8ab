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
	// VerbCancel withdraws the approval of a release, or closes its failed promotion.
	VerbCancel Verb = "cancel"
)

// A Choice is one decision offered to a person, such as a button on the dashboard. It names the exact commit,
// document or stop that it applies to, so that it is refused once something else waits in its place (P8).
type Choice struct {
	Verb    Verb
	Story   events.StoryID
	Stage   events.Stage
	Subject string
	// Gate and Target identify what is approved or rejected, and Stop what is answered or resumed.
	Gate   events.ApprovalGate
	Target events.Target
	Stop   events.Seq
	// Tag is the name under which an approved release is tagged.
	Tag string
}

// Choices returns the decisions that would end a wait. Some waits, such as a red base, have none.
func (s *State) Choices(a Attention) (choices []Choice) {
	if st := s.Story(a.Story); st != nil {
		return s.storyChoices(st, a)
	}
	if p := s.Planning.find(events.PlanID(a.Subject)); p != nil {
		return p.choices()
	}
	if a.stop != nil && a.stop == s.PausedStages[a.Stage] {
		return []Choice{{Verb: VerbResume, Stage: a.Stage, Stop: a.stop.Seq}}
	}
	return nil
}

func (s *State) storyChoices(st *Story, a Attention) (choices []Choice) {
	if waiting := s.ApprovalOf(st, ""); waiting.Gate != "" && (a.Code == WaitApproval || a.Code == WaitCode(events.ReasonUnverifiable)) {
		choices = approvalChoices(Choice{Story: st.ID, Gate: waiting.Gate, Target: waiting.Target})
	}
	if a.Code == WaitStandingTask {
		choices = append(choices, Choice{Verb: VerbAnswer, Story: st.ID, Stop: st.StandingTask.Seq})
	}
	if a.stop != nil && slices.Contains(answerable, a.stop.Reason) {
		choices = append(choices, Choice{Verb: VerbAnswer, Story: st.ID, Stop: a.stop.Seq})
	}
	if a.stop != nil && slices.Contains(resumable, a.stop.Reason) {
		choices = append(choices, Choice{Verb: VerbResume, Story: st.ID, Stop: a.stop.Seq})
	}
	return choices
}

func (p *PlanState) choices() (choices []Choice) {
	switch {
	case p.Phase == PlanAwaitingAnswer:
		return []Choice{{Verb: VerbAnswer, Subject: string(p.ID), Stop: p.Stop.Seq}}
	case p.Phase == PlanAwaitingApproval && p.At != events.DocumentStories:
		return approvalChoices(Choice{Subject: string(p.ID), Gate: p.At.Gate(), Target: events.Target(p.version(p.At).Digest)})
	default:
		// Creating the stories writes to the user's checkout, so only a command can do it.
		return nil
	}
}

// ReleaseChoices returns the decisions about a release that Check would accept now.
func (s *State) ReleaseChoices() (choices []Choice) {
	if head := events.Target(s.Base.Commit); s.Release.checkApproval(s, head) == nil {
		choices = append(choices, Choice{Verb: VerbApprove, Gate: events.ReleaseApproval, Target: head})
	}
	if cancel := s.Release.Cancellation(); s.Release.checkCancel(cancel) == nil {
		choices = append(choices, Choice{Verb: VerbCancel, Gate: events.ReleaseApproval, Target: events.Target(cancel.Commit)})
	}
	return choices
}

func approvalChoices(at Choice) []Choice {
	approve, reject := at, at
	approve.Verb, reject.Verb = VerbApprove, VerbReject
	return []Choice{approve, reject}
}

// Choose returns the event that records a choice, with the person's reason or answer as text. It takes the target
// from the choice and not from the current state, so that Check refuses a stale choice.
func (s *State) Choose(c Choice, text string) (events.Event, error) {
	if !c.wellFormed() {
		return events.Event{}, refusef("that is not a decision that can be made here")
	}
	switch c.Verb {
	case VerbApprove:
		return events.About(c.Story, events.Approval{Gate: c.Gate, Subject: c.Subject, Target: c.Target, Tag: c.Tag}), nil
	case VerbReject:
		return events.About(c.Story, events.Rejection{Gate: c.Gate, Subject: c.Subject, Target: c.Target, Reason: text}), nil
	case VerbCancel:
		return events.New(events.ReleaseCancelled{Commit: events.SHA(c.Target), Tag: s.Release.Cancellation().Tag}), nil
	case VerbAnswer:
		if c.Subject != "" {
			return events.New(events.PlanAnswered{Plan: events.PlanID(c.Subject), Stop: c.Stop, Answers: []string{text}}), nil
		}
		st, err := s.FindStory(c.Story)
		if err != nil {
			return events.Event{}, err
		}
		answer := events.Answer{Stop: c.Stop, Text: text}
		if stop := st.answerableStop(c.Stop); stop != nil {
			answer.Question = stop.Message
		} else if st.hasOpenTask() {
			answer.Question = st.taskWait().Message
		}
		return events.About(st.ID, answer), nil
	default:
		if !slices.ContainsFunc(s.stops(), func(a Attention) bool { return slices.Contains(s.Choices(a), c) }) {
			return events.Event{}, errors.WithHint(refusef("%s%s is no longer stopped for that reason", c.Story, c.Stage),
				"see what waits with `landfall status`")
		}
		return events.About(c.Story, events.Resumed{Stage: c.Stage}), nil
	}
}

// wellFormed reports whether the choice is of a kind that is ever offered.
func (c Choice) wellFormed() bool {
	atGate := c.Verb == VerbApprove || c.Verb == VerbReject
	switch {
	case c.Story != "":
		return c.Subject == "" && c.Stage == "" && (c.Verb == VerbAnswer || c.Verb == VerbResume ||
			atGate && (c.Gate == events.MergeApproval || c.Gate == events.UnverifiableApproval))
	case c.Subject != "":
		return c.Verb == VerbAnswer || atGate && (c.Gate == events.PRDApproval || c.Gate == events.DesignApproval)
	case c.Stage != "":
		return c.Verb == VerbResume
	default:
		return c.Gate == events.ReleaseApproval && (c.Verb == VerbApprove || c.Verb == VerbCancel)
	}
}

// AttentionOf returns what one story needs of a person.
func (s *State) AttentionOf(st *Story, now time.Time) []Attention {
	stops := slices.DeleteFunc(s.stops(), func(a Attention) bool { return a.Story != st.ID })
	return append(stops, storyAttention(st, s.StoryView(st, now))...)
}

package projections

import (
	"cmp"
	"fmt"
	"time"

	"landfall/events"
)

// maxHeads bounds Release.Heads. They are used only to word the error for a stale approval.
const maxHeads = 256

// Release is the subsystem for approving a release and promoting it to the release branch.
type Release struct {
	// Heads are the last tips of the base, oldest first.
	Heads []BaseHead
	// Approval is set from a person's approval until it is used, voided or withdrawn.
	Approval *ReleaseApproval
	// Voided is set if the last approval became void. VoidRecorded is set once an event has recorded that.
	Voided       *events.ReleaseVoided
	VoidRecorded bool
	// Last is the running promotion, or else the last one. Released is the last commit that was promoted
	// successfully.
	Last     *Promotion
	Released events.SHA
	// Stop is set from a failed or interrupted promotion, or a failed tag, until a person tries again or cancels.
	Stop *Stop
	// Gap is set from a loss of events until the next promotion.
	Gap *ReleaseGap
}

// A ReleaseGap records that promotions may be among the events that the log has lost.
type ReleaseGap struct {
	// Head is where the base was before the lost events, so a lost promotion was of that commit or a later one.
	Head events.SHA
}

// A BaseHead is a commit that the base was at, and the stories that landed with it.
type BaseHead struct {
	Commit events.SHA
	Landed []events.StoryID
}

// A ReleaseApproval is a person's consent to promote one commit to one branch, once.
type ReleaseApproval struct {
	Commit events.SHA   `json:"commit"`
	Branch string       `json:"branch"`
	Tag    string       `json:"tag,omitempty"`
	By     events.Actor `json:"by"`
	At     time.Time    `json:"at"`
}

// A Promotion is one try at releasing a commit.
type Promotion struct {
	events.PromotionIntent
	ApprovedBy events.Actor `json:"approved_by"`
	Began      time.Time    `json:"began"`
	// Ended is zero while it runs.
	Ended    time.Time `json:"ended,omitzero"`
	Promoted bool      `json:"promoted"`
	// Step is the last one that was begun.
	Step    events.Step         `json:"step"`
	Results []events.StepResult `json:"results,omitempty"`
	// TagState is empty unless it has succeeded and has a tag. Notes are the release notes, which the tag holds.
	TagState TagState `json:"tag_state,omitempty"`
	Notes    string   `json:"-"`
}

func (r *Release) promoting() bool { return r.Last != nil && r.Last.Ended.IsZero() }

// headIsRed reports whether the head itself failed the gate. Base.Red is not enough: it stays set while a newer head
// has yet to be checked.
func (s *State) headIsRed() bool {
	tally := s.Tally(s.Base.Tree)
	return s.Base.Red != nil && tally.Failed && !tally.Green()
}

func (r *Release) apply(s *State, e events.Event, ended *RunningJob) {
	r.followBase(s, e)
	switch d := e.Data.(type) {
	case events.Approval:
		if d.Gate == events.ReleaseApproval {
			r.Approval = &ReleaseApproval{Commit: events.SHA(d.Target), Branch: s.Policy.Release.Branch, Tag: d.Tag, By: e.Actor, At: e.Time}
			r.Voided, r.Stop = nil, nil
		}
	case events.ReleaseCancelled:
		r.Approval, r.Stop = nil, nil
	case events.ReleaseVoided:
		r.VoidRecorded = true
	case events.Gap:
		r.Gap = cmp.Or(r.Gap, &ReleaseGap{Head: s.Base.Commit})
	case events.PromotionIntent:
		r.begin(e, d)
	case events.StepIntent:
		if r.promoting() {
			r.Last.Step = d.Step
		}
	case events.StepResult:
		if r.promoting() {
			r.Last.Results = append(r.Last.Results, d)
		}
	}
	if ended != nil && ended.Kind == events.JobPromote && r.promoting() {
		r.end(e)
	}
	r.applyToTag(e)
	r.voidStaleApproval(s, e)
}

func (r *Release) followBase(s *State, e events.Event) {
	if s.Base.Commit == "" {
		return
	}
	if n := len(r.Heads); n == 0 || r.Heads[n-1].Commit != s.Base.Commit {
		r.Heads = append(r.Heads[max(0, n+1-maxHeads):], BaseHead{Commit: s.Base.Commit})
	}
	if _, landed := e.Data.(events.Applied); landed {
		head := &r.Heads[len(r.Heads)-1]
		head.Landed = append(head.Landed, e.Story)
	}
}

// begin starts a promotion. It uses up the approval, so that another promotion needs a new approval however this one
// ends.
func (r *Release) begin(e events.Event, d events.PromotionIntent) {
	r.Last = &Promotion{PromotionIntent: d, Began: e.Time, Step: events.StepMove}
	if r.Approval != nil {
		r.Last.ApprovedBy = r.Approval.By
	}
	r.Approval, r.Gap = nil, nil
}

func (r *Release) end(e events.Event) {
	p := r.Last
	p.Ended = e.Time
	cause := "its run ended"
	switch d := e.Data.(type) {
	case events.Promoted:
		p.Promoted, p.Notes, r.Released = true, d.Notes, p.Commit
		if p.Tag != "" {
			p.TagState = TagDue
		}
		return
	case events.PromotionFailed:
		r.Stop = newStop(e, events.ReasonPromotionFailed, "the promotion of "+p.Commit.Short()+" failed: "+d.Message)
		return
	case events.Interrupted:
		cause = d.Reason
	case events.Failure:
		cause = d.Message
	}
	r.Stop = newStop(e, events.ReasonPromotionInterrupted, fmt.Sprintf(
		"the promotion of %s was interrupted in its %s step (%s); find out what is deployed before you approve again", p.Commit.Short(), p.Step, cause))
}

// voidStaleApproval enforces P8 by voiding an approval that no longer applies. It stays void even if the base returns
// to its commit.
func (r *Release) voidStaleApproval(s *State, e events.Event) {
	var reason string
	_, gap := e.Data.(events.Gap)
	switch {
	case r.Approval == nil:
		return
	case gap:
		reason = "events were lost, and they may have spent or withdrawn it"
	case r.Approval.Commit != s.Base.Commit:
		reason = s.Policy.Base + " has moved on to " + s.Base.Commit.Short()
	case r.Approval.Branch != s.Policy.Release.Branch:
		reason = "it was for " + r.Approval.Branch + ", and release.branch is now " + s.Policy.Release.Branch
	case s.headIsRed():
		reason = "it failed the gate"
	default:
		return
	}
	r.Voided, r.VoidRecorded, r.Approval = &events.ReleaseVoided{Commit: r.Approval.Commit, Reason: reason}, false, nil
}

// promotionWait holds a promotion until the head is known, is green, and contains no landing whose revert is pending.
func (s *State) promotionWait() *Wait {
	switch {
	case s.Train.swapping():
		return waitf(WaitTrain, s.Base.Since, "train %s is landing", s.Train.ID)
	case s.Base.NeedsRescan || s.Base.Red != nil || !s.Tally(s.Base.Tree).Green():
		return s.baseUnknownWait()
	default:
		return s.revertWait()
	}
}

func (r *Release) neededJobs(s *State, now time.Time) []neededJob {
	switch {
	case r.promoting():
		return []neededJob{{Job: s.fleetJob(events.JobPromote)}}
	case r.tagIs(TagDue):
		return []neededJob{s.scheduler(now).serialJob(events.JobTag, nil)}
	case r.Approval != nil:
		return []neededJob{s.scheduler(now).serialJob(events.JobPromote, s.promotionWait())}
	default:
		return nil
	}
}

func (r *Release) dueEvents(*State) []events.Event {
	if r.Voided == nil || r.VoidRecorded {
		return nil
	}
	return []events.Event{events.New(*r.Voided)}
}

// attention lists only a failed promotion or tag. Unreleased commits are not listed, because nothing is blocked by them.
func (r *Release) attention(*State) []Attention {
	if r.Stop == nil {
		return nil
	}
	return []Attention{{Subject: string(events.ReleaseApproval), Wait: *r.Stop.wait("landfall release status"), stop: r.Stop}}
}

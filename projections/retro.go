package projections

import (
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// MaxProfile bounds an agent's profile, in bytes.
const MaxProfile = 64 << 10

// Retro is the track from what went wrong to a published profile.
type Retro struct {
	// Troubles are the last things that went wrong, but for those that a published proposal has answered.
	Troubles []Trouble
	// Evidence is set from a request until its proposals are in. Since is the time of that request.
	Evidence []events.Seq
	Since    time.Time
	// Cancelled is the last cancellation. A turn that began before it counts for nothing.
	Cancelled events.Seq
	// Fault is why the last answer could not be used.
	Fault string
	// Proposals holds every proposal so far, oldest first.
	Proposals []*ProposalView
}

// ProposalState says what has become of a proposal.
type ProposalState string

// The states of a proposal.
const (
	ProposalWaiting ProposalState = "waiting"
	// ProposalApproved lasts from the approval until the commit is known to be on the base.
	ProposalApproved   ProposalState = "approved"
	ProposalPublished  ProposalState = "published"
	ProposalRejected   ProposalState = "rejected"
	ProposalSuperseded ProposalState = "superseded"
)

// A ProposalView is one proposal, without its text: In finds that.
type ProposalView struct {
	Role   events.Role   `json:"role"`
	Digest events.Digest `json:"digest"`
	State  ProposalState `json:"state"`
	Since  time.Time     `json:"since"`
	// Replaces is the version of the profile that it changes.
	Replaces string       `json:"replaces"`
	Summary  string       `json:"summary"`
	Cites    []events.Seq `json:"cites"`
	// Event holds the text, and Approval is the decision to publish it.
	Event    events.Seq `json:"event"`
	Approval events.Seq `json:"approval,omitempty"`
	// Requested is set once its wait has been announced.
	Requested bool `json:"-"`
}

// In returns the whole proposal, given the event that v.Event names.
func (v ProposalView) In(e events.Event) events.Proposal {
	proposed, _ := e.Data.(events.RetroProposed)
	for _, proposal := range proposed.Proposals {
		if proposal.Role == v.Role {
			return proposal
		}
	}
	return events.Proposal{}
}

// Command returns what publishes the proposal.
func (v ProposalView) Command() string {
	return fmt.Sprintf("landfall agent publish %s --digest %s", v.Role, v.Digest.Short())
}

func (v ProposalView) open() bool { return v.State == ProposalWaiting || v.State == ProposalApproved }

// Proposals returns every proposal, oldest first.
func (s *State) Proposals() (all []ProposalView) {
	for _, v := range s.Retro.Proposals {
		all = append(all, *v)
	}
	return all
}

// OpenProposal returns the proposal for a role that is to be dealt with next, or an error for the person who asked.
func (s *State) OpenProposal(role events.Role) (ProposalView, error) {
	if v := s.Retro.open(role); v != nil {
		return *v, nil
	}
	last := ""
	for _, v := range s.Retro.Proposals {
		if v.Role == role {
			last = fmt.Sprintf(": the last one, %s, is %s", v.Digest.Short(), v.State)
		}
	}
	return ProposalView{}, errors.WithHint(refusef("no proposal for the %s is waiting%s", role, last), "ask for one with `landfall retro`")
}

func (t *Retro) open(role events.Role) *ProposalView {
	for _, v := range t.Proposals {
		if v.Role == role && v.open() {
			return v
		}
	}
	return nil
}

// ImprovableRoles lists the roles for which a retro may propose a profile.
func ImprovableRoles() []events.Role { return []events.Role{events.RoleWorker, events.RoleJudge} }

// CheckProposals says why a retro's answer cannot go before a person, if it cannot. Evidence is what it was shown.
func CheckProposals(proposals []events.Proposal, evidence []events.Seq) error {
	for i, p := range proposals {
		if !slices.Contains(ImprovableRoles(), p.Role) || slices.ContainsFunc(proposals[:i], func(q events.Proposal) bool { return q.Role == p.Role }) {
			return refusef("there may be one proposal each for %s, and no other", ListOf(ImprovableRoles()))
		}
		if err := errors.CombineErrors(checkText("the profile", p.Profile, MaxProfile), checkWords("the reason", p.Reason)); err != nil {
			return err
		}
		if len(p.Cites) == 0 {
			return refusef("the proposal for the %s cites no event", p.Role)
		}
		for _, seq := range p.Cites {
			if !slices.Contains(evidence, seq) {
				return refusef("the proposal for the %s cites event %d, which is not among the evidence", p.Role, seq)
			}
		}
	}
	return nil
}

// proposalNamedBy returns the proposal that an event is about, and the state that it must be in.
func proposalNamedBy(e events.Event) (role events.Role, target events.Target, needs ProposalState) {
	atGate := func(gate events.GateName, subject string, target events.Target) (events.Role, events.Target, ProposalState) {
		if gate != events.GatePublish || e.Story != "" {
			return "", "", ""
		}
		return events.Role(subject), target, ProposalWaiting
	}
	switch d := e.Data.(type) {
	case events.ApprovalRequested:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.Approval:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.Rejection:
		return atGate(d.Gate, d.Subject, d.Target)
	case events.AgentPublished:
		return d.Role, events.Target(d.Proposal), ProposalApproved
	case events.ProposalLapsed:
		return d.Role, events.Target(d.Proposal), ProposalApproved
	default:
		return "", "", ""
	}
}

func (t *Retro) check(s *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.RetroRequested:
		if len(t.Evidence) > 0 {
			return errors.WithHint(refusef("a retro is already under way"), "wait for it with `landfall retro`, or give it up with `landfall retro cancel`")
		}
		known := func(seq events.Seq) bool {
			return slices.ContainsFunc(t.Troubles, func(trouble Trouble) bool { return trouble.Event == seq })
		}
		if len(d.Evidence) == 0 || slices.ContainsFunc(d.Evidence, func(seq events.Seq) bool { return !known(seq) }) {
			return refusef("a retro needs events that tell of something gone wrong")
		}
	case events.RetroCancelled:
		if len(t.Evidence) == 0 {
			return errors.WithHint(refusef("no retro is under way"), "turn a proposal down with `landfall agent reject`")
		}
	case events.RetroProposed:
		if e.Job != s.fleetJob(events.JobRetro).ID {
			return refusef("no retro was asked of job %s", e.Job)
		}
		if e.Run > t.Cancelled {
			return CheckProposals(d.Proposals, t.Evidence)
		}
	}
	return t.checkDecision(s, e)
}

// checkDecision keeps P8: a decision counts only for the very proposal that waits.
func (*Retro) checkDecision(s *State, e events.Event) error {
	role, target, needs := proposalNamedBy(e)
	if needs == "" {
		return nil
	}
	v, err := s.OpenProposal(role)
	if err != nil {
		return err
	}
	if err := v.CheckTarget(target); err != nil {
		return err
	}
	if _, asks := e.Data.(events.ApprovalRequested); v.State != needs || asks && v.Requested {
		return errors.WithHintf(refusef("proposal %s for the %s is %s", v.Digest.Short(), role, v.State), "`%s` sees it through", v.Command())
	}
	if d, rejects := e.Data.(events.Rejection); rejects {
		return checkWords("the reason", d.Reason)
	}
	return nil
}

// CheckTarget refuses a target that is not this proposal.
func (v ProposalView) CheckTarget(target events.Target) error {
	if target == events.Target(v.Digest) {
		return nil
	}
	if err := checkLength(target, "a proposal"); err != nil {
		return err
	}
	return errors.WithHintf(refusef("%s is not the proposal for the %s: %s is", events.Digest(target).Short(), v.Role, v.Digest.Short()),
		"read it with `landfall agent show %s`", v.Role)
}

func (t *Retro) apply(_ *State, e events.Event, ended *Run) {
	t.note(e)
	switch d := e.Data.(type) {
	case events.RetroRequested:
		t.Evidence, t.Since, t.Fault = d.Evidence, e.Time, ""
	case events.Failure:
		if ended != nil && ended.Kind == events.JobRetro && d.Kind == events.FaultNoVerdict {
			t.Fault = FirstLine(d.Message)
		}
	case events.RetroCancelled:
		t.Evidence, t.Cancelled = nil, e.Seq
	case events.RetroProposed:
		if e.Run < t.Cancelled {
			return
		}
		t.Evidence = nil
		for _, p := range d.Proposals {
			t.propose(e, p)
		}
	default:
		if role, _, needs := proposalNamedBy(e); needs != "" && t.open(role) != nil {
			t.decide(e, t.open(role))
		}
	}
}

func (t *Retro) propose(e events.Event, p events.Proposal) {
	for _, old := range t.Proposals {
		if old.Role == p.Role && old.State == ProposalWaiting {
			old.State, old.Since = ProposalSuperseded, e.Time
		}
	}
	t.Proposals = append(t.Proposals, &ProposalView{
		Role: p.Role, Digest: p.Digest(), State: ProposalWaiting, Since: e.Time,
		Replaces: p.Replaces, Summary: FirstLine(p.Reason), Cites: p.Cites, Event: e.Seq,
	})
}

func (t *Retro) decide(e events.Event, v *ProposalView) {
	switch e.Data.(type) {
	case events.ApprovalRequested:
		v.Requested = true
		return
	case events.Approval:
		v.State, v.Approval = ProposalApproved, e.Seq
	case events.Rejection:
		v.State = ProposalRejected
	case events.ProposalLapsed:
		v.State = ProposalSuperseded
	case events.AgentPublished:
		v.State = ProposalPublished
		t.Troubles = slices.DeleteFunc(t.Troubles, func(trouble Trouble) bool { return slices.Contains(v.Cites, trouble.Event) })
	}
	v.Since = e.Time
}

func (t *Retro) offers(s *State, now time.Time) []offer {
	if len(t.Evidence) == 0 {
		return nil
	}
	job := s.fleetJob(events.JobRetro)
	return []offer{{job, s.planStageWait(job, s.Policy.Planner.Agent, now)}}
}

// RetroProgress says how the retro that was asked for stands. It is nil if none is under way.
func (s *State) RetroProgress(now time.Time) *Wait {
	for _, o := range s.Retro.offers(s, now) {
		return s.jobProgress(o.Job, o.wait, s.Retro.Since, "the retro is reading the log")
	}
	return nil
}

// next returns, for each role that has one, the proposal that is to be dealt with next.
func (t *Retro) next() (all []*ProposalView) {
	for _, role := range ImprovableRoles() {
		if v := t.open(role); v != nil {
			all = append(all, v)
		}
	}
	return all
}

func (v ProposalView) wait() *Wait {
	message := fmt.Sprintf("the retro proposes a new profile; read it with `landfall agent show %s`\n%s", v.Role, v.Summary)
	if v.State == ProposalApproved {
		message = "its new profile is approved, but not yet known to be committed; this finishes the work"
	}
	return waitf(WaitApproval, v.Since, "%s", message).do(v.Command())
}

func (t *Retro) records(*State) (due []events.Event) {
	for _, v := range t.next() {
		if v.State == ProposalWaiting && !v.Requested {
			due = append(due, events.New(events.ApprovalRequested{
				Gate: events.GatePublish, Subject: string(v.Role), Target: events.Target(v.Digest), Message: v.wait().Message, Command: v.Command(),
			}))
		}
	}
	return due
}

func (t *Retro) attention(*State) (all []Attention) {
	for _, v := range t.next() {
		all = append(all, Attention{Subject: string(v.Role), Wait: *v.wait()})
	}
	return all
}

func (*Retro) describe(e events.Event) string {
	switch d := e.Data.(type) {
	case events.RetroRequested:
		return fmt.Sprintf("retro on %s requested by %s", Count(len(d.Evidence), "event"), e.Actor)
	case events.RetroCancelled:
		return "retro cancelled by " + string(e.Actor)
	case events.RetroProposed:
		return "the retro made " + Count(len(d.Proposals), "proposal")
	case events.AgentPublished:
		return fmt.Sprintf("profile %s of the %s published as %s", d.Version, d.Role, d.Commit.Short())
	case events.ProposalLapsed:
		return fmt.Sprintf("proposal %s lapsed, because the profile of the %s has changed", d.Proposal.Short(), d.Role)
	default:
		return ""
	}
}

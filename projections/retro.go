package projections

import (
	"fmt"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// MaxProfile bounds an agent's profile, in bytes.
const MaxProfile = 64 << 10

// Retro is the subsystem that turns repeated failures of agents into proposed profiles, and tracks their approval.
type Retro struct {
	// Troubles are the most recent failures, without those that a published proposal cites.
	Troubles []Trouble
	// Evidence lists the events that a requested retro is to read, until its proposals are recorded. Since is the
	// time of the request.
	Evidence []events.Seq
	Since    time.Time
	// Cancelled is the last cancellation. The outcome of a turn that began before it is ignored.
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

// A ProposalView is one proposal, without its text. ProposalIn returns that.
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
	// ApprovalRequested is set once the log has asked for its approval.
	ApprovalRequested bool `json:"-"`
	// Lapsed is set if it was superseded by a change to the profile, and not by another proposal.
	Lapsed bool `json:"lapsed,omitempty"`
}

// ProposalIn returns the whole proposal, given the event that v.Event names.
func (v ProposalView) ProposalIn(e events.Event) events.Proposal {
	proposed, _ := e.Data.(events.RetroProposed)
	for _, proposal := range proposed.Proposals {
		if proposal.Role == v.Role {
			return proposal
		}
	}
	return events.Proposal{}
}

// Command returns the command that publishes the proposal.
func (v ProposalView) Command() string {
	return fmt.Sprintf("landfall agent publish %s --digest %s", v.Role, v.Digest.Short())
}

func (v ProposalView) open() bool { return v.State == ProposalWaiting || v.State == ProposalApproved }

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

func (t *Retro) neededJobs(s *State, now time.Time) []neededJob {
	if len(t.Evidence) == 0 {
		return nil
	}
	job := s.fleetJob(events.JobRetro)
	return []neededJob{{job, s.scheduler(now).planStageWait(job, s.Policy.Planner.Agent)}}
}

// RetroProgress says whether the requested retro is running, waiting or queued. It returns nil if there is none.
func (s *State) RetroProgress(now time.Time) *Wait {
	for _, needed := range s.Retro.neededJobs(s, now) {
		return s.jobProgress(needed.Job, needed.wait, s.Retro.Since, "the retro is reading the log")
	}
	return nil
}

// next returns the oldest open proposal of each role that has one.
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
		message = "its new profile is approved, but may not be committed yet; the command finishes publishing it"
	}
	return waitf(WaitApproval, v.Since, "%s", message).withCommand(v.Command())
}

func (t *Retro) dueEvents(*State) (due []events.Event) {
	for _, v := range t.next() {
		if v.State == ProposalWaiting && !v.ApprovalRequested {
			due = append(due, events.New(events.ApprovalRequested{
				Gate: events.PublishApproval, Subject: string(v.Role), Target: events.Target(v.Digest), Message: v.wait().Message, Command: v.Command(),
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

// OpenProposals returns a copy of the oldest open proposal of each role that has one.
func (t *Retro) OpenProposals() (all []ProposalView) {
	for _, v := range t.next() {
		all = append(all, *v)
	}
	return all
}

// OpenProposal returns a role's oldest open proposal, or an error that tells the user what became of the last one.
func (t *Retro) OpenProposal(role events.Role) (ProposalView, error) {
	if v := t.open(role); v != nil {
		return *v, nil
	}
	last := ""
	for _, v := range t.Proposals {
		if v.Role == role && v.Lapsed {
			last = fmt.Sprintf(": the last one, %s, changes version %s of the profile, which has changed since", v.Digest.Short(), v.Replaces)
		} else if v.Role == role {
			last = fmt.Sprintf(": the last one, %s, is %s", v.Digest.Short(), v.State)
		}
	}
	return ProposalView{}, errors.WithHint(refusef("no proposal for the %s is waiting%s", role, last), "ask for one with `landfall retro`")
}

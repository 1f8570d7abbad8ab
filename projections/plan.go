package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// Planning is the subsystem that takes each plan from its objective, through a PRD and a design, to its stories.
type Planning struct {
	// Plans holds every plan so far, oldest first.
	Plans []*PlanState
}

// PlanPhase is a plan's progress on its current document.
type PlanPhase string

// The phases of a plan.
const (
	PlanWriting PlanPhase = "writing"
	PlanVoting  PlanPhase = "voting"
	// PlanAwaitingAnswer means that the planner has questions, or that the voters found no consensus.
	PlanAwaitingAnswer   PlanPhase = "awaiting-answer"
	PlanAwaitingApproval PlanPhase = "awaiting-approval"
	// PlanCreating lasts from the decision to write the stories until they are known to be written.
	PlanCreating  PlanPhase = "creating"
	PlanCreated   PlanPhase = "created"
	PlanCancelled PlanPhase = "cancelled"
)

// A PlanState is the state of one plan. The texts of its documents are only in its events.
type PlanState struct {
	ID    events.PlanID
	Title string
	// At is the current document. The documents before it are approved.
	At    events.Document
	Phase PlanPhase
	// Step is the last event that changed what is to be done, and Since its time.
	Step  events.Seq
	Since time.Time
	// Events lists the plan's events, oldest first.
	Events []events.Seq
	Tokens int64

	PRD, Design, Breakdown DocumentVersion
	// Round counts the planner's answers for the current document.
	Round int
	// LostVotes counts the votes that the design has lost since a person last answered, rejected or edited it.
	LostVotes int
	// Ballots belong to the present version of the design.
	Ballots []Ballot

	Stop      *Stop
	Questions []string
	// ApprovalRequested is set once the log has asked for the current document to be approved.
	ApprovalRequested bool
	// Fault is why the planner's last answer could not be used.
	Fault string

	// Size is the number of stories in the breakdown, Intent the event that decided to write them, and Stories their
	// ids.
	Size    int
	Intent  events.Seq
	Stories []events.StoryID
	// SpansGap is set if events were lost while the plan was unfinished. They may have created its stories.
	SpansGap bool
}

// A DocumentVersion identifies one version of a plan's document. It is zero if the document has not been written.
type DocumentVersion struct {
	Digest events.Digest `json:"digest"`
	// Event holds the text.
	Event      events.Seq   `json:"event"`
	Author     events.Actor `json:"author"`
	ApprovedBy events.Actor `json:"approved_by,omitempty"`
}

// A Ballot is one voter's part in a vote. Its Vote is empty until it is cast.
type Ballot struct {
	Vote      events.Stance `json:"vote,omitempty"`
	Objection string        `json:"objection,omitempty"`
	Bridge    events.Bridge `json:"bridge,omitempty"`
	// Step is the last event that changed this ballot. Each ballot has its own, so that one voter's outcome does not
	// change the job ids of the others.
	Step events.Seq `json:"-"`
}

func (t *Planning) find(id events.PlanID) *PlanState {
	for _, p := range t.Plans {
		if strings.EqualFold(string(p.ID), string(id)) {
			return p
		}
	}
	return nil
}

// NextID returns the id of the next plan to start.
func (t *Planning) NextID() events.PlanID {
	return events.PlanID(fmt.Sprintf("P-%d", len(t.Plans)+1))
}

func (p *PlanState) version(document events.Document) *DocumentVersion {
	switch document {
	case events.DocumentPRD:
		return &p.PRD
	case events.DocumentDesign:
		return &p.Design
	default:
		return &p.Breakdown
	}
}

// open reports whether the plan can still be changed.
func (p *PlanState) open() bool {
	return p.Phase != PlanCreating && !p.finished()
}

func (p *PlanState) finished() bool { return p.Phase == PlanCreated || p.Phase == PlanCancelled }

// objections returns the objections of the voters who are against the current design.
func (p *PlanState) objections() (all []string) {
	for _, b := range p.Ballots {
		if b.Vote == events.Against {
			all = append(all, b.Objection)
		}
	}
	return all
}

func (p *PlanState) voteSummary() string {
	return fmt.Sprintf("%d of %d voters are for it", len(p.Ballots)-len(p.objections()), len(p.Ballots))
}

// A planJob is a job of a plan. Its voter counts from 1, and is zero for the planner.
type planJob struct {
	Job
	voter int
}

func (p *PlanState) jobs() (jobs []planJob) {
	add := func(kind events.JobKind, voter int, step events.Seq) {
		id := events.JobID(fmt.Sprintf("%s-%s-%d-%d", kind, p.ID, voter, step))
		jobs = append(jobs, planJob{Job{ID: id, Kind: kind, Lane: LaneOf(kind)}, voter})
	}
	if p.Phase == PlanWriting {
		add(events.JobPlan, 0, p.Step)
	}
	for i, b := range p.Ballots {
		if p.Phase == PlanVoting && b.Vote == "" {
			add(events.JobVote, i+1, b.Step)
		}
	}
	return jobs
}

// planOfJob returns the plan that still waits for a job, or nil.
func (t *Planning) planOfJob(id events.JobID) (*PlanState, planJob) {
	for _, p := range t.Plans {
		for _, job := range p.jobs() {
			if job.ID == id {
				return p, job
			}
		}
	}
	return nil, planJob{}
}

func (s *State) agentFor(job planJob) events.Agent {
	if voters := s.Policy.Planner.Voters; 0 < job.voter && job.voter <= len(voters) {
		return voters[job.voter-1]
	}
	return s.Policy.Planner.Agent
}

// planStageWait says why an agent's turn in the plan stage may not start.
func (sc scheduler) planStageWait(job Job, agent events.Agent) *Wait {
	return cmp.Or(sc.state.stageWait(events.StagePlan), sc.state.stageWait(events.Stage(job.Lane)),
		sc.spendWait(agent.Bridge), sc.state.jobKind(job.Kind).Retry.wait(sc.now))
}

func (t *Planning) neededJobs(s *State, now time.Time) (jobs []neededJob) {
	for _, p := range t.Plans {
		for _, job := range p.jobs() {
			jobs = append(jobs, neededJob{job.Job, s.scheduler(now).planStageWait(job.Job, s.agentFor(job))})
		}
	}
	return jobs
}

func (t *Planning) dueEvents(s *State) (due []events.Event) {
	for _, p := range t.Plans {
		if p.Phase == PlanAwaitingApproval && !p.ApprovalRequested {
			wait := p.personWait(s)
			due = append(due, events.New(events.ApprovalRequested{
				Gate: p.At.Gate(), Subject: string(p.ID), Target: events.Target(p.version(p.At).Digest),
				Message: wait.Message, Command: wait.Command,
			}))
		}
	}
	return due
}

func (t *Planning) attention(s *State) (all []Attention) {
	for _, p := range t.Plans {
		if wait := p.personWait(s); wait != nil {
			all = append(all, Attention{Subject: string(p.ID), Wait: *wait, stop: p.Stop})
		}
	}
	return all
}

// personWait returns what the plan needs of a person, or nil.
func (p *PlanState) personWait(s *State) *Wait {
	switch p.Phase {
	case PlanAwaitingAnswer:
		return p.Stop.wait(fmt.Sprintf(`landfall plan answer %s --asked %d "…"`, p.ID, p.Stop.Seq))
	case PlanAwaitingApproval:
		return waitf(WaitApproval, p.Since, "%s", p.approvalMessage()).withCommand(p.approvalCommand())
	case PlanCreating:
		return waitf(WaitBoardUpdate, p.Since, "some of its stories may not be written yet; creating them again writes only those that are missing").withCommand(p.approvalCommand())
	case PlanCreated:
		if !p.storiesUntouched(s) {
			return nil
		}
		command := "landfall story ready"
		for _, id := range p.Stories {
			command += " " + wording.ShellQuote(id)
		}
		return waitf(WaitNotReady, p.Since,
			"its stories are drafts, and none runs until it is ready; to leave them for later, run `landfall plan cancel %s`", p.ID).withCommand(command)
	default:
		return nil
	}
}

// storiesUntouched reports whether the plan's stories have been created, and all are still drafts that were never
// attempted or cancelled.
func (p *PlanState) storiesUntouched(s *State) bool {
	return p.Phase == PlanCreated && !slices.ContainsFunc(p.Stories, func(id events.StoryID) bool {
		st := s.Story(id)
		return st == nil || st.Card().Status != events.StatusDraft || st.Attempts > 0 || st.Cancelled
	})
}

func (p *PlanState) approvalMessage() string {
	switch p.At {
	case events.DocumentPRD:
		return fmt.Sprintf("the PRD is written; read it with `landfall plan show %s`", p.ID)
	case events.DocumentDesign:
		return fmt.Sprintf("the design is written and %s; read it with `landfall plan show %s`", p.voteSummary(), p.ID)
	default:
		return fmt.Sprintf("the design makes %s; preview them with `landfall plan decompose %s`", wording.Count(p.Size, "story"), p.ID)
	}
}

func (p *PlanState) approvalCommand() string {
	verb := map[events.Document]string{
		events.DocumentPRD: "approve", events.DocumentDesign: "approve-design", events.DocumentStories: "decompose --create",
	}[p.At]
	return fmt.Sprintf("landfall plan %s %s --digest %s", verb, p.ID, p.version(p.At).Digest.Short())
}

// DocumentName returns what a document is called in a sentence.
func DocumentName(document events.Document) string {
	return map[events.Document]string{
		events.DocumentPRD: "PRD", events.DocumentDesign: "design", events.DocumentStories: "list of stories",
	}[document]
}

package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A PlanView is one plan, without the texts of its documents. explain.DetailOfPlan adds those.
type PlanView struct {
	ID    events.PlanID `json:"id"`
	Title string        `json:"title"`
	// At is the current document.
	At    events.Document `json:"at"`
	Phase PlanPhase       `json:"phase"`
	// Reason is nil only for a plan that has nothing more to do.
	Reason *Wait `json:"reason"`
	Tokens int64 `json:"tokens"`

	PRD       DocumentVersion `json:"prd,omitzero"`
	Design    DocumentVersion `json:"design,omitzero"`
	Breakdown DocumentVersion `json:"breakdown,omitzero"`
	Ballots   []Ballot        `json:"votes,omitempty"`
	// Objections are those of the voters who are against the current design.
	Objections []string `json:"objections,omitempty"`
	// Asked is the event that raised the stop which waits for an answer. Questions is set if the planner raised it.
	Asked     events.Seq `json:"asked,omitempty"`
	Questions []string   `json:"questions,omitempty"`
	// Intent is the decision to create the stories, and Stories are their ids.
	Intent  events.Seq       `json:"intent,omitempty"`
	Stories []events.StoryID `json:"stories,omitempty"`
	Events  []events.Seq     `json:"events"`
}

// Plans returns every plan, oldest first.
func (s *State) Plans(now time.Time) []PlanView {
	views := make([]PlanView, 0, len(s.Planning.Plans))
	for _, p := range s.Planning.Plans {
		views = append(views, p.view(s, now))
	}
	return views
}

// PlansAcrossGap returns the unfinished plans whose stories may have been created by events that were lost.
func (s *State) PlansAcrossGap() (views []PlanView) {
	for _, p := range s.Planning.Plans {
		if p.SpansGap && !p.finished() {
			views = append(views, p.view(s, s.Time))
		}
	}
	return views
}

// OriginNote returns the start of the line that ends the notes of each of the plan's stories.
func (v PlanView) OriginNote() string { return fmt.Sprintf("From plan %s, design ", v.ID) }

// FindPlan returns the plan with that id or, given none, the only one that is not finished.
func (s *State) FindPlan(id events.PlanID, now time.Time) (PlanView, error) {
	if id != "" {
		if p := s.Planning.find(id); p != nil {
			return p.view(s, now), nil
		}
		return PlanView{}, unknownPlan(id)
	}
	open := slices.DeleteFunc(s.Plans(now), func(v PlanView) bool { return v.Phase == PlanCreated || v.Phase == PlanCancelled })
	if len(open) != 1 {
		return PlanView{}, errors.WithHint(refusef("name the plan: %d are open", len(open)), "list the plans with `landfall plan show`")
	}
	return open[0], nil
}

func (p *PlanState) view(s *State, now time.Time) PlanView {
	v := PlanView{
		ID: p.ID, Title: p.Title, At: p.At, Phase: p.Phase, Reason: p.wait(s, now), Tokens: p.Tokens,
		PRD: p.PRD, Design: p.Design, Breakdown: p.Breakdown, Ballots: slices.Clone(p.Ballots), Objections: p.objections(),
		Questions: p.Questions, Intent: p.Intent, Stories: p.Stories, Events: slices.Clone(p.Events),
	}
	if p.Stop != nil {
		v.Asked = p.Stop.Seq
	}
	return v
}

// wait says what the plan is doing, or waiting for. It is moving if any of its jobs is.
func (p *PlanState) wait(s *State, now time.Time) *Wait {
	doing := "the planner is writing the " + DocumentName(p.At)
	if p.Phase == PlanVoting {
		doing = "the voters are reading the design"
	}
	wait := p.personWait(s)
	for _, job := range p.jobs() {
		wait = s.jobProgress(job.Job, s.scheduler(now).planStageWait(job.Job, s.agentFor(job)), p.Since, doing)
		if wait.Moving() {
			break
		}
	}
	return wait
}

// jobProgress says whether a job of the plan stage is running, waiting or queued. held is why it may not start, or
// nil.
func (s *State) jobProgress(job Job, held *Wait, since time.Time, doing string) *Wait {
	if running := s.Running[job.ID]; running != nil {
		return waitf(WaitRunning, running.Since, "%s", doing)
	}
	return cmp.Or(s.deadJobWait(func(running *RunningJob) bool { return running.ID == job.ID }), held,
		waitf(WaitQueued, since, "its next turn waits for drive to start it in the %s lane", job.Lane))
}

// Version returns the present version of one of the plan's documents.
func (v PlanView) Version(document events.Document) DocumentVersion {
	return *(&PlanState{PRD: v.PRD, Design: v.Design, Breakdown: v.Breakdown}).version(document)
}

// Owns reports whether a job is one of the plan's.
func (v PlanView) Owns(job Job) bool {
	return strings.HasPrefix(string(job.ID), fmt.Sprintf("%s-%s-", job.Kind, v.ID))
}

// A PlanAssignment is the input of a planner's or a voter's job.
type PlanAssignment struct {
	PlanView
	Agent events.Agent
	Base  events.SHA
	// Voter counts from 1. Round numbers the planner's answers for the document in hand, from 1.
	Voter, Round int
	// Fault is why the planner's last answer could not be used.
	Fault string
}

// PlanAssignment returns the input of a job, if a plan still waits for it.
func (s *State) PlanAssignment(id events.JobID) (PlanAssignment, bool) {
	p, job := s.Planning.planOfJob(id)
	if p == nil {
		return PlanAssignment{}, false
	}
	task := PlanAssignment{PlanView: p.view(s, s.Time), Agent: s.agentFor(job), Base: s.Base.Commit, Voter: job.voter, Round: p.Round, Fault: p.Fault}
	if job.voter == 0 {
		task.Round++
	}
	return task, true
}

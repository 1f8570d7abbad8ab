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

// A PlanView is one plan, without its documents: File adds those.
type PlanView struct {
	ID    events.PlanID `json:"id"`
	Title string        `json:"title"`
	// At is the document in hand.
	At    events.Document `json:"at"`
	Phase PlanPhase       `json:"phase"`
	// Reason is nil only for a plan that has nothing more to do.
	Reason *Wait `json:"reason"`
	Tokens int64 `json:"tokens"`

	PRD       Version  `json:"prd,omitzero"`
	Design    Version  `json:"design,omitzero"`
	Breakdown Version  `json:"breakdown,omitzero"`
	Ballots   []Ballot `json:"votes,omitempty"`
	// Objections are those that stand against the present design.
	Objections []string `json:"objections,omitempty"`
	// Asked identifies what waits for an answer, and Questions are the planner's, if it was the planner that asked.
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

// GappedPlans returns the unfinished plans whose stories may have been created within a gap.
func (s *State) GappedPlans() (views []PlanView) {
	for _, p := range s.Planning.Plans {
		if p.Gapped && !p.finished() {
			views = append(views, p.view(s, s.Time))
		}
	}
	return views
}

// Origin starts the last line of the notes of each of the plan's stories.
func (v PlanView) Origin() string { return fmt.Sprintf("From plan %s, design ", v.ID) }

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
		if wait = s.jobProgress(job.Job, s.planStageWait(job.Job, s.agentFor(job), now), p.Since, doing); wait.Moving() {
			break
		}
	}
	return wait
}

// jobProgress says how a job of the plan stage stands. Held is why it may not start, if it may not.
func (s *State) jobProgress(job Job, held *Wait, since time.Time, doing string) *Wait {
	if run := s.Runs[job.ID]; run != nil {
		return waitf(WaitRunning, run.Since, "%s", doing)
	}
	return cmp.Or(s.orphanWait(func(run *Run) bool { return run.ID == job.ID }), held,
		waitf(WaitQueued, since, "its next turn waits for drive, in the %s lane", job.Lane))
}

// Moving reports whether a job runs, or will as soon as it has a slot or has backed off.
func (w *Wait) Moving() bool {
	return w != nil && (w.Code == WaitRunning || w.Code == WaitQueued || w.Code == WaitBackoff)
}

// Version returns the present version of one of the plan's documents.
func (v PlanView) Version(document events.Document) Version {
	return *(&PlanState{PRD: v.PRD, Design: v.Design, Breakdown: v.Breakdown}).version(document)
}

// Owns reports whether a job is one of the plan's.
func (v PlanView) Owns(job Job) bool {
	return strings.HasPrefix(string(job.ID), fmt.Sprintf("%s-%s-", job.Kind, v.ID))
}

// A PlanFile is a plan with its documents, and all that people have said about it.
type PlanFile struct {
	PlanView
	Objective  string                `json:"objective"`
	PRDText    string                `json:"prd_text,omitempty"`
	DesignText string                `json:"design_text,omitempty"`
	Planned    []events.PlannedStory `json:"planned,omitempty"`
	Exchanges  []Exchange            `json:"exchanges,omitempty"`
}

// An Exchange is something that a person has said, and what it was in reply to.
type Exchange struct {
	Question string       `json:"question"`
	Answer   string       `json:"answer"`
	By       events.Actor `json:"by"`
}

// File returns the plan with its documents. History holds the events that v.Events lists.
func (v PlanView) File(history []events.Event) PlanFile {
	f := PlanFile{PlanView: v}
	var asked []string
	take := func(e events.Event, d events.Draft) {
		switch e.Seq {
		case v.PRD.Event:
			f.PRDText = d.Text
		case v.Design.Event:
			f.DesignText = d.Text
		}
	}
	for _, e := range history {
		switch d := e.Data.(type) {
		case events.PlanStarted:
			f.Objective = d.Objective
		case events.PlanDrafted:
			take(e, d.Draft)
		case events.PlanEdited:
			take(e, d.Draft)
		case events.PlanDecomposed:
			if e.Seq == v.Breakdown.Event {
				f.Planned = d.Stories
			}
		case events.PlanAsked:
			asked = d.Questions
		case events.Vote:
			asked = []string{"The voters found no consensus on the design. How should it go on?"}
		case events.PlanAnswered:
			if len(d.Answers) != len(asked) {
				asked = slices.Repeat([]string{strings.Join(asked, "\n")}, len(d.Answers))
			}
			for i, answer := range d.Answers {
				f.Exchanges = append(f.Exchanges, Exchange{asked[i], answer, e.Actor})
			}
		case events.Rejection:
			f.Exchanges = append(f.Exchanges, Exchange{fmt.Sprintf("Why was a draft sent back at the %s gate?", d.Gate), d.Reason, e.Actor})
		}
	}
	return f
}

// Text returns the present text of the PRD or the design.
func (f PlanFile) Text(document events.Document) string {
	if document == events.DocumentPRD {
		return f.PRDText
	}
	return f.DesignText
}

// UnnamedObjections returns those that stand against the design, and that none of its stories names.
func (f PlanFile) UnnamedObjections() (unnamed []string) {
	for i, objection := range f.Objections {
		if !slices.ContainsFunc(f.Planned, func(story events.PlannedStory) bool { return slices.Contains(story.Objections, i+1) }) {
			unnamed = append(unnamed, objection)
		}
	}
	return unnamed
}

// Cards returns the plan's stories in the entry state, under these ids, each with the objections that concern it.
func (f PlanFile) Cards(ids []events.StoryID) []events.Card {
	cards := make([]events.Card, len(f.Planned))
	for i, story := range f.Planned {
		notes := []string{story.Notes}
		for _, n := range story.Objections {
			notes = append(notes, "An objection to the design still stands: "+f.Objections[n-1])
		}
		notes = append(notes, f.Origin()+f.Design.Digest.Short()+".")
		cards[i] = events.Card{ID: ids[i], Status: events.StatusDraft, Contract: events.Contract{
			Title: story.Title, Goal: story.Goal, Criteria: story.Criteria, Areas: story.Areas,
			Notes: strings.TrimSpace(strings.Join(notes, "\n\n")),
		}}
		for _, n := range story.DependsOn {
			cards[i].DependsOn = append(cards[i].DependsOn, ids[n-1])
		}
	}
	return cards
}

// A PlanTask is the input of a planner's or a voter's job.
type PlanTask struct {
	PlanView
	Agent events.Agent
	Base  events.SHA
	// Voter counts from 1. Round numbers the planner's answers for the document in hand, from 1.
	Voter, Round int
	// Fault is why the planner's last answer could not be used.
	Fault string
}

// PlanTask returns the input of a job, if a plan still waits for it.
func (s *State) PlanTask(id events.JobID) (PlanTask, bool) {
	p, job := s.Planning.awaiting(id)
	if p == nil {
		return PlanTask{}, false
	}
	task := PlanTask{PlanView: p.view(s, s.Time), Agent: s.agentFor(job), Base: s.Base.Commit, Voter: job.voter, Round: p.Round, Fault: p.Fault}
	if job.voter == 0 {
		task.Round++
	}
	return task, true
}

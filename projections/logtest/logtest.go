// Package logtest writes event logs for tests, a step at a time. It never calls
// Check, so a test can also write a log that Landfall would refuse.
package logtest

import (
	"fmt"
	"time"

	"landfall/events"
	"landfall/projections"
)

var Start = time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC)

func Policy() events.Policy {
	return events.Policy{
		Base: "main", Board: events.Board{Path: "stories"}, Gate: events.TestGate{Command: "make test"}, Merge: events.Merge{Auto: true},
		Fleet:      events.Limits{MaxWaveSize: 1, Attempts: 3, Turns: 4, Reviews: 4},
		Resilience: events.Resilience{MaxConsecutiveFailures: 3},
	}
}

// A Log is an event log about one story, S-1. Its methods append events at the time Now.
type Log struct {
	Events []events.Event
	Now    time.Time
	Policy events.Policy
	Card   events.Card
	Tip    events.Tip
	// State is the fold of Events.
	State *projections.State
}

// New returns a log in which the base is green and S-1 is dispatched.
func New() *Log {
	d := &Log{Now: Start, Policy: Policy(), Tip: events.Tip{Commit: "base", Tree: "base-tree"}, State: projections.New()}
	d.Card = events.Card{Path: "stories/S-1.md", ID: "S-1", Status: events.StatusReady, Contract: events.Contract{Title: "One", Goal: "first"}}
	d.Add(events.New(events.Opened{Format: events.Format, Log: "diary"}))
	d.Configure(func(*events.Policy) {})
	d.Observe(events.Observed{Cards: []events.Card{d.Card}})
	d.Start("", events.JobCheckBase)(events.GateResult{CommandRun: d.Gate("base-tree", events.Green)}, events.BaseChecked{Base: d.Tip, Green: true})
	d.Dispatch()
	return d
}

func (d *Log) Add(e events.Event) events.Seq {
	e.Seq, e.Time = events.Seq(len(d.Events)+1), d.Now
	if e.Actor == "" {
		e.Actor = events.ActorLandfall
	}
	d.Events = append(d.Events, e)
	d.State.Apply(e)
	return e.Seq
}

func (d *Log) ByFleet(data events.Data) { d.Add(events.About("S-1", data)) }

func (d *Log) ByPerson(data events.Data) {
	d.Add(events.Event{Story: "S-1", Actor: "Operator", Data: data})
}

func (d *Log) Configure(change func(*events.Policy)) {
	change(&d.Policy)
	d.Add(events.New(events.Configured{Policy: d.Policy}))
}

func (d *Log) Observe(seen events.Observed) {
	seen.Base = d.Tip
	d.Add(events.New(seen))
}

func (d *Log) Edit(change func(*events.Card)) {
	change(&d.Card)
	d.Observe(events.Observed{Cards: []events.Card{d.Card}})
}

func (d *Log) Dispatch() {
	d.Add(events.Event{Story: "S-1", Wave: events.WaveID(fmt.Sprint("w", len(d.Events))), Data: events.Dispatch{
		Base: d.Tip.Commit, Tree: d.Tip.Tree, Contract: d.Card.Contract, Attempts: 3,
	}})
}

// Start starts a job, and returns a function that appends events under that job's fencing token.
func (d *Log) Start(story events.StoryID, kind events.JobKind) func(...events.Data) events.Seq {
	run := events.Event{Story: story, Job: events.JobID(fmt.Sprint(kind, len(d.Events))), Data: events.Started{Kind: kind, Lane: projections.LaneOf(kind)}}
	if st := d.State.Story(story); st != nil && st.Work != nil && st.Work.Phase == projections.Phase(kind) {
		run.Job = d.State.JobOf(st).ID
	}
	run.Run = d.Add(run)
	return func(all ...events.Data) (last events.Seq) {
		for _, run.Data = range all {
			last = d.Add(run)
		}
		return last
	}
}

func (d *Log) Gate(tree events.SHA, result events.Result) events.CommandRun {
	return events.CommandRun{Purpose: events.ForTrain, Command: d.Policy.Gate.Command, Tree: tree, Key: d.Policy.GateKey(tree), Result: result}
}

func (d *Log) Gated(tree events.SHA, results ...events.Result) (last events.Seq) {
	for _, result := range results {
		last = d.Add(events.New(events.GateResult{CommandRun: d.Gate(tree, result)}))
	}
	return last
}

func FinishedAt(commit events.SHA) events.Receipt {
	return events.Receipt{Turn: events.Turn{Role: events.RoleWorker, Ending: events.EndFinished}, Head: commit, Commits: []events.SHA{commit}, Changed: true}
}

func (d *Log) Work(commit events.SHA) { d.Start("S-1", events.JobTurn)(FinishedAt(commit)) }

func (d *Log) HandOff(h events.Handoff) { d.Start("S-1", events.JobVerify)(h) }

func (d *Log) Judge(commit events.SHA, verdict events.Judgement) {
	d.Start("S-1", events.JobJudge)(events.Verdict{Commit: commit, JudgeAnswer: events.JudgeAnswer{Verdict: verdict}, Turn: events.Turn{Role: events.RoleJudge}})
}

// Accept takes S-1 through its turn, verification and judge, and records a green tree for it to land as.
func (d *Log) Accept(commit events.SHA, protected ...string) {
	d.Work(commit)
	d.HandOff(events.Handoff{Commit: commit, Protected: protected, Ground: events.FailingFirst})
	d.Judge(commit, events.Pass)
	d.Gated("tree", events.Green)
}

func (d *Log) Intent(commit events.SHA) events.SwapIntent {
	done := d.Card
	done.Status = events.StatusDone
	landing := "landed-" + commit
	return events.SwapIntent{Train: "t", From: d.Tip.Commit, To: events.Tip{Commit: landing, Tree: "tree"},
		Cars: []events.Car{{Story: "S-1", Candidate: commit, Commit: landing, Card: &done}}}
}

func (d *Log) Intend(commit events.SHA) { d.Add(events.New(d.Intent(commit))) }

func (d *Log) Land(commit events.SHA) {
	intent := d.Intent(commit)
	d.Start("", events.JobIntegrate)(events.TrainBuilt{Train: "t", Base: d.Tip, Cars: intent.Cars}, events.TrainGated{Train: "t", Green: 1})
	d.Start("", events.JobApply)(intent, events.Swapped{Train: "t"})
	d.ByFleet(events.Applied{Commit: intent.To.Commit, Candidate: commit, Train: "t"})
	d.Tip = intent.To
}

func (d *Log) Follow(from events.SHA) {
	d.Start("", events.JobFollow)(events.FollowIntent{From: from, To: events.Tip{Commit: "merge", Tree: "tree"}})
}

func (d *Log) Ask() events.Seq {
	asks := FinishedAt("a")
	asks.Answer.Question = "which?"
	return d.Start("S-1", events.JobTurn)(asks)
}

func (d *Log) ApproveRelease() {
	d.ByPersonOnFleet(events.Approval{Gate: events.GateRelease, Target: events.Target(d.Tip.Commit)})
}

func (d *Log) Promote(then ...events.Data) {
	d.Start("", events.JobPromote)(append([]events.Data{events.PromotionIntent{Commit: d.Tip.Commit}}, then...)...)
}

func (d *Log) ByPersonOnFleet(data events.Data) { d.Add(events.Event{Actor: "Operator", Data: data}) }

func Drafted(document events.Document, text string) events.PlanDrafted {
	return events.PlanDrafted{Draft: events.NewDraft("P-1", document, text)}
}

func (d *Log) Draft(document events.Document) {
	d.Start("", events.JobPlan)(Drafted(document, "first"))
}

func (d *Log) ApprovePRD() {
	d.ByPersonOnFleet(events.Approval{Gate: events.DocumentPRD.Gate(), Subject: "P-1", Target: events.Target(Drafted(events.DocumentPRD, "first").Digest)})
}

func (d *Log) EditPRD() {
	d.ByPersonOnFleet(events.PlanEdited{Draft: Drafted(events.DocumentPRD, "second").Draft})
}

func (d *Log) AskOfPlan() { d.Start("", events.JobPlan)(events.PlanAsked{Plan: "P-1"}) }

func (d *Log) Propose() events.Digest {
	proposal := events.Proposal{Role: events.RoleWorker, Profile: "Write a test."}
	d.Start("", events.JobRetro)(events.RetroProposed{Proposals: []events.Proposal{proposal}})
	return proposal.Digest()
}

func (d *Log) OverBudget() {
	d.Configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 100 })
	d.ByFleet(events.Escalate{Reason: events.ReasonBudget, Stop: 3})
}

func (d *Log) PassMinutes(minutes time.Duration) { d.Now = d.Now.Add(minutes * time.Minute) }

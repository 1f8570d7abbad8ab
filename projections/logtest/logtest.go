// Package logtest writes event logs for tests, a step at a time. It never calls
// Check, so a test can also write a log that Landfall would refuse.
package logtest

import (
	"fmt"
	"time"

	"landfall/events"
	"landfall/projections"
)

// Start is the time at which a new log begins.
var Start = time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC)

// Policy returns the policy of a new log.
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
	l := &Log{Now: Start, Policy: Policy(), Tip: events.Tip{Commit: "base", Tree: "base-tree"}, State: projections.New()}
	l.Card = events.Card{Path: "stories/S-1.md", ID: "S-1", Status: events.StatusReady, Contract: events.Contract{Title: "One", Goal: "first"}}
	l.Add(events.New(events.Opened{Format: events.Format, Log: "test"}))
	l.Configure(func(*events.Policy) {})
	l.Observe(events.Observed{Cards: []events.Card{l.Card}})
	l.Start("", events.JobCheckBase)(events.GateResult{CommandRun: l.GateRun("base-tree", events.Green)}, events.BaseChecked{Base: l.Tip, Green: true})
	l.Dispatch()
	return l
}

// Add appends an event, from Landfall unless it names an actor, and returns its sequence number.
func (l *Log) Add(e events.Event) events.Seq {
	e.Seq, e.Time = events.Seq(len(l.Events)+1), l.Now
	if e.Actor == "" {
		e.Actor = events.ActorLandfall
	}
	l.Events = append(l.Events, e)
	l.State.Apply(e)
	return e.Seq
}

// ByFleet appends an event about S-1 from Landfall.
func (l *Log) ByFleet(data events.Data) { l.Add(events.About("S-1", data)) }

// ByPerson appends an event about S-1 from a person.
func (l *Log) ByPerson(data events.Data) {
	l.Add(events.Event{Story: "S-1", Actor: "Operator", Data: data})
}

// Configure changes the policy and records it.
func (l *Log) Configure(change func(*events.Policy)) {
	change(&l.Policy)
	l.Add(events.New(events.Configured{Policy: l.Policy}))
}

// Observe records an observation of the base at Tip.
func (l *Log) Observe(seen events.Observed) {
	seen.Base = l.Tip
	l.Add(events.New(seen))
}

// Edit changes S-1's card and records it as observed.
func (l *Log) Edit(change func(*events.Card)) {
	change(&l.Card)
	l.Observe(events.Observed{Cards: []events.Card{l.Card}})
}

// Dispatch dispatches S-1 at Tip, in a new wave.
func (l *Log) Dispatch() {
	l.Add(events.Event{Story: "S-1", Wave: events.WaveID(fmt.Sprint("w", len(l.Events))), Data: events.Dispatch{
		Base: l.Tip.Commit, Tree: l.Tip.Tree, Contract: l.Card.Contract, Attempts: 3,
	}})
}

// Start starts a job, and returns a function that appends events under that job's fencing token.
func (l *Log) Start(story events.StoryID, kind events.JobKind) func(...events.Data) events.Seq {
	run := events.Event{Story: story, Job: events.JobID(fmt.Sprint(kind, len(l.Events))), Data: events.Started{Kind: kind, Lane: projections.LaneOf(kind)}}
	if st := l.State.Story(story); st != nil && st.Work != nil && st.Work.Phase == projections.Phase(kind) {
		run.Job = l.State.JobOf(st).ID
	}
	run.Run = l.Add(run)
	return func(all ...events.Data) (last events.Seq) {
		for _, run.Data = range all {
			last = l.Add(run)
		}
		return last
	}
}

// GateRun returns a run of the gate on a tree under the current policy.
func (l *Log) GateRun(tree events.SHA, result events.Result) events.CommandRun {
	return events.CommandRun{Purpose: events.ForTrain, Command: l.Policy.Gate.Command, Tree: tree, Key: l.Policy.GateKey(tree), Result: result}
}

// RecordGate records runs of the gate on a tree, and returns the last event.
func (l *Log) RecordGate(tree events.SHA, results ...events.Result) (last events.Seq) {
	for _, result := range results {
		last = l.Add(events.New(events.GateResult{CommandRun: l.GateRun(tree, result)}))
	}
	return last
}

// FinishedAt returns the receipt of a worker's turn that finished with one commit.
func FinishedAt(commit events.SHA) events.Receipt {
	return events.Receipt{Turn: events.Turn{Role: events.RoleWorker, Ending: events.EndFinished}, Head: commit, Commits: []events.SHA{commit}, Changed: true}
}

// Work records a worker's turn that finishes at a commit.
func (l *Log) Work(commit events.SHA) { l.Start("S-1", events.JobTurn)(FinishedAt(commit)) }

// HandOff records a verification that ends in a handoff.
func (l *Log) HandOff(h events.Handoff) { l.Start("S-1", events.JobVerify)(h) }

// Judge records a judge's verdict on a commit.
func (l *Log) Judge(commit events.SHA, verdict events.Judgement) {
	l.Start("S-1", events.JobJudge)(events.Verdict{Commit: commit, JudgeAnswer: events.JudgeAnswer{Verdict: verdict}, Turn: events.Turn{Role: events.RoleJudge}})
}

// Accept takes S-1 through its turn, verification and judge, and records a green tree for it to land as.
func (l *Log) Accept(commit events.SHA, protected ...string) {
	l.Work(commit)
	l.HandOff(events.Handoff{Commit: commit, Protected: protected, Ground: events.FailingFirst})
	l.Judge(commit, events.Pass)
	l.RecordGate("tree", events.Green)
}

// SwapIntent returns the intent to land a commit of S-1. The landing is named "landed-" + commit.
func (l *Log) SwapIntent(commit events.SHA) events.SwapIntent {
	done := l.Card
	done.Status = events.StatusDone
	landing := "landed-" + commit
	return events.SwapIntent{Train: "t", From: l.Tip.Commit, To: events.Tip{Commit: landing, Tree: "tree"},
		Cars: []events.Car{{Story: "S-1", Candidate: commit, Commit: landing, Card: &done}}}
}

// AnnounceSwap records that intent, and nothing else of a train.
func (l *Log) AnnounceSwap(commit events.SHA) { l.Add(events.New(l.SwapIntent(commit))) }

// Land records a whole train that lands a commit of S-1.
func (l *Log) Land(commit events.SHA) {
	l.swap(l.SwapIntent(commit))
	l.ByFleet(events.Applied{Commit: l.Tip.Commit, Candidate: commit, Train: "t"})
}

// LandRevert records a whole train that reverts a landing of S-1. The revert is named "reverted-" + landing.
func (l *Log) LandRevert(landing events.SHA) {
	to := events.Tip{Commit: "reverted-" + landing, Tree: "base-tree"}
	l.swap(events.SwapIntent{Train: "t", From: l.Tip.Commit, To: to, Cars: []events.Car{{Story: "S-1", Candidate: landing, Commit: to.Commit, Revert: true}}})
	l.ByFleet(events.Reverted{Commit: to.Commit, Landing: landing, Train: "t"})
}

func (l *Log) swap(intent events.SwapIntent) {
	l.Start("", events.JobIntegrate)(events.TrainBuilt{Train: "t", Base: l.Tip, Cars: intent.Cars}, events.TrainGated{Train: "t", Green: 1})
	l.Start("", events.JobApply)(intent, events.Swapped{Train: "t"})
	l.Tip = intent.To
}

// FollowTrunk records the intent to move the base from a commit to a merge of the trunk.
func (l *Log) FollowTrunk(from events.SHA) {
	l.Start("", events.JobFollow)(events.FollowIntent{From: from, To: events.Tip{Commit: "merge", Tree: "tree"}})
}

// Ask records a worker's turn that ends with a question, and returns the event that raised the stop.
func (l *Log) Ask() events.Seq {
	asks := FinishedAt("a")
	asks.Answer.Question = "which?"
	return l.Start("S-1", events.JobTurn)(asks)
}

// ApproveRelease records a person's approval to release Tip.
func (l *Log) ApproveRelease() {
	l.ByPersonOnFleet(events.Approval{Gate: events.ReleaseApproval, Target: events.Target(l.Tip.Commit)})
}

// Promote starts a promotion of Tip, and appends further events under its token.
func (l *Log) Promote(then ...events.Data) {
	l.Start("", events.JobPromote)(append([]events.Data{events.PromotionIntent{Commit: l.Tip.Commit}}, then...)...)
}

// ByPersonOnFleet appends an event from a person that is about no story.
func (l *Log) ByPersonOnFleet(data events.Data) { l.Add(events.Event{Actor: "Operator", Data: data}) }

// Drafted returns a draft of one of the documents of plan P-1.
func Drafted(document events.Document, text string) events.PlanDrafted {
	return events.PlanDrafted{Draft: events.NewDraft("P-1", document, text)}
}

// Draft records the planner's first draft of a document.
func (l *Log) Draft(document events.Document) {
	l.Start("", events.JobPlan)(Drafted(document, "first"))
}

// ApprovePRD records a person's approval of the first draft of the PRD.
func (l *Log) ApprovePRD() {
	l.ByPersonOnFleet(events.Approval{Gate: events.DocumentPRD.Gate(), Subject: "P-1", Target: events.Target(Drafted(events.DocumentPRD, "first").Digest)})
}

// EditPRD records a person's edit of the PRD.
func (l *Log) EditPRD() {
	l.ByPersonOnFleet(events.PlanEdited{Draft: Drafted(events.DocumentPRD, "second").Draft})
}

// PlannerAsks records a planner's turn that ends with questions.
func (l *Log) PlannerAsks() { l.Start("", events.JobPlan)(events.PlanAsked{Plan: "P-1"}) }

// Propose records a retro that proposes a profile for the worker, and returns the proposal's digest.
func (l *Log) Propose() events.Digest {
	proposal := events.Proposal{Role: events.RoleWorker, Profile: "Write a test."}
	l.Start("", events.JobRetro)(events.RetroProposed{Proposals: []events.Proposal{proposal}})
	return proposal.Digest()
}

// OverBudget sets a budget for each story, and escalates S-1 for exceeding it.
func (l *Log) OverBudget() {
	l.Configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 100 })
	l.ByFleet(events.Escalate{Reason: events.ReasonBudget, Stop: 3})
}

// PassMinutes advances Now.
func (l *Log) PassMinutes(n int) { l.Now = l.Now.Add(time.Duration(n) * time.Minute) }

// Get returns the events with these sequence numbers.
func (l *Log) Get(seqs []events.Seq) (found []events.Event) {
	for _, seq := range seqs {
		found = append(found, l.Events[seq-1])
	}
	return found
}

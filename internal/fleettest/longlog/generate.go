// Package longlog makes logs of any length for tests and benchmarks, without
// running an agent or git. Every event passes the log's checks and keeps the
// promises, but the commits that they name are in no repository.
package longlog

import (
	"fmt"
	"iter"
	"time"

	"landfall/events"
)

const (
	// trainSize is how many stories work side by side and then land together.
	trainSize = 4
	// A refused attempt takes refusedEvents. Landing at the first takes about landedEvents, with a share of the train's.
	refusedEvents = 5
	landedEvents  = 11
	logID         = "10e6106e-0000-4000-8000-000000000000"
)

// Options say what log to make.
type Options struct {
	// Stories all land. They are called S-1, S-2 and so on.
	Stories int
	// Events is about how long the log is. Every other story lands at its
	// first attempt, and the rest are refused as often as that takes.
	Events int
	// The events are spread evenly from Start to End.
	Start, End time.Time
	// Policy needs room for four turns and four reviews, and no budget or approval.
	Policy events.Policy
	// Base, if set, is where the last event sees the base. Give a real repository's
	// tip, so that commands there find nothing new and leave the board as it is.
	Base events.Tip
}

// Generate returns the events of a log, with their sequences but no hashes. The same options give the same log.
func Generate(o Options) iter.Seq[events.Event] {
	return func(yield func(events.Event) bool) {
		o.Events = max(o.Events, o.Stories*landedEvents)
		w := &writer{Options: o, yield: yield, tick: o.End.Sub(o.Start) / time.Duration(o.Events+1), steps: map[events.JobKind]events.Seq{}}
		w.open()
		for first := 1; first <= o.Stories && !w.stopped; first += trainSize {
			w.deliver(first, min(first+trainSize-1, o.Stories))
		}
		if o.Base.Commit != "" {
			w.add(events.New(events.Observed{Since: w.seen, Base: o.Base}))
		}
	}
}

type writer struct {
	Options
	yield   func(events.Event) bool
	stopped bool
	tick    time.Duration

	// seen is the last event that told of the base, and steps the last that ended each kind of the fleet's jobs.
	seq, seen events.Seq
	steps     map[events.JobKind]events.Seq
	tip       events.Tip
	objects   int
}

// A story is one that is on its way.
type story struct {
	card        events.Card
	wave        events.WaveID
	began, step events.Seq
	attempts    int
	candidate   events.SHA
}

func (w *writer) add(e events.Event) events.Seq {
	w.seq++
	e.Seq, e.ID, e.Source, e.Actor = w.seq, fmt.Sprint("event-", w.seq), "landfall/longlog", events.ActorLandfall
	if e.Time = w.Start.Add(time.Duration(w.seq) * w.tick).UTC(); e.Time.After(w.End) {
		e.Time = w.End.UTC()
	}
	w.stopped = w.stopped || !w.yield(e)
	return w.seq
}

func (w *writer) newSHA() events.SHA {
	w.objects++
	return events.SHA(events.DigestOf(fmt.Append(nil, w.objects))[:40])
}

func (w *writer) newTip() events.Tip { return events.Tip{Commit: w.newSHA(), Tree: w.newSHA()} }

// start opens a run, and returns the function that adds its events.
func (w *writer) start(run events.Event, kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	run.Data = events.Started{Kind: kind, Lane: lane, Machine: "longlog"}
	run.Run = w.add(run)
	return func(data events.Data) events.Seq {
		run.Data = data
		return w.add(run)
	}
}

func (w *writer) startFleet(kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	return w.start(events.Event{Job: events.JobID(fmt.Sprintf("%s-%d", kind, w.steps[kind]))}, kind, lane)
}

func (w *writer) startStory(st *story, kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	job := events.JobID(fmt.Sprintf("%s-%d-%d", kind, st.began, st.step))
	return w.start(events.Event{Story: st.card.ID, Wave: st.wave, Job: job}, kind, lane)
}

func (w *writer) gateRun(purpose events.Purpose, tip events.Tip) events.CommandRun {
	return events.CommandRun{
		Purpose: purpose, Command: w.Policy.Gate.Command, Commit: tip.Commit, Tree: tip.Tree,
		Key: w.Policy.GateKey(tip.Tree), Result: events.Green, WallMS: w.tick.Milliseconds(),
	}
}

func (w *writer) open() {
	w.add(events.New(events.Opened{Format: events.Format, Log: logID}))
	w.seen, w.tip = w.add(events.New(events.Configured{Policy: w.Policy})), w.newTip()
	w.seen = w.add(events.New(events.Observed{Since: w.seen, Base: w.tip}))
	add := w.startFleet(events.JobCheckBase, events.Integrations)
	add(events.GateResult{CommandRun: w.gateRun(events.ForBase, w.tip)})
	add(events.BaseChecked{Base: w.tip, Green: true})
}

func (w *writer) newStory(n int) *story {
	id := events.StoryID(fmt.Sprint("S-", n))
	return &story{attempts: 1, wave: events.WaveID(fmt.Sprintf("w%d-%s", n, logID[:4])), card: events.Card{
		Path: fmt.Sprintf("%s/%s.md", w.Policy.Board.Path, id), ID: id, Status: events.StatusReady,
		Contract: events.Contract{
			Title: fmt.Sprint("Read format ", n), Goal: fmt.Sprintf("A file of format %d is read like any other.", n),
			Criteria: []string{"A valid file gives its records", "A broken file is refused, with its line"},
		},
	}}
}

// deliver takes the stories from first to last from the board to the base.
func (w *writer) deliver(first, last int) {
	var stories []*story
	var cards []events.Card
	for n := first; n <= last; n++ {
		st := w.newStory(n)
		stories, cards = append(stories, st), append(cards, st.card)
	}
	spare := last*w.Events/w.Stories - int(w.seq) - len(stories)*landedEvents
	for i := range max(0, spare/refusedEvents) {
		stories[2*i%(len(stories)+len(stories)%2)].attempts++
	}
	w.seen = w.add(events.New(events.Observed{Since: w.seen, Base: w.tip, Cards: cards}))
	for _, st := range stories {
		st.began = w.add(events.Event{Story: st.card.ID, Wave: st.wave, Data: events.Dispatch{
			Base: w.tip.Commit, Tree: w.tip.Tree, Contract: st.card.Contract, Attempts: st.attempts,
		}})
		st.step = st.began
	}
	for _, st := range stories {
		for attempt := 1; attempt <= st.attempts; attempt++ {
			w.attempt(st, attempt)
		}
	}
	w.land(stories)
}

func (w *writer) turn(role events.Role, model string) events.Turn {
	cost := 0.25
	return events.Turn{Role: role, Bridge: w.Policy.Worker.Bridge, Ending: events.EndFinished, WallMS: 2 * w.tick.Milliseconds(), Usage: events.Usage{
		{Model: model, InputTokens: 9000, OutputTokens: 1000, CostUSD: &cost},
	}}
}

func (w *writer) attempt(st *story, attempt int) {
	own := w.newTip()
	st.candidate = own.Commit
	add := w.startStory(st, events.JobTurn, events.Turns)
	add(events.Spawned{PID: 1000 + attempt})
	st.step = add(events.Receipt{
		Turn: w.turn(events.RoleWorker, "large"), Base: w.tip.Commit, Head: own.Commit, Commits: []events.SHA{own.Commit},
		Changed: true, Branch: fmt.Sprintf("impl/%s-worker-%d", st.wave, attempt),
	})
	add = w.startStory(st, events.JobVerify, events.Reviews)
	if attempt < st.attempts {
		st.step = add(events.Refusal{Commit: own.Commit, Defects: []string{"the change has no test"}})
		return
	}
	red := events.CommandRun{Purpose: events.ForTestsOnBase, Command: w.Policy.Gate.Command, Commit: w.tip.Commit, Tree: w.newSHA(), Result: events.Red, Exit: 1}
	st.step = add(events.Handoff{
		Commit: own.Commit, Base: w.tip.Commit, Writes: []string{"read.go", "read_test.go"}, Tests: []string{"read_test.go"},
		Ground: events.FailingFirst, Runs: []events.CommandRun{w.gateRun(events.ForCandidate, own), red},
	})
	w.startStory(st, events.JobJudge, events.Reviews)(events.Verdict{
		Commit: own.Commit, Turn: w.turn(events.RoleJudge, "small"), JudgeAnswer: events.JudgeAnswer{
			Verdict: events.Pass, Reason: "both criteria are tested",
			Criteria: []events.Finding{{N: 1, Met: true, Evidence: "TestRead"}, {N: 2, Met: true, Evidence: "TestBroken"}},
		},
	})
}

func (w *writer) land(stories []*story) {
	add := w.startFleet(events.JobIntegrate, events.Integrations)
	train := events.TrainID(fmt.Sprint("t", w.seq))
	var cars, closed []events.Car
	var top events.Tip
	for _, st := range stories {
		top = w.newTip()
		car := events.Car{Story: st.card.ID, Candidate: st.candidate, Commit: top.Commit, Tree: top.Tree}
		cars = append(cars, car)
		done := st.card
		done.Status, car.Card = events.StatusDone, &done
		closed = append(closed, car)
	}
	add(events.TrainBuilt{Train: train, Base: w.tip, Cars: cars})
	gated := add(events.GateResult{CommandRun: w.gateRun(events.ForTrain, top), Train: train})
	w.steps[events.JobIntegrate] = add(events.TrainGated{Train: train, Green: len(cars)})

	add = w.startFleet(events.JobApply, events.Applies)
	top.Commit = w.newSHA()
	add(events.GateResult{CommandRun: w.gateRun(events.ForApply, top), Train: train, Reused: true, From: gated})
	add(events.SwapIntent{Train: train, From: w.tip.Commit, To: top, Cars: closed})
	w.seen, w.tip = add(events.Swapped{Train: train}), top
	w.steps[events.JobApply] = w.seen
	for i, car := range cars {
		w.add(events.Event{Story: car.Story, Wave: stories[i].wave, Data: events.Applied{Commit: car.Commit, Candidate: car.Candidate, Train: train}})
	}
}

// Package longlog generates logs of any length for tests and benchmarks, without running an agent or git. Every event
// passes the log's checks and the invariants, but the commits that the events name are in no repository.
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
	// A refused attempt adds refusedEvents events. A story that lands at its first attempt adds about landedEvents,
	// including its share of the train's.
	refusedEvents = 5
	landedEvents  = 11
	logID         = "10e6106e-0000-4000-8000-000000000000"
)

// Options say what log to make.
type Options struct {
	// Stories is the number of stories. They are called S-1, S-2 and so on, and all of them land.
	Stories int
	// Events is the approximate length of the log. Half of the stories land at their first attempt, and the rest are
	// refused as often as it takes to reach this length.
	Events int
	// The events are spread evenly from Start to End.
	Start, End time.Time
	// Policy must allow four turns and four reviews at once, and must have no budget and require no approval.
	Policy events.Policy
	// Base, if set, is recorded as the tip of the base by the last event. Give a real repository's tip, so that
	// commands there see no new commit and do not read the board again.
	Base events.Tip
}

// Generate returns the events of a log, with their sequences but no hashes. The same options give the same log.
func Generate(o Options) iter.Seq[events.Event] {
	return func(yield func(events.Event) bool) {
		o.Events = max(o.Events, o.Stories*landedEvents)
		g := &generator{Options: o, yield: yield, tick: o.End.Sub(o.Start) / time.Duration(o.Events+1), lastStep: map[events.JobKind]events.Seq{}}
		g.open()
		for first := 1; first <= o.Stories && !g.stopped; first += trainSize {
			g.deliver(first, min(first+trainSize-1, o.Stories))
		}
		if o.Base.Commit != "" {
			g.add(events.New(events.Observed{Since: g.lastBaseEvent, Base: o.Base}))
		}
	}
}

type generator struct {
	Options
	yield   func(events.Event) bool
	stopped bool
	tick    time.Duration

	// lastBaseEvent is the last event that recorded the base. lastStep is, for each kind of job that belongs to no
	// story, the event that ended the last such job. Job ids are derived from it.
	seq, lastBaseEvent events.Seq
	lastStep           map[events.JobKind]events.Seq
	tip                events.Tip
	objects            int
}

// A story is the generator's record of a story in progress.
type story struct {
	card        events.Card
	wave        events.WaveID
	began, step events.Seq
	attempts    int
	candidate   events.SHA
}

func (g *generator) add(e events.Event) events.Seq {
	g.seq++
	e.Seq, e.ID, e.Source, e.Actor = g.seq, fmt.Sprint("event-", g.seq), "landfall/longlog", events.ActorLandfall
	e.Time = g.Start.Add(time.Duration(g.seq) * g.tick).UTC()
	if e.Time.After(g.End) {
		e.Time = g.End.UTC()
	}
	g.stopped = g.stopped || !g.yield(e)
	return g.seq
}

func (g *generator) newSHA() events.SHA {
	g.objects++
	return events.SHA(events.DigestOf(fmt.Append(nil, g.objects))[:40])
}

func (g *generator) newTip() events.Tip { return events.Tip{Commit: g.newSHA(), Tree: g.newSHA()} }

// startJob adds a job's started event, and returns a function that adds further events of that job.
func (g *generator) startJob(run events.Event, kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	run.Data = events.Started{Kind: kind, Lane: lane, Machine: "longlog"}
	run.Run = g.add(run)
	return func(data events.Data) events.Seq {
		run.Data = data
		return g.add(run)
	}
}

func (g *generator) startFleetJob(kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	return g.startJob(events.Event{Job: events.JobID(fmt.Sprintf("%s-%d", kind, g.lastStep[kind]))}, kind, lane)
}

func (g *generator) startStoryJob(st *story, kind events.JobKind, lane events.Lane) func(events.Data) events.Seq {
	job := events.JobID(fmt.Sprintf("%s-%d-%d", kind, st.began, st.step))
	return g.startJob(events.Event{Story: st.card.ID, Wave: st.wave, Job: job}, kind, lane)
}

func (g *generator) gateRun(purpose events.Purpose, tip events.Tip) events.CommandRun {
	return events.CommandRun{
		Purpose: purpose, Command: g.Policy.Gate.Command, Commit: tip.Commit, Tree: tip.Tree,
		Key: g.Policy.GateKey(tip.Tree), Result: events.Green, WallMS: g.tick.Milliseconds(),
	}
}

func (g *generator) open() {
	g.add(events.New(events.Opened{Format: events.Format, Log: logID}))
	g.lastBaseEvent, g.tip = g.add(events.New(events.Configured{Policy: g.Policy})), g.newTip()
	g.lastBaseEvent = g.add(events.New(events.Observed{Since: g.lastBaseEvent, Base: g.tip}))
	add := g.startFleetJob(events.JobCheckBase, events.Integrations)
	add(events.GateResult{CommandRun: g.gateRun(events.ForBase, g.tip)})
	add(events.BaseChecked{Base: g.tip, Green: true})
}

func (g *generator) newStory(n int) *story {
	id := events.StoryID(fmt.Sprint("S-", n))
	return &story{attempts: 1, wave: events.WaveID(fmt.Sprintf("w%d-%s", n, logID[:4])), card: events.Card{
		Path: fmt.Sprintf("%s/%s.md", g.Policy.Board.Path, id), ID: id, Status: events.StatusReady,
		Contract: events.Contract{
			Title: fmt.Sprint("Read format ", n), Goal: fmt.Sprintf("A file of format %d is read like any other.", n),
			Criteria: []string{"A valid file gives its records", "A broken file is refused, with its line"},
		},
	}}
}

// deliver generates the events that take the stories numbered first to last from the board to their landing.
func (g *generator) deliver(first, last int) {
	var stories []*story
	var cards []events.Card
	for n := first; n <= last; n++ {
		st := g.newStory(n)
		stories, cards = append(stories, st), append(cards, st.card)
	}
	spare := last*g.Events/g.Stories - int(g.seq) - len(stories)*landedEvents
	for i := range max(0, spare/refusedEvents) {
		stories[2*i%(len(stories)+len(stories)%2)].attempts++
	}
	g.lastBaseEvent = g.add(events.New(events.Observed{Since: g.lastBaseEvent, Base: g.tip, Cards: cards}))
	for _, st := range stories {
		st.began = g.add(events.Event{Story: st.card.ID, Wave: st.wave, Data: events.Dispatch{
			Base: g.tip.Commit, Tree: g.tip.Tree, Contract: st.card.Contract, Attempts: st.attempts,
		}})
		st.step = st.began
	}
	for _, st := range stories {
		for attempt := 1; attempt <= st.attempts; attempt++ {
			g.attempt(st, attempt)
		}
	}
	g.land(stories)
}

func (g *generator) turn(role events.Role, model string) events.Turn {
	cost := 0.25
	return events.Turn{Role: role, Bridge: g.Policy.Worker.Bridge, Ending: events.EndFinished, WallMS: 2 * g.tick.Milliseconds(), Usage: events.Usage{
		{Model: model, InputTokens: 9000, OutputTokens: 1000, CostUSD: &cost},
	}}
}

func (g *generator) attempt(st *story, attempt int) {
	own := g.newTip()
	st.candidate = own.Commit
	add := g.startStoryJob(st, events.JobTurn, events.Turns)
	add(events.Spawned{PID: 1000 + attempt})
	st.step = add(events.Receipt{
		Turn: g.turn(events.RoleWorker, "large"), Base: g.tip.Commit, Head: own.Commit, Commits: []events.SHA{own.Commit},
		Changed: true, Branch: fmt.Sprintf("impl/%s-worker-%d", st.wave, attempt),
	})
	add = g.startStoryJob(st, events.JobVerify, events.Reviews)
	if attempt < st.attempts {
		st.step = add(events.Refusal{Commit: own.Commit, Defects: []string{"the change has no test"}})
		return
	}
	red := events.CommandRun{Purpose: events.ForTestsOnBase, Command: g.Policy.Gate.Command, Commit: g.tip.Commit, Tree: g.newSHA(), Result: events.Red, Exit: 1}
	st.step = add(events.Handoff{
		Commit: own.Commit, Base: g.tip.Commit, Writes: []string{"read.go", "read_test.go"}, Tests: []string{"read_test.go"},
		Ground: events.FailingFirst, Runs: []events.CommandRun{g.gateRun(events.ForCandidate, own), red},
	})
	g.startStoryJob(st, events.JobJudge, events.Reviews)(events.Verdict{
		Commit: own.Commit, Turn: g.turn(events.RoleJudge, "small"), JudgeAnswer: events.JudgeAnswer{
			Verdict: events.Pass, Reason: "both criteria are tested",
			Criteria: []events.Finding{{N: 1, Met: true, Evidence: "TestRead"}, {N: 2, Met: true, Evidence: "TestBroken"}},
		},
	})
}

func (g *generator) land(stories []*story) {
	add := g.startFleetJob(events.JobIntegrate, events.Integrations)
	train := events.TrainID(fmt.Sprint("t", g.seq))
	var cars, closed []events.Car
	var top events.Tip
	for _, st := range stories {
		top = g.newTip()
		car := events.Car{Story: st.card.ID, Candidate: st.candidate, Commit: top.Commit, Tree: top.Tree}
		cars = append(cars, car)
		done := st.card
		done.Status, car.Card = events.StatusDone, &done
		closed = append(closed, car)
	}
	add(events.TrainBuilt{Train: train, Base: g.tip, Cars: cars})
	gated := add(events.GateResult{CommandRun: g.gateRun(events.ForTrain, top), Train: train})
	g.lastStep[events.JobIntegrate] = add(events.TrainGated{Train: train, Green: len(cars)})

	add = g.startFleetJob(events.JobApply, events.Applies)
	top.Commit = g.newSHA()
	add(events.GateResult{CommandRun: g.gateRun(events.ForApply, top), Train: train, Reused: true, From: gated})
	add(events.SwapIntent{Train: train, From: g.tip.Commit, To: top, Cars: closed})
	g.lastBaseEvent, g.tip = add(events.Swapped{Train: train}), top
	g.lastStep[events.JobApply] = g.lastBaseEvent
	for i, car := range cars {
		g.add(events.Event{Story: car.Story, Wave: stories[i].wave, Data: events.Applied{Commit: car.Commit, Candidate: car.Candidate, Train: train}})
	}
}

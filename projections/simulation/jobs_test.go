package simulation

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A runner runs one job, a step at a time, so that anything can happen between two of its steps.
type runner struct {
	*world
	job   projections.RunningJob
	step  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
}

// killed is the panic that unwinds a runner whose process has died.
type killed struct{}

func (j *runner) pause() {
	if !j.yield(struct{}{}) {
		panic(killed{})
	}
}

func (j *runner) holdsToken() bool {
	run := j.state.Running[j.job.ID]
	return run != nil && run.Token == j.job.Token
}

func (j *runner) record(e events.Event) bool {
	e.Job, e.Run = j.job.ID, j.job.Token
	if e.Story == "" {
		e.Story, e.Wave = j.job.Story, j.job.Wave
	}
	held := j.holdsToken()
	taken := j.append(e)
	if taken && !held {
		failf("the log took %s from a run that was fenced off", e.Type())
	}
	return taken
}

// startJob hands a queued job to a runner if its lane has a free slot, as the queue's MaxAckPending does.
func (w *world) startJob(i int) {
	job, busy := w.queue[i], 0
	for _, run := range w.state.Running {
		if run.Lane == job.Lane {
			busy++
		}
	}
	if busy >= w.policy.MaxJobs(job.Lane) {
		return
	}
	w.queue = slices.Delete(w.queue, i, i+1)
	if !w.append(events.Event{Story: job.Story, Wave: job.Wave, Job: job.ID, Data: events.Started{Kind: job.Kind, Lane: job.Lane}}) {
		return
	}
	j := &runner{world: w, job: *w.state.Running[job.ID]}
	j.step, j.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (killed{}) {
				panic(r)
			}
		}()
		j.yield = yield
		outcome := j.do()
		j.pause()
		held := j.holdsToken()
		taken := j.record(outcome)
		if held && !taken {
			failf("the log refuses the outcome %s of %s", outcome.Type(), job.ID)
		}
	})
	w.runners = append(w.runners, j)
}

// abandon records the job as interrupted, as happens when its heartbeats stop. The runner itself may still continue.
func (j *runner) abandon() { j.record(interrupted()) }

func interrupted() events.Event { return events.New(events.Interrupted{Reason: "simulated"}) }

func fault(kind events.FaultKind, turn *events.Turn) events.Event {
	return events.New(events.Failure{Fault: events.Fault{Kind: kind, Message: "simulated"}, Turn: turn})
}

func (j *runner) do() events.Event {
	if !j.holdsToken() {
		return interrupted()
	}
	if j.chance(j.failureRate / 4) {
		return fault(pick(j.world, []events.FaultKind{events.FaultHost, events.FaultGate}), nil)
	}
	switch j.job.Kind {
	case events.JobCheckBase:
		return j.checkBase()
	case events.JobIntegrate:
		return j.integrate()
	case events.JobApply:
		return j.apply()
	case events.JobUpdateBoard:
		return j.updateBoard()
	}
	a, wanted := j.state.Assignment(j.job)
	if !wanted {
		return interrupted()
	}
	j.pause()
	return map[events.JobKind]func(projections.Assignment) events.Event{
		events.JobTurn: j.work, events.JobVerify: j.verify, events.JobJudge: j.judge,
	}[j.job.Kind](a)
}

func (j *runner) turn(role events.Role, bridge events.Bridge) events.Turn {
	turn := events.Turn{Role: role, Bridge: bridge, Ending: events.EndFinished}
	if !j.chance(j.failureRate / 4) {
		turn.Usage = events.Usage{{InputTokens: 10}}
	}
	return turn
}

func (j *runner) work(a projections.Assignment) events.Event {
	made := candidate{story: a.Story, fixesBase: a.FixesBase, refusedByRemote: j.chance(j.failureRate), writes: []string{pick(j.world, folders) + "/file"}}
	if other := pick(j.world, j.stories); other != a.Story && j.chance(j.failureRate) {
		made.clashes = other
	} else if other != a.Story && j.chance(j.failureRate) && !j.holdsStory(j.commits[a.Base.Commit], other) {
		made.conflicts = other
	}
	head := events.SHA(fmt.Sprintf("h%06d", len(j.candidates)))
	j.candidates[head] = made
	receipt := events.Receipt{
		Turn: j.turn(events.RoleWorker, j.policy.Worker.Bridge), Base: a.Base.Commit, Head: head,
		Commits: []events.SHA{head}, Changed: true, Branch: a.Branch,
	}
	if j.chance(j.failureRate) {
		pick(j.world, []func(){
			func() { receipt.Ending = events.EndFailed },
			func() { receipt.Ending = events.EndStuck },
			func() { receipt.Ending = events.EndInterrupted },
			func() { receipt.Answer.Question = "why?" },
			func() { receipt.Answer.Untestable = "it only renames" },
			func() { receipt.Ending, receipt.Fault = events.EndFault, &events.Fault{Kind: events.FaultLogin} },
			func() {
				receipt.Ending, receipt.Fault = events.EndFault, &events.Fault{Kind: events.FaultUsageLimit, Until: j.now.Add(time.Hour)}
			},
		})()
	}
	if !receipt.Ending.CutShort() && j.holdsToken() {
		j.finishedTurns[a.Story]++
	}
	return events.New(receipt)
}

func (j *runner) merge(onto, head events.SHA) (sha events.SHA, conflict bool) {
	made := j.candidates[head]
	return j.child(onto, func(c *commit) { c.holds[head], c.broken = true, c.broken && !made.fixesBase }),
		j.holdsStory(j.commits[onto], made.conflicts)
}

func (j *runner) gate(purpose events.Purpose, sha events.SHA) events.CommandRun {
	j.pause()
	tip := j.tip(sha)
	run := events.CommandRun{
		Purpose: purpose, Command: j.policy.Gate.Command, Commit: sha, Tree: tip.Tree, Key: j.policy.GateKey(tip.Tree),
		Result: events.Green, WallMS: 1000,
	}
	if !j.passes(sha) || j.outage || j.flaky && j.chance(20) {
		run.Result = events.Red
	}
	j.record(events.New(events.GateResult{CommandRun: run}))
	return run
}

func (j *runner) prove(purpose events.Purpose, sha events.SHA, tally evidence.Tally) evidence.Tally {
	for !tally.Settled() {
		tally = tally.With(j.gate(purpose, sha), 0)
	}
	return tally
}

func (j *runner) tally(sha events.SHA) evidence.Tally { return j.state.Tally(j.tip(sha).Tree) }

func (j *runner) attribute(prefixes []events.SHA, baseRed bool) evidence.Attribution {
	tallies := make([]evidence.Tally, len(prefixes))
	for i, sha := range prefixes {
		tallies[i] = j.tally(sha).Fresh()
	}
	for round := 1; round < 100; round++ {
		step := evidence.Attribute(tallies, j.policy.Gate.Parallel, baseRed)
		if len(step.Probe) == 0 {
			return step
		}
		for _, i := range step.Probe {
			tallies[i] = tallies[i].With(j.gate(events.ForTrain, prefixes[i]), round)
		}
	}
	failf("attribution does not end")
	return evidence.Attribution{}
}

func (j *runner) verify(a projections.Assignment) events.Event {
	head := a.Candidate.Commit
	refusal := events.New(events.Refusal{Commit: head, Defects: []string{"simulated"}})
	if j.chance(j.failureRate) {
		return refusal
	}
	own, _ := j.merge(a.Base.Commit, head)
	found := evidence.Attribution{BaseFails: true}
	if a.FixesBase || j.prove(events.ForBase, a.Base.Commit, j.tally(a.Base.Commit)).Green() {
		found = j.attribute([]events.SHA{a.Base.Commit, own}, a.FixesBase)
	}
	switch {
	case found.BaseFails && a.Tip.Tree != a.Base.Tree && j.prove(events.ForBase, a.Tip.Commit, j.tally(a.Tip.Commit).Fresh()).Green():
		replayed := events.SHA(fmt.Sprintf("h%06d", len(j.candidates)))
		j.candidates[replayed] = j.candidates[head]
		return events.New(events.Replayed{Base: a.Tip, Commit: replayed})
	case found.BaseFails:
		return interrupted()
	case found.Flaky:
		return fault(events.FaultFlake, nil)
	case found.Blame:
		return refusal
	}
	handoff := events.Handoff{Commit: head, Base: a.Base.Commit, Writes: j.candidates[head].writes, Ground: events.FailingFirst}
	if j.chance(10) {
		handoff.Protected = handoff.Writes
	}
	if j.chance(5) {
		handoff.Lost.Count = 1
	}
	return events.New(handoff)
}

func (j *runner) judge(a projections.Assignment) events.Event {
	verdict := events.Verdict{Commit: a.Candidate.Commit, Turn: j.turn(events.RoleJudge, j.policy.Judge.Bridge)}
	verdict.Verdict = events.Pass
	if j.chance(j.failureRate) {
		verdict.Verdict = events.Reject
	} else if j.chance(j.failureRate / 2) {
		return fault(events.FaultNoVerdict, &verdict.Turn)
	}
	return events.New(verdict)
}

func (j *runner) checkBase() events.Event {
	tip := j.state.Base.Tip
	tally := j.prove(events.ForBase, tip.Commit, j.tally(tip.Commit).Fresh())
	if !tally.Green() && !tally.Red() {
		return fault(events.FaultFlake, nil)
	}
	return events.New(events.BaseChecked{Base: tip, Green: tally.Green()})
}

func (j *runner) mergeStory(p projections.TrainEntry, onto events.SHA) (events.Car, bool) {
	var sha events.SHA
	var conflict bool
	car := p.Car()
	if car.Revert {
		landing := j.commits[p.Reverts]
		sha = j.child(onto, func(c *commit) {
			for head := range landing.holds {
				if !j.commits[landing.parent].holds[head] {
					delete(c.holds, head)
				}
			}
		})
		conflict = j.chance(2 * j.failureRate)
	} else {
		sha, conflict = j.merge(onto, p.Candidate)
	}
	car.Commit, car.Tree = sha, j.tip(sha).Tree
	return car, conflict
}

func (j *runner) integrate() events.Event {
	d := j.state.NextTrain(j.job.Token)
	j.pause()
	prefixes := []events.SHA{d.Tip.Commit}
	var cars []events.Car
	for _, p := range d.Entries {
		if !d.Admits(p, cars) {
			continue
		}
		if car, conflict := j.mergeStory(p, prefixes[len(cars)]); !conflict {
			cars, prefixes = append(cars, car), append(prefixes, car.Commit)
		} else if len(cars) == 0 {
			j.record(events.About(p.Story, events.Contest{Commit: p.Candidate, Base: d.Tip.Commit}))
		}
	}
	if len(cars) == 0 || !j.record(events.New(events.TrainBuilt{Train: d.Train, Base: d.Tip, Cars: cars})) {
		return interrupted()
	}
	found := j.attribute(prefixes, d.BaseRed)
	gated := events.TrainGated{Train: d.Train, Green: found.Green}
	switch {
	case found.BaseFails:
		return interrupted()
	case found.Flaky && found.Green == 0:
		return fault(events.FaultFlake, nil)
	case found.Blame:
		gated.Blame = &events.Blame{Story: cars[found.Green].Story, Race: cars[found.Green].Merged() != "" && !d.BaseRed && j.chance(75)}
		return events.About(gated.Blame.Story, gated)
	case found.Green > 0 && cars[found.Green-1].Merged() != "" && j.chance(5):
		gated.Green--
		gated.Hold = evidence.HoldFor(cars[gated.Green], []events.TestResult{{Outcome: events.TestGone}})
		return events.About(gated.Hold.Story, gated)
	}
	return events.New(gated)
}

func (j *runner) apply() events.Event {
	train := *j.state.Train
	if intent := train.Intent; intent != nil {
		if j.ancestors(j.base)[intent.To.Commit] {
			return events.New(events.Swapped{Train: train.ID})
		}
		return events.New(events.SwapLost{Train: train.ID})
	}
	j.observe()
	returned := events.New(events.TrainReturned{Train: train.ID})
	d, err := j.state.GatedTrain()
	if err != nil {
		return returned
	}
	intent, onto := events.SwapIntent{Train: train.ID, From: d.Tip.Commit}, d.Tip.Commit
	for _, p := range d.Entries {
		car, conflict := j.mergeStory(p, onto)
		if conflict {
			return returned
		}
		intent.Cars, onto = append(intent.Cars, car), car.Commit
	}
	intent.To = j.tip(j.child(onto, func(c *commit) {
		for i, car := range intent.Cars {
			if card := c.board[car.Story]; j.chance(j.failureRate / 2) {
				intent.Cars[i].BoardError = "simulated"
			} else {
				card.Status = projections.StatusAfter(car.Revert)
				c.board[car.Story], intent.Cars[i].Card = card, &card
			}
		}
	}))
	tally := j.tally(intent.To.Commit)
	if j.policy.Gate.AlwaysRerun {
		tally = tally.Fresh()
	}
	if !j.prove(events.ForApply, intent.To.Commit, tally).Green() {
		return returned
	}
	j.pause()
	if !j.record(events.New(intent)) {
		return interrupted()
	}
	j.pause()
	// A real process stops its job when its heartbeats are not confirmed, before the job can be given to another.
	if j.base != intent.From || !j.holdsToken() {
		return events.New(events.SwapLost{Train: train.ID})
	}
	return j.push(intent)
}

func (j *runner) push(intent events.SwapIntent) events.Event {
	refused := func(car events.Car) bool { return j.candidates[car.Candidate].refusedByRemote }
	var refusal *events.Fault
	if j.protected || j.filtersPushes && slices.ContainsFunc(intent.Cars, refused) {
		refusal = &events.Fault{Kind: events.FaultForbidden, Message: "simulated"}
	}
	for _, car := range intent.Cars {
		if made := j.candidates[car.Candidate]; refusal != nil && !j.protected && !car.Revert && !made.refusedByRemote {
			made.heldBack++
			if made.heldBack > 3 {
				failf("%s is held back because the remote refuses another story", car.Story)
			}
			j.candidates[car.Candidate] = made
		}
	}
	if suspect := j.state.PushRefusalSuspect(); suspect != "" && refusal != nil {
		return events.About(suspect, events.SwapLost{Train: intent.Train, Blamed: true})
	}
	if outage := (events.Outage{Service: events.ServiceBase, Fault: refusal}); j.state.Forge.OutageChanged(outage) {
		j.append(events.New(outage))
	}
	if refusal != nil {
		return events.New(events.SwapLost{Train: intent.Train, Fault: refusal})
	}
	j.base = intent.To.Commit
	if !j.passes(j.base) {
		failf("%s turned the base red", intent.Train)
	}
	return events.New(events.Swapped{Train: intent.Train})
}

func (j *runner) updateBoard() events.Event {
	j.observe()
	if updates := j.state.PendingUpdates(); len(updates) > 0 {
		j.base = j.child(j.base, func(c *commit) {
			for _, update := range updates {
				card := c.board[update.Story]
				card.Status = update.Status
				c.board[update.Story] = card
			}
		})
	}
	j.observe()
	return events.New(events.BoardAdvanced{})
}

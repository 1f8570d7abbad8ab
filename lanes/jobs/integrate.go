package jobs

import (
	"context"
	"fmt"

	"landfall/events"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/refstore"
	"landfall/projections"
	"landfall/projections/evidence"
)

// integrate builds a train of the accepted stories, and finds how many of them pass the gate together.
func integrate(ctx context.Context, j *job) ([]events.Event, error) {
	if _, err := j.env.observe(ctx); err != nil {
		return nil, err
	}
	train := ledger.Read(j.env.state, func(s *projections.State) projections.TrainInput { return s.NextTrain(j.running.Token) })
	j.train = train.Train
	cars, err := buildTrain(ctx, j, train)
	if err != nil {
		return nil, err
	}
	if len(cars) == 0 {
		return retryLater("no story could join the train")
	}
	last := cars[len(cars)-1]
	if err := j.pinTrain(ctx, train, last.Commit); err != nil {
		return nil, err
	}
	if err := j.record(ctx, events.TrainBuilt{Train: train.Train, Base: train.Tip, Cars: cars}); err != nil {
		return nil, err
	}
	prefixes := []*treeUnderTest{j.underTest(events.ForBase, train.Tip).fresh()}
	for _, car := range cars {
		prefixes = append(prefixes, j.underTest(events.ForTrain, tipOfCar(car)).withBase(train.Tip.Commit).fresh())
	}
	found := evidence.Attribution{Green: len(cars)}
	reused, err := j.reuseGreen(ctx, events.ForTrain, tipOfCar(last))
	if err == nil && !reused {
		found, err = j.attribute(ctx, prefixes, train.BaseRed)
	}
	switch {
	case err != nil:
		return nil, err
	case found.BaseFails:
		return retryLater("the base is not green by itself")
	case found.Flaky && found.Green == 0:
		return nil, prefixes[1].flakeFault()
	}
	gated := events.TrainGated{Train: train.Train}
	gated.Green, gated.Hold, err = findLostTests(ctx, j, train, cars[:found.Green], prefixes)
	switch {
	case err != nil:
		return nil, err
	case gated.Hold != nil:
		return []events.Event{events.About(gated.Hold.Story, gated)}, nil
	case found.Blame:
		red := prefixes[found.Green+1].lastFailure()
		gated.Blame = &events.Blame{Story: cars[found.Green].Story, Output: red.Output, Excerpt: red.Excerpt}
		if !train.BaseRed || found.Green > 0 {
			gated.Blame.Race, err = passesAlone(ctx, j, train, cars[found.Green])
		}
		return []events.Event{events.About(gated.Blame.Story, gated)}, err
	default:
		return outcome(gated)
	}
}

// passesAlone reports whether a story that failed in a train passes the gate on its own base. The
// handoff has usually shown that, but not if it ran gate.validate instead of the whole gate.
func passesAlone(ctx context.Context, j *job, train projections.TrainInput, car events.Car) (bool, error) {
	if car.Merged() == "" {
		return false, nil
	}
	own, err := j.env.tipOf(ctx, car.Merged())
	if err != nil || own.Tree == car.Tree {
		return false, err
	}
	alone := j.underTest(events.ForCandidate, own).withBase(train.EntryOf(car).Base)
	err = j.runUntilSettled(ctx, alone)
	return alone.tally.Green(), err
}

// buildTrain merges the stories in order. One that conflicts with the tip is recorded as a contest. One that conflicts with
// an earlier story waits for the next train instead: that story may yet be blamed, and if it lands the worker needs to see it.
// A story whose commits another machine has yet to push also waits.
func buildTrain(ctx context.Context, j *job, train projections.TrainInput) (cars []events.Car, err error) {
	onto := train.Tip.Commit
	var unfetched error
	for _, entry := range train.Entries {
		if !train.Admits(entry, cars) {
			continue
		}
		car, contest, err := mergeStory(ctx, j.env, train, entry, onto)
		switch kind := faults.Kind(err); {
		case kind.External():
			unfetched = &events.Fault{Kind: kind, Message: fmt.Sprintf("the work on %s cannot be fetched: %v", entry.Story, err)}
		case err != nil:
			return nil, err
		case contest == nil:
			cars, onto = append(cars, car), car.Commit
		case len(cars) == 0:
			if err := j.recorder.Record(ctx, events.About(entry.Story, *contest)); err != nil {
				return nil, err
			}
		}
	}
	if len(cars) == 0 {
		return nil, unfetched
	}
	return cars, nil
}

// pinTrain pins a commit of a train, before an event names it.
func (j *job) pinTrain(ctx context.Context, train projections.TrainInput, commit events.SHA) error {
	return j.env.refs.Pin(ctx, refstore.TrainRef(train.Log, j.running.Token), commit)
}

func tipOfCar(car events.Car) events.Tip { return events.Tip{Commit: car.Commit, Tree: car.Tree} }

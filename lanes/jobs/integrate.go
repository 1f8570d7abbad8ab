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
	if err := j.pinTrain(ctx, train, cars[len(cars)-1].Commit); err != nil {
		return nil, err
	}
	if err := j.record(ctx, events.TrainBuilt{Train: train.Train, Base: train.Tip, Cars: cars}); err != nil {
		return nil, err
	}
	return gateTrain(ctx, j, train, cars)
}

// gateTrain returns the outcome of a train that has been built.
func gateTrain(ctx context.Context, j *job, train projections.TrainInput, cars []events.Car) ([]events.Event, error) {
	search, found := newCulpritSearch(j, train, cars), evidence.Attribution{Green: len(cars)}
	gated := events.TrainGated{Train: train.Train}
	reused, err := j.reuseGreen(ctx, events.ForTrain, tipOfCar(cars[len(cars)-1]))
	if err == nil && !reused {
		found, gated.Blame, err = search.run(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case gated.Blame != nil:
		return []events.Event{events.About(gated.Blame.Story, gated)}, nil
	case found.BaseFails:
		return retryLater("the base is not green by itself")
	case found.Flaky && found.Green == 0:
		return nil, search.prefixes[1].flakeFault()
	}
	gated.Green, gated.Hold, err = findLostTests(ctx, j, train, cars[:found.Green], search.prefixes)
	switch {
	case err != nil:
		return nil, err
	case gated.Hold != nil:
		return []events.Event{events.About(gated.Hold.Story, gated)}, nil
	case found.Blame:
		gated.Blame, err = search.blame(ctx, found.Green, search.prefixes[found.Green+1])
		return []events.Event{events.About(gated.Blame.Story, gated)}, err
	default:
		return outcome(gated)
	}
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
		car, contest, err := mergeStory(ctx, j, train, entry, onto)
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

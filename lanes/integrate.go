package lanes

import (
	"context"
	"fmt"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// integrate builds a train of every accepted story, and finds how much of it is green.
func (j *job) integrate(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	d := ledger.Read(j.Ledger, func(s *projections.State) projections.Departure { return s.NextTrain(j.Token) })
	j.train = d.Train
	cars, err := j.makeUp(ctx, d)
	if err != nil {
		return nil, err
	}
	if len(cars) == 0 {
		return later("no story could join the train")
	}
	last := cars[len(cars)-1]
	if err := j.keepTrain(ctx, d, last.Commit); err != nil {
		return nil, err
	}
	if err := j.record(ctx, events.New(events.TrainBuilt{Train: d.Train, Base: d.Tip, Cars: cars})); err != nil {
		return nil, err
	}
	if reused, err := j.reuse(ctx, j.subject(events.ForTrain, tipOfCar(last)), last.Tree); err != nil {
		return nil, err
	} else if reused {
		return outcome(events.TrainGated{Train: d.Train, Green: len(cars)})
	}

	prefixes := []*subject{j.subject(events.ForBase, d.Tip).anew()}
	for _, car := range cars {
		prefixes = append(prefixes, j.subject(events.ForTrain, tipOfCar(car)).anew())
	}
	found, err := j.attribute(ctx, prefixes, d.BaseRed)
	gated := events.TrainGated{Train: d.Train, Green: found.Green}
	switch {
	case err != nil:
		return nil, err
	case found.BaseFails:
		return later("the base is not green by itself")
	case found.Flaky && found.Green == 0:
		return nil, flakeFault(prefixes[1])
	case found.Blame:
		red := prefixes[found.Green+1].lastFailure()
		gated.Blame = &events.Blame{Story: cars[found.Green].Story, Output: red.Output, Excerpt: red.Excerpt}
		return []events.Event{events.About(gated.Blame.Story, gated)}, nil
	default:
		return outcome(gated)
	}
}

// makeUp couples the passengers in order. One that conflicts with the tip is a
// contest. One that conflicts with a car ahead of it waits for the next train
// instead: that car may yet be blamed, and if it lands the worker needs to see it.
// So does one whose commits another machine has yet to push.
func (j *job) makeUp(ctx context.Context, d projections.Departure) (cars []events.Car, err error) {
	onto := d.Tip.Commit
	var unfetched error
	for _, p := range d.Passengers {
		car, conflicts, err := j.couple(ctx, d, p, onto)
		switch kind := faultKind(err); {
		case kind.Outside():
			unfetched = &events.Fault{Kind: kind, Message: fmt.Sprintf("the work on %s cannot be fetched: %v", p.Story, err)}
		case err != nil:
			return nil, err
		case len(conflicts) == 0:
			cars, onto = append(cars, car), car.Commit
		case len(cars) == 0:
			follows, err := j.Follows(ctx, p.Base, onto)
			if err != nil {
				return nil, err
			}
			contest := events.Contest{Commit: p.Candidate, Base: onto, Paths: conflicts, Rewritten: !p.Revert && !follows}
			if err := j.record(ctx, events.About(p.Story, contest)); err != nil {
				return nil, err
			}
		}
	}
	if len(cars) == 0 {
		return nil, unfetched
	}
	return cars, nil
}

package lanes

import (
	"context"
	"fmt"
	"slices"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// integrate builds a train of every accepted story, and finds how much of it is green.
func (j *job) integrate(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	d := ledger.Read(j.Ledger, func(s *projections.State) projections.TrainInput { return s.NextTrain(j.Token) })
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
		prefixes = append(prefixes, j.subject(events.ForTrain, tipOfCar(car)).on(d.Tip.Commit).anew())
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
		if !d.BaseRed || found.Green > 0 {
			gated.Blame.Race, err = j.passesAlone(ctx, d, cars[found.Green])
		}
		return []events.Event{events.About(gated.Blame.Story, gated)}, err
	default:
		return outcome(gated)
	}
}

// passesAlone reports whether the story of a red car passes the gate on its own base. The
// handoff has usually shown that, but not if gate.validate stood in for the gate.
func (j *job) passesAlone(ctx context.Context, d projections.TrainInput, car events.Car) (bool, error) {
	if car.Merged() == "" {
		return false, nil
	}
	own, err := j.tipOf(ctx, &j.policy, car.Merged())
	if err != nil || own.Tree == car.Tree {
		return false, err
	}
	i := slices.IndexFunc(d.Entries, func(p projections.TrainEntry) bool { return p.Story == car.Story })
	alone := j.subject(events.ForCandidate, own).on(d.Entries[i].Base)
	err = j.prove(ctx, alone)
	return alone.Green(), err
}

// makeUp couples the passengers in order. One that conflicts with the tip is a
// contest. One that conflicts with a car ahead of it waits for the next train
// instead: that car may yet be blamed, and if it lands the worker needs to see it.
// So does one whose commits another machine has yet to push.
func (j *job) makeUp(ctx context.Context, d projections.TrainInput) (cars []events.Car, err error) {
	onto := d.Tip.Commit
	var unfetched error
	for _, p := range d.Entries {
		if !d.Admits(p, cars) {
			continue
		}
		car, contest, err := j.couple(ctx, d, p, onto)
		switch kind := faultKind(err); {
		case kind.External():
			unfetched = &events.Fault{Kind: kind, Message: fmt.Sprintf("the work on %s cannot be fetched: %v", p.Story, err)}
		case err != nil:
			return nil, err
		case contest == nil:
			cars, onto = append(cars, car), car.Commit
		case len(cars) == 0:
			if err := j.record(ctx, events.About(p.Story, *contest)); err != nil {
				return nil, err
			}
		}
	}
	if len(cars) == 0 {
		return nil, unfetched
	}
	return cars, nil
}

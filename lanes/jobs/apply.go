package jobs

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/faults"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// apply lands the train that has passed the gate. It gates the tree that the base will have, and then moves
// the base by compare-and-swap.
func apply(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	gated := ledger.Read(env.state, func(s *projections.State) projections.Train { return *cmp.Or(s.Train, new(projections.Train)) })
	if !gated.Gated {
		return nil, ErrUnwanted // Another process has taken over this job, and has ended the train.
	}
	j.train = gated.ID
	if gated.Intent != nil {
		return resolveSwap(ctx, env, *gated.Intent, "the last try ended before the swap")
	}
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	var train projections.TrainInput
	var cannotLand error
	var remoteDown bool
	env.state.View(func(s *projections.State) {
		train, cannotLand = s.GatedTrain()
		remoteDown = s.Forge.IsDown(events.ServiceRemote)
	})
	// returnTrain ends the train, and sends its stories back to wait for the next one.
	returnTrain := func(reason string) ([]events.Event, error) {
		return outcome(events.TrainReturned{Train: j.train, Reason: reason})
	}
	if remoteDown {
		return retryLater("the remote is out of reach")
	}
	if cannotLand != nil {
		return returnTrain(cannotLand.Error())
	}
	cars := slices.Clone(gated.Cars)
	if err := env.refs.Fetch(ctx, cars[len(cars)-1].Commit); err != nil {
		return nil, err
	}
	// If the base has moved since the train was built, build it again on the new tip.
	if train.Tip.Commit != gated.Base.Commit {
		onto := train.Tip.Commit
		for i, entry := range train.Entries {
			car, contest, err := mergeStory(ctx, j, train, entry, onto)
			if err != nil {
				return nil, err
			}
			if contest != nil {
				return returnTrain(string(entry.Story) + " conflicts with what was committed to the base meanwhile")
			}
			cars[i], onto = car, car.Commit
		}
	}
	intent, err := prepareSwap(ctx, j, train, cars)
	if err != nil {
		return nil, err
	}
	green, failure, err := j.gateNewBase(ctx, intent.To)
	var fault *events.Fault
	switch {
	case errors.As(err, &fault):
		return returnTrain(fault.Message)
	case err != nil:
		return nil, err
	case !green:
		return returnTrain(strings.TrimSpace("the gate fails on the tree that the base would have\n" + failure.Excerpt))
	}
	return swap(ctx, j, intent)
}

// prepareSwap returns the swap that lands the stories, with as much of the board's update as can go with it.
func prepareSwap(ctx context.Context, j *job, train projections.TrainInput, cars []events.Car) (events.SwapIntent, error) {
	commit, err := writeLandings(ctx, j, train, cars)
	if err != nil {
		return events.SwapIntent{}, err
	}
	to, err := j.env.tipOf(ctx, commit)
	if err != nil {
		return events.SwapIntent{}, err
	}
	return events.SwapIntent{Train: train.Train, From: train.Tip.Commit, To: to, Cars: cars}, j.pinTrain(ctx, train, to.Commit)
}

// swap records the intent, at which the log checks every story once more, and then moves the base.
func swap(ctx context.Context, j *job, intent events.SwapIntent) ([]events.Event, error) {
	env := j.env
	if err := cmp.Or(env.forge.SyncTrain(ctx, intent.Cars), context.Cause(ctx)); err != nil {
		return nil, err
	}
	if err := j.record(ctx, intent); errors.Is(err, projections.ErrRefused) {
		return retryLater(err.Error())
	} else if err != nil {
		return nil, err
	}
	suspect := ledger.Read(env.state, (*projections.State).PushRefusalSuspect)
	err := env.base.SwapBase(ctx, env.policy, intent.From, intent.To.Commit)
	if suspect != "" && faults.Kind(err) == events.FaultForbidden {
		// The remote objects to this story, and not to pushes in general, so no outage is recorded.
		lost := events.SwapLost{Train: intent.Train, Reason: faults.Of(err, env.machine.Masker).Message, Blamed: true}
		return []events.Event{events.About(suspect, lost)}, nil
	}
	env.base.RecordSwapResult(ctx, err)
	switch {
	case err == nil:
		return outcome(events.Swapped{Train: intent.Train})
	case errors.IsAny(err, gitexec.ErrRefMoved, gitexec.ErrRebasing):
		return outcome(events.SwapLost{Train: intent.Train, Reason: err.Error(), Moved: errors.Is(err, gitexec.ErrRefMoved)})
	case faults.Kind(err).RefusedPush():
		return outcome(events.SwapLost{Train: intent.Train, Reason: err.Error(), Fault: new(faults.Of(err, env.machine.Masker))})
	default:
		// The ref may have moved despite the error. If it has not, this is a fault, and is retried with a back-off.
		fault := faults.Of(err, env.machine.Masker)
		results, unknown := resolveSwap(ctx, env, intent, fault.Message)
		if unknown != nil {
			return nil, err
		}
		if lost, ok := results[0].Data.(events.SwapLost); ok {
			lost.Fault = &fault
			return outcome(lost)
		}
		return results, nil
	}
}

// resolveSwap looks at the base to learn whether a swap whose intent is recorded took place.
func resolveSwap(ctx context.Context, env *environment, intent events.SwapIntent, reasonIfNot string) ([]events.Event, error) {
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	landed, err := env.refs.DidMove(ctx, env.policy.Base, intent.From, intent.To.Commit)
	if err != nil {
		return nil, err
	}
	if landed {
		return outcome(events.Swapped{Train: intent.Train})
	}
	return outcome(events.SwapLost{Train: intent.Train, Reason: reasonIfNot})
}

package lanes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// apply lands the gated train: it gates the tree that will remain, then swaps the base.
func (j *job) apply(ctx context.Context) ([]events.Event, error) {
	train := ledger.Read(j.Ledger, func(s *projections.State) projections.Train { return *cmp.Or(s.Train, new(projections.Train)) })
	if !train.Gated {
		return nil, errUnwanted // This run has been fenced off, and another has ended the train.
	}
	j.train = train.ID
	if train.Intent != nil {
		return j.learnSwap(ctx, *train.Intent, "the last try ended before the swap")
	}
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	var d projections.TrainInput
	var unfit error
	var cutOff bool
	j.View(func(s *projections.State) { d, unfit = s.GatedTrain(); cutOff = s.Forge.IsDown(events.ServiceRemote) })
	if cutOff {
		return later("the remote is out of reach")
	}
	if unfit != nil {
		return j.giveBack(unfit.Error())
	}
	cars := slices.Clone(train.Cars)
	if err := j.Home(&j.policy).obtain(ctx, cars[len(cars)-1].Commit); err != nil {
		return nil, err
	}
	if d.Tip.Commit != train.Base.Commit {
		onto := d.Tip.Commit
		for i, p := range d.Entries {
			car, contest, err := j.couple(ctx, d, p, onto)
			if err != nil {
				return nil, err
			}
			if contest != nil {
				return j.giveBack(string(p.Story) + " conflicts with what was committed to the base meanwhile")
			}
			cars[i], onto = car, car.Commit
		}
	}
	intent, err := j.intend(ctx, d, cars)
	if err != nil {
		return nil, err
	}
	remaining, err := j.gateRemaining(ctx, intent.To)
	var fault *events.Fault
	switch {
	case errors.As(err, &fault):
		return j.giveBack(fault.Message)
	case err != nil:
		return nil, err
	case !remaining.Green():
		return j.giveBack(strings.TrimSpace("the tree that would remain is not green\n" + remaining.lastFailure().Excerpt))
	}
	return j.swap(ctx, intent)
}

func (j *job) giveBack(reason string) ([]events.Event, error) {
	return outcome(events.TrainReturned{Train: j.train, Reason: reason})
}

// gateRemaining gates a tree that the base is to be moved to, unless it is known to be green.
func (j *job) gateRemaining(ctx context.Context, tip events.Tip) (*subject, error) {
	remaining := j.subject(events.ForApply, tip).on(j.BaseCommit())
	reused, err := j.reuse(ctx, remaining, tip.Tree)
	if err == nil && !reused {
		err = j.prove(ctx, remaining.anew())
	}
	return remaining, err
}

// intend returns the swap that lands the cars, with as much of the board's update as can go with it.
func (j *job) intend(ctx context.Context, d projections.TrainInput, cars []events.Car) (events.SwapIntent, error) {
	commit, err := j.boardStore(&j.policy).ride(ctx, d, cars)
	if err != nil {
		return events.SwapIntent{}, err
	}
	to, err := j.tipOf(ctx, &j.policy, commit)
	if err != nil {
		return events.SwapIntent{}, err
	}
	return events.SwapIntent{Train: d.Train, From: d.Tip.Commit, To: to, Cars: cars}, j.keepTrain(ctx, d, to.Commit)
}

// swap announces the swap, at which the log checks every car once more, and makes it.
func (j *job) swap(ctx context.Context, intent events.SwapIntent) ([]events.Event, error) {
	if err := cmp.Or(j.hearOnceMore(ctx, intent.Cars), context.Cause(ctx)); err != nil {
		return nil, err
	}
	if err := j.record(ctx, events.New(intent)); errors.Is(err, projections.ErrRefused) {
		return later(err.Error())
	} else if err != nil {
		return nil, err
	}
	suspect := ledger.Read(j.Ledger, (*projections.State).PushRefusalSuspect)
	err := j.swapBase(ctx, &j.policy, intent.From, intent.To.Commit)
	if suspect != "" && faultKind(err) == events.FaultForbidden {
		return []events.Event{events.About(suspect, events.SwapLost{Train: intent.Train, Reason: j.faultOf(err).Message, Blamed: true})}, nil
	}
	switch j.noteSwap(ctx, err); {
	case err == nil:
		return outcome(events.Swapped{Train: intent.Train})
	case errors.IsAny(err, gitexec.ErrRefMoved, gitexec.ErrRebasing):
		return outcome(events.SwapLost{Train: intent.Train, Reason: err.Error(), Moved: errors.Is(err, gitexec.ErrRefMoved)})
	case faultKind(err) == events.FaultForbidden:
		return outcome(events.SwapLost{Train: intent.Train, Reason: err.Error(), Fault: new(j.faultOf(err))})
	default:
		// The ref may have moved all the same. If it has not, this is a fault, and backs off like one.
		fault := j.faultOf(err)
		results, unknown := j.learnSwap(ctx, intent, fault.Message)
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

// learnSwap looks at the base to learn whether an intended swap took place.
func (j *job) learnSwap(ctx context.Context, intent events.SwapIntent, otherwise string) ([]events.Event, error) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	landed, err := j.Home(&j.policy).moved(ctx, j.policy.Base, intent.From, intent.To.Commit)
	if err != nil {
		return nil, err
	}
	if landed {
		return outcome(events.Swapped{Train: intent.Train})
	}
	return outcome(events.SwapLost{Train: intent.Train, Reason: otherwise})
}

// moveBase compares and swaps the base, and records whether a remote allows that.
func (f *Fleet) moveBase(ctx context.Context, p *events.Policy, from, to events.SHA) error {
	err := f.swapBase(ctx, p, from, to)
	f.noteSwap(ctx, err)
	return err
}

// swapBase is not cut short by the end of ctx.
func (f *Fleet) swapBase(ctx context.Context, p *events.Policy, from, to events.SHA) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	return f.Home(p).Move(ctx, p.Base, from, to)
}

func (f *Fleet) noteSwap(ctx context.Context, result error) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if faultKind(result) != events.FaultUnreachable {
		_ = f.noteOutage(ctx, events.ServiceBase, result)
	}
}

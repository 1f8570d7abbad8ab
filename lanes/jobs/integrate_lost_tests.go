package jobs

import (
	"context"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A lossSearch looks for the story with which a green train runs fewer tests than the tip of the base.
type lossSearch struct {
	job *job
	// prefixes[i] is the tree with the first i stories.
	prefixes []*treeUnderTest
	onTip    events.TestReport
	// writes are the files that the train changes. Their tests run along with the lost ones, since one may be the cause.
	writes []string
}

// findLostTests compares the tests of a train's green stories with those of the tip. It returns how many of those
// stories may land and, if that is not all, the hold of the next.
func findLostTests(ctx context.Context, j *job, train projections.TrainInput, cars []events.Car, prefixes []*treeUnderTest) (int, *events.Hold, error) {
	if len(cars) == 0 {
		return 0, nil, nil
	}
	s := &lossSearch{job: j, prefixes: prefixes}
	suspects, err := s.confirmedLosses(ctx, train, cars)
	for first := 0; err == nil && len(suspects) > 0; {
		var lost []events.TestResult
		if first, lost, err = s.bisect(ctx, suspects, first, len(cars)); err != nil {
			break
		}
		if car := cars[first-1]; car.Merged() != "" {
			return first - 1, evidence.HoldFor(car, lost), nil
		}
		// A person has asked for exactly this revert, and so for the loss of what the landing brought.
		suspects = evidence.Without(suspects, lost)
	}
	return len(cars), nil, err
}

// confirmedLosses returns the tests that the stories lose again and again, and that none of their handoffs accounts for.
func (s *lossSearch) confirmedLosses(ctx context.Context, train projections.TrainInput, cars []events.Car) (_ []events.TestResult, err error) {
	whole := s.prefixes[len(cars)]
	var repeats evidence.Repeats
	if repeats.After, err = s.job.testsOf(ctx, whole); err != nil {
		return nil, err
	}
	// A tip that is not known is worth a run only where the fleet has seen a runner report.
	if tip := s.prefixes[0].tally; !tip.Tested && !repeats.After.Reported() && !train.RunnerHasReported {
		return nil, nil
	}
	if s.onTip, err = s.job.testsOf(ctx, s.prefixes[0]); err != nil || len(s.onTip.Results) == 0 {
		return nil, err
	}
	var accounted []string
	for i, car := range cars {
		changes, err := s.job.env.repo.Changes(ctx, s.prefixes[i].trial.Commit, car.Commit)
		if err != nil {
			return nil, err
		}
		s.writes, accounted = append(s.writes, gitexec.Paths(changes)...), append(accounted, train.EntryOf(car).Accounted...)
		if car.Merged() == "" {
			accounted = append(accounted, gitexec.Paths(changes)...)
		}
	}
	repeats.Before = s.onTip
	suspects := evidence.Unaccounted(repeats.Before, repeats.After, accounted)
	for {
		confirmed, need := repeats.Confirm(suspects, s.writes)
		if need == nil {
			return confirmed, nil
		}
		tree, runs := whole, &repeats.AfterRuns
		if need.Purpose == events.ForRepeatBefore {
			tree, runs = s.prefixes[0], &repeats.BeforeRuns
		}
		run, err := s.run(ctx, tree, *need)
		if err != nil {
			return nil, err
		}
		*runs = append(*runs, run.Run)
	}
}

// bisect returns the length of the shortest prefix that loses any of the suspects, and those that it loses. The prefix
// of length has loses none of them, and that of length lacks all.
func (s *lossSearch) bisect(ctx context.Context, suspects []events.TestResult, has, lacks int) (_ int, lost []events.TestResult, _ error) {
	for lost = suspects; lacks-has > 1; {
		middle := (has + lacks) / 2
		run, err := s.run(ctx, s.prefixes[middle], evidence.Request{Purpose: events.ForRepeatAfter, Select: evidence.SelectionFor(suspects, s.writes)})
		if err != nil {
			return 0, nil, err
		}
		if there := evidence.StillLost(suspects, s.onTip, run.Report); len(there) > 0 {
			lacks, lost = middle, there
		} else {
			has = middle
		}
	}
	return lacks, lost, nil
}

func (s *lossSearch) run(ctx context.Context, tree *treeUnderTest, r evidence.Request) (machine.TrialResult, error) {
	t := tree.trial
	t.Purpose, t.Select = r.Purpose, r.Select
	return s.job.RunTrial(ctx, t)
}

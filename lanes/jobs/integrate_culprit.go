package jobs

import (
	"context"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A culpritSearch gates a train and, if it is red, looks for the story at fault.
type culpritSearch struct {
	job   *job
	train projections.TrainInput
	cars  []events.Car
	// prefixes[i] is the tree with the first i stories.
	prefixes []*treeUnderTest
}

func newCulpritSearch(j *job, train projections.TrainInput, cars []events.Car) *culpritSearch {
	s := &culpritSearch{job: j, train: train, cars: cars, prefixes: []*treeUnderTest{j.underTest(events.ForBase, train.Tip).fresh()}}
	for _, car := range cars {
		s.prefixes = append(s.prefixes, j.underTest(events.ForTrain, tipOfCar(car)).withBase(train.Tip.Commit).fresh())
	}
	return s
}

// run gates the whole train, and returns how many stories pass the gate together. It looks for a culprit with the failed
// tests alone, and with the whole gate only if that finds none. A blame is set only if the failed tests have found it.
func (s *culpritSearch) run(ctx context.Context) (evidence.Attribution, *events.Blame, error) {
	j, whole := s.job, s.prefixes[len(s.cars)]
	if err := j.runRound(ctx, 0, whole); err != nil {
		return evidence.Attribution{}, nil, err
	}
	if probes := s.withFailedTestsAlone(whole.runs[0]); probes != nil {
		if blame, err := s.blameByFailedTests(ctx, probes); blame != nil || err != nil {
			return evidence.Attribution{}, blame, err
		}
		for _, probe := range probes {
			whole.further = append(whole.further, probe.runs...)
		}
		// The tests can pass on this very tree, so a flake is more likely than a failure that needs the other tests.
		if probes[len(s.cars)].tally.Passed {
			whole.tally.RedsNeeded = evidence.RedsAfterFlake
			if err := j.repeatUntilSettled(ctx, whole); err != nil {
				return evidence.Attribution{}, nil, err
			}
		}
	}
	found, err := j.attribute(ctx, s.prefixes, s.train.BaseRed)
	return found, nil, err
}

// withFailedTestsAlone returns the prefixes, to be run with only the tests that fail in a run. It returns nil if there are
// none that can be selected.
func (s *culpritSearch) withFailedTestsAlone(red evidence.Run) (probes []*treeUnderTest) {
	suspects, command := evidence.SuspectsOf(red, s.job.flakes()), ""
	if len(suspects) == 0 {
		return nil
	}
	if !evidence.SelectsByHooks(red.Report) {
		if command = s.job.env.policy.Gate.Validate; command == "" {
			return nil
		}
	}
	for _, prefix := range s.prefixes {
		probe := prefix.narrowedTo(suspects, command)
		// As with the whole gate, a tree that has ever passed blames nobody.
		probe.tally.Passed, probe.trial.ShareSetup = prefix.tally.Passed, true
		probes = append(probes, probe)
	}
	return probes
}

// blameByFailedTests searches those prefixes, all with one set-up. It returns nil if they blame no story.
func (s *culpritSearch) blameByFailedTests(ctx context.Context, probes []*treeUnderTest) (*events.Blame, error) {
	defer s.job.beginSession()()
	found, err := s.job.search(ctx, probes, s.train.BaseRed)
	if err != nil || !found.Blame {
		return nil, err
	}
	return s.blame(ctx, found.Green, probes[found.Green+1])
}

// blame returns the blame of the story at an index, given the prefix that fails with it.
func (s *culpritSearch) blame(ctx context.Context, index int, red *treeUnderTest) (_ *events.Blame, err error) {
	failure := red.lastFailure()
	blame := &events.Blame{Story: s.cars[index].Story, Output: failure.Output, Excerpt: failure.Excerpt}
	if !s.train.BaseRed || index > 0 {
		blame.Race, err = s.passesAlone(ctx, s.cars[index], red)
	}
	return blame, err
}

// passesAlone reports whether a story passes, on its own base, what its prefix of the train fails. A handoff that ran the
// whole gate has shown that already.
func (s *culpritSearch) passesAlone(ctx context.Context, car events.Car, red *treeUnderTest) (bool, error) {
	if car.Merged() == "" {
		return false, nil
	}
	own, err := s.job.env.tipOf(ctx, car.Merged())
	if err != nil || own.Tree == car.Tree {
		return false, err
	}
	alone := s.job.underTest(events.ForCandidate, own).withBase(s.train.EntryOf(car).Base)
	if red.suspects != nil && !alone.tally.Green() {
		alone = alone.narrowedTo(red.suspects, red.trial.Command)
	}
	err = s.job.runUntilSettled(ctx, alone)
	return alone.tally.Green(), err
}

// narrowedTo returns the tree with no results, to be run with only some tests. Command, if set, is what selects them.
func (t *treeUnderTest) narrowedTo(suspects evidence.Suspects, command string) *treeUnderTest {
	r, trial := suspects.Request(), t.trial
	trial.Purpose, trial.Select, trial.Only, trial.Command = r.Purpose, r.Select, r.Only, command
	return &treeUnderTest{trial: trial, suspects: suspects, tally: evidence.Tally{RedsNeeded: evidence.RedsAlone}}
}

// attribute is search, and records the flakes that it has met.
func (j *job) attribute(ctx context.Context, prefixes []*treeUnderTest, baseRed bool) (evidence.Attribution, error) {
	found, err := j.search(ctx, prefixes, baseRed)
	if err != nil {
		return found, err
	}
	return found, j.recordFlakes(ctx, prefixes...)
}

// search runs a train's prefixes, of which the first is the base, until it is known how many stories are green and which is at fault.
func (j *job) search(ctx context.Context, prefixes []*treeUnderTest, baseRed bool) (evidence.Attribution, error) {
	// Runs of a few tests are short, so the fewest are made, one after another.
	width := 1
	if prefixes[0].suspects == nil {
		width = j.env.machine.SuitesAtOnce()
	}
	tallies := make([]evidence.Tally, len(prefixes))
	for round := 1; ; round++ {
		for i, prefix := range prefixes {
			tallies[i] = prefix.tally
		}
		step := evidence.Attribute(tallies, width, baseRed)
		if len(step.Probe) == 0 {
			return step, nil
		}
		probes := make([]*treeUnderTest, len(step.Probe))
		for i, length := range step.Probe {
			probes[i] = prefixes[length]
		}
		if err := j.runRound(ctx, round, probes...); err != nil {
			return step, err
		}
	}
}

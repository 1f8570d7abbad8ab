package evidence

import "landfall/events"

// A Tally summarises the gate's results for one tree.
type Tally struct {
	// Passed and Failed are set if any run of the tree has passed or failed.
	Passed, Failed bool
	// Streak counts the latest consecutive runs with the same result. It is positive for passes and negative for
	// failures.
	Streak int
	// LastGreen is the event that holds the last green run.
	LastGreen events.Seq
	// Names lists the tests of the last green run or, if there is none, of the last run.
	Names events.Digest

	// Tested is set if Names is known. It is not for a tree that has run only as a candidate, when a train asks.
	Tested bool

	// The remaining fields concern only the current job. Runs counts its runs of the tree, and Round is the round of
	// the last one. RedsNeeded, if set, is how many consecutive failures make the tree red, in place of two.
	Runs, Round int
	RedsNeeded  int
}

// With returns the tally after one more run. A run that could not test the tree leaves it unchanged.
func (t Tally) With(run events.CommandRun, round int) Tally {
	switch {
	case run.Result == events.Green:
		t.Passed, t.Streak = true, max(t.Streak, 0)+1
	case run.Failed() || run.Cause == events.CauseMissing:
		t.Failed, t.Streak = true, min(t.Streak, 0)-1
	default:
		return t
	}
	if run.Result == events.Green || !t.Passed || !t.Tested {
		t.Names = run.Names()
	}
	t.Runs, t.Round, t.Tested = t.Runs+1, round, true
	return t
}

// WithRun is With for a run of this job. A failure that may be a known flake has to repeat more often.
func (t Tally) WithRun(run Run, round int, known Flakes) Tally {
	if t = t.With(run.CommandRun, round); run.Result != events.Green {
		t.RedsNeeded = max(t.RedsNeeded, known.RedsNeeded(run))
	}
	return t
}

// Fresh returns the tally with its streak cleared, so that the tree has to be run again. It still records whether the
// tree ever passed or failed.
func (t Tally) Fresh() Tally {
	t.Streak, t.Runs, t.Round = 0, 0, 0
	return t
}

// Green reports whether the tree may land. A tree that has ever failed needs two passes in a row.
func (t Tally) Green() bool { return t.Streak >= 2 || t.Streak == 1 && !t.Failed }

// Red reports whether the tree has failed RedsNeeded times in a row within this job.
func (t Tally) Red() bool { return min(t.Runs, -t.Streak) >= t.redsNeeded() }

func (t Tally) redsNeeded() int { return max(t.RedsNeeded, usualReds) }

// Flaky reports whether the tree has both passed and failed.
func (t Tally) Flaky() bool { return t.Passed && t.Failed }

// Settled reports whether to stop running the tree: it is green, it is red, or it has been run too often to become
// either.
func (t Tally) Settled() bool { return t.Green() || t.Red() || t.Runs >= t.redsNeeded()+4 }

// AlwaysRed reports whether the tree is red and has never passed.
func (t Tally) AlwaysRed() bool { return t.Red() && !t.Passed }

// failing reports whether this job's last run of the tree failed.
func (t Tally) failing() bool { return t.Runs > 0 && t.Streak < 0 }

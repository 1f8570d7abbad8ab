package evidence

import "landfall/events"

// A Tally is the answers that one tree has given.
type Tally struct {
	// Passed and Failed say whether it ever did.
	Passed, Failed bool
	// Streak counts the last like answers: up for greens, down for failures.
	Streak int
	// LastGreen is the event that holds the last green run.
	LastGreen events.Seq

	// The rest concerns one job: how many of the runs are its own, in which of
	// its rounds the last one ran, and how many failures in a row it believes.
	Runs, Round int
	RedsNeeded  int
}

// With returns the tally after one more run. A run that says nothing of the tree changes nothing.
func (t Tally) With(run events.CommandRun, round int) Tally {
	switch {
	case run.Result == events.Green:
		t.Passed, t.Streak = true, max(t.Streak, 0)+1
	case run.Failed() || run.Cause == events.CauseMissing:
		t.Failed, t.Streak = true, min(t.Streak, 0)-1
	default:
		return t
	}
	t.Runs, t.Round = t.Runs+1, round
	return t
}

// Fresh returns the tally of a tree that must really be run, whatever it said before.
func (t Tally) Fresh() Tally {
	t.Streak, t.Runs, t.Round = 0, 0, 0
	return t
}

// Green reports whether the tree may land. One that has ever failed needs a further green.
func (t Tally) Green() bool { return t.Streak >= 2 || t.Streak == 1 && !t.Failed }

// Red reports whether a failure has reproduced within this job.
func (t Tally) Red() bool { return t.Runs >= t.RedsNeeded && -t.Streak >= t.RedsNeeded }

// Flaky reports whether the tree has given both answers.
func (t Tally) Flaky() bool { return t.Passed && t.Failed }

// Settled reports whether running the tree again would tell no more.
func (t Tally) Settled() bool { return t.Green() || t.Red() || t.Runs >= t.RedsNeeded+4 }

// AlwaysRed reports whether the tree is red and has never been anything else.
func (t Tally) AlwaysRed() bool { return t.Red() && !t.Passed }

// failing reports whether this job's last run of the tree failed.
func (t Tally) failing() bool { return t.Runs > 0 && t.Streak < 0 }

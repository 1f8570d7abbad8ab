package projections

import (
	"time"

	"landfall/events"
)

const (
	// maxGateResults bounds the results that are remembered. Forgetting one only costs a run.
	maxGateResults = 4096
	// flakeMemory is how long after a flake a red has to reproduce more often.
	flakeMemory = 24 * time.Hour
)

// Gates remembers what the gate has said of each tree.
type Gates struct {
	Results map[events.Digest]Tally
	// Order holds the keys of Results, oldest first.
	Order []events.Digest
	// Took is the wall time of the last green run.
	Took time.Duration
	// Flaked is when a tree last gave both answers.
	Flaked time.Time
}

func (g *Gates) record(seq events.Seq, runs ...events.CommandRun) {
	for _, run := range runs {
		if run.Key == "" {
			continue
		}
		tally, known := g.Results[run.Key]
		if !known {
			g.Order = append(g.Order, run.Key)
		}
		tally = tally.With(run, 0)
		tally.Runs = 0
		if run.Result == events.Green {
			tally.From, g.Took = seq, time.Duration(run.WallMS)*time.Millisecond
		}
		g.Results[run.Key] = tally
	}
	for len(g.Order) > maxGateResults {
		delete(g.Results, g.Order[0])
		g.Order = g.Order[1:]
	}
}

// A Tally is the answers that one tree has given.
type Tally struct {
	// Passed and Failed say whether it ever did.
	Passed, Failed bool
	// Streak counts the last like answers: up for greens, down for failures.
	Streak int
	// From is the event that holds the last green run.
	From events.Seq

	// The rest concerns one job: how many of the runs are its own, in which of
	// its rounds the last one ran, and how many failures in a row it believes.
	Runs, Round int
	Believe     int
}

// Tally returns what is known of a tree under the present gate settings.
func (s *State) Tally(tree events.SHA) Tally {
	t := s.Gates.Results[s.Policy.GateKey(tree)]
	t.Believe = 2
	if s.Flaky() {
		t.Believe = 4
	}
	return t
}

// Flaky reports whether a tree has lately given both answers.
func (s *State) Flaky() bool { return s.Time.Sub(s.Gates.Flaked) < flakeMemory }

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

// Anew returns the tally of a tree that must really be run, whatever it said before.
func (t Tally) Anew() Tally {
	t.Streak, t.Runs, t.Round = 0, 0, 0
	return t
}

// Green reports whether the tree may land. One that has ever failed needs a further green.
func (t Tally) Green() bool { return t.Streak >= 2 || t.Streak == 1 && !t.Failed }

// Red reports whether a failure has reproduced within this job.
func (t Tally) Red() bool { return t.Runs >= t.Believe && -t.Streak >= t.Believe }

// Flaky reports whether the tree has given both answers.
func (t Tally) Flaky() bool { return t.Passed && t.Failed }

// Settled reports whether running the tree again would tell no more.
func (t Tally) Settled() bool { return t.Green() || t.Red() || t.Runs >= t.Believe+4 }

// Guilty reports whether the tree is red and has never been anything else.
func (t Tally) Guilty() bool { return t.Red() && !t.Passed }

// failing reports whether this job's last run of the tree failed.
func (t Tally) failing() bool { return t.Runs > 0 && t.Streak < 0 }

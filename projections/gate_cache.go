package projections

import (
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/evidence"
)

const (
	// maxGateResults bounds the trees in the cache. Evicting one only costs another run of the gate.
	maxGateResults = 4096
	// flakeMemory is how long after a flake the same failure has to come more often in a row to make a tree red.
	flakeMemory = 24 * time.Hour
	// maxFlakyTests bounds the flaky tests that are remembered.
	maxFlakyTests = 500
)

// GateCache holds the gate's results for each tree, keyed by the tree and the gate's settings.
type GateCache struct {
	Results map[events.Digest]evidence.Tally
	// Order holds the keys of Results, oldest first.
	Order []events.Digest
	Times evidence.GateTimes
	// LastNames lists the tests of the last green run that was not a candidate's.
	LastNames events.Digest
	// Flaky holds the tests that have both passed and failed on one tree, the latest last. LastUnnamedFlake is when a
	// failure that was no test's last did so.
	Flaky            []FlakeTime
	LastUnnamedFlake time.Time
	// RunnerHasReported is set once a run has named its tests.
	RunnerHasReported bool
	// NoHooks is set if the base was last found green only without the test runners' hooks.
	NoHooks bool
}

// A FlakeTime is when a test last flaked.
type FlakeTime struct {
	Test events.Test
	At   time.Time
}

func (g *GateCache) recordFlake(flake events.Flake, at time.Time) {
	if len(flake.Tests) == 0 {
		g.LastUnnamedFlake = at
	}
	g.Flaky = slices.DeleteFunc(g.Flaky, func(f FlakeTime) bool { return slices.Contains(flake.Tests, f.Test) })
	for _, test := range flake.Tests {
		g.Flaky = append(g.Flaky, FlakeTime{test, at})
	}
	g.Flaky = g.Flaky[max(0, len(g.Flaky)-maxFlakyTests):]
}

func (g *GateCache) record(seq events.Seq, runs ...events.CommandRun) {
	for _, run := range runs {
		if run.Key == "" {
			continue
		}
		g.RunnerHasReported = g.RunnerHasReported || run.Tests != nil
		tally, known := g.Results[run.Key]
		if !known {
			g.Order = append(g.Order, run.Key)
		}
		tally = tally.With(run, 0)
		tally.Runs = 0
		if run.Result == events.Green {
			tally.LastGreen, g.Times = seq, g.Times.With(time.Duration(run.WallMS)*time.Millisecond)
		}
		if run.Result == events.Green && run.Purpose != events.ForCandidate {
			g.LastNames = run.Names()
		}
		g.Results[run.Key] = tally
	}
	for len(g.Order) > maxGateResults {
		delete(g.Results, g.Order[0])
		g.Order = g.Order[1:]
	}
}

// Tally returns the gate's results for a tree under the current gate settings.
func (s *State) Tally(tree events.SHA) evidence.Tally { return s.TallyFor(events.ForTrain, tree) }

// TallyFor returns the results that count for a run with a purpose. For any other than a candidate's, the tree's runs as
// a candidate can show that it is flaky, but never make it green.
func (s *State) TallyFor(purpose events.Purpose, tree events.SHA) evidence.Tally {
	t := s.GateCache.Results[s.Policy.KeyFor(purpose, tree)]
	unjudged := s.GateCache.Results[s.Policy.KeyFor(events.ForCandidate, tree)]
	t.Tested, t.Passed, t.Failed = t.Passed || t.Failed, t.Passed || unjudged.Passed, t.Failed || unjudged.Failed
	return t
}

// Flakes returns what has flaked within flakeMemory.
func (s *State) Flakes() evidence.Flakes {
	flakes := evidence.Flakes{Unnamed: s.Time.Sub(s.GateCache.LastUnnamedFlake) < flakeMemory}
	for _, f := range s.GateCache.Flaky {
		if s.Time.Sub(f.At) < flakeMemory {
			flakes.Tests = append(flakes.Tests, f.Test)
		}
	}
	return flakes
}

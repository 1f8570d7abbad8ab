package projections

import (
	"time"

	"landfall/events"
	"landfall/projections/evidence"
)

const (
	// maxGateResults bounds the trees in the cache. Evicting one only costs another run of the gate.
	maxGateResults = 4096
	// flakeMemory is how long after a flake more failures in a row are needed to call a tree red.
	flakeMemory = 24 * time.Hour
)

// GateCache holds the gate's results for each tree, keyed by the tree and the gate's settings.
type GateCache struct {
	Results map[events.Digest]evidence.Tally
	// Order holds the keys of Results, oldest first.
	Order []events.Digest
	// LastDuration is the wall time of the last green run.
	LastDuration time.Duration
	// LastFlake is when a tree was last found to both pass and fail.
	LastFlake time.Time
	// RunnerHasReported is set once a run has named its tests.
	RunnerHasReported bool
	// NoHooks is set if the base was last found green only without the test runners' hooks.
	NoHooks bool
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
			tally.LastGreen, g.LastDuration = seq, time.Duration(run.WallMS)*time.Millisecond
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
	t.RedsNeeded = 2
	if s.RecentlyFlaky() {
		t.RedsNeeded = 4
	}
	return t
}

// RecentlyFlaky reports whether a tree has both passed and failed within flakeMemory.
func (s *State) RecentlyFlaky() bool { return s.Time.Sub(s.GateCache.LastFlake) < flakeMemory }

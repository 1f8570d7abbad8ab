package projections

import (
	"time"

	"landfall/events"
	"landfall/projections/evidence"
)

const (
	// maxGateResults bounds the results that are remembered. Forgetting one only costs a run.
	maxGateResults = 4096
	// flakeMemory is how long after a flake a red has to reproduce more often.
	flakeMemory = 24 * time.Hour
)

// GateCache remembers what the gate has said of each tree.
type GateCache struct {
	Results map[events.Digest]evidence.Tally
	// Order holds the keys of Results, oldest first.
	Order []events.Digest
	// LastDuration is the wall time of the last green run.
	LastDuration time.Duration
	// LastFlake is when a tree last gave both answers.
	LastFlake time.Time
}

func (g *GateCache) record(seq events.Seq, runs ...events.CommandRun) {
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
			tally.LastGreen, g.LastDuration = seq, time.Duration(run.WallMS)*time.Millisecond
		}
		g.Results[run.Key] = tally
	}
	for len(g.Order) > maxGateResults {
		delete(g.Results, g.Order[0])
		g.Order = g.Order[1:]
	}
}

// Tally returns what is known of a tree under the present gate settings.
func (s *State) Tally(tree events.SHA) evidence.Tally {
	t := s.GateCache.Results[s.Policy.GateKey(tree)]
	t.RedsNeeded = 2
	if s.RecentlyFlaky() {
		t.RedsNeeded = 4
	}
	return t
}

// RecentlyFlaky reports whether a tree has lately given both answers.
func (s *State) RecentlyFlaky() bool { return s.Time.Sub(s.GateCache.LastFlake) < flakeMemory }

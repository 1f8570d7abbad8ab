package projections

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// BusyBase is the track that notices a base which moves faster than the gate can run. Each run then
// ends on a tree that is out of date, and nothing lands. Its stop holds nothing, and ends with the next landing.
type BusyBase struct {
	// Wasted counts the jobs in a row that a commit to the base has made useless.
	Wasted int
	Stop   *Stop
}

func (*BusyBase) check(*State, events.Event) error { return nil }
func (*BusyBase) offers(*State, time.Time) []offer { return nil }
func (*BusyBase) records(*State) []events.Event    { return nil }

func (b *BusyBase) apply(s *State, e events.Event, ended *RunningJob) {
	checked, isCheck := e.Data.(events.BaseChecked)
	_, landed := e.Data.(events.Swapped)
	switch {
	case landed, isCheck && checked.Base.Tree == s.Base.Tree && s.Train == nil, b.Wasted > 0 && !s.needsQuietBase():
		*b = BusyBase{}
	case ended != nil && s.wasOutrun(e, ended):
		b.Wasted++
		if b.Stop == nil && b.Wasted >= s.Policy.Resilience.MaxConsecutiveFailures {
			b.Stop = newStop(e, events.ReasonBaseBusy, s.busyAdvice(b.Wasted, e.Time.Sub(ended.Since)))
		}
	}
}

// needsQuietBase reports whether anything waits for a run of the gate that no commit to the base overtakes.
func (s *State) needsQuietBase() bool {
	return s.Base.Red != nil || !s.Base.GateHasPassed || slices.ContainsFunc(s.live(), func(st *Story) bool { return st.Work != nil })
}

// wasOutrun reports whether a job came to nothing because the base moved while it ran.
func (s *State) wasOutrun(e events.Event, run *RunningJob) bool {
	switch d := e.Data.(type) {
	case events.Interrupted:
		return run.Kind == events.JobApply && s.Base.Since.After(run.Since)
	case events.SwapLost:
		return d.Moved
	case events.BaseChecked:
		return d.Base.Tree != s.Base.Tree && (!d.Green || s.Base.Red != nil)
	default:
		return false
	}
}

func (s *State) busyAdvice(times int, took time.Duration) string {
	ownBranch := "give Landfall a base branch of its own and merge that into " + s.Policy.Base
	if s.Policy.Remote != "" {
		ownBranch += ", as forge.trunk does"
	}
	return fmt.Sprintf("%[1]s moves faster than the gate runs, so nothing can land: it has moved during the last %[2]s. "+
		"Leave %[1]s alone for about %[3]s (commit on another branch meanwhile), or %[4]s, or make the gate faster. Landfall keeps trying",
		s.Policy.Base, wording.Count(times, "run"), max(time.Second, (2*took).Round(time.Second)), ownBranch)
}

func (b *BusyBase) attention(s *State) []Attention {
	if b.Stop == nil {
		return nil
	}
	return []Attention{{Subject: s.Policy.Base, Wait: *b.Stop.wait("git switch -c my-work"), stop: b.Stop}}
}

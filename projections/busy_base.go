package projections

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// BusyBase is the subsystem that notices when the base branch gets commits faster than the gate can run. Every run
// then ends on an outdated tree, and nothing lands. Its stop only informs the user: it blocks no job, and ends with
// the next landing.
type BusyBase struct {
	// Wasted counts the consecutive jobs whose result was outdated by a commit to the base.
	Wasted int
	Stop   *Stop
}

func (*BusyBase) check(*State, events.Event) error         { return nil }
func (*BusyBase) neededJobs(*State, time.Time) []neededJob { return nil }
func (*BusyBase) dueEvents(*State) []events.Event          { return nil }

func (b *BusyBase) apply(s *State, e events.Event, ended *RunningJob) {
	checked, isCheck := e.Data.(events.BaseChecked)
	_, landed := e.Data.(events.Swapped)
	switch {
	case landed, isCheck && checked.Base.Tree == s.Base.Tree && s.Train == nil, b.Wasted > 0 && !needsQuietBase(s):
		*b = BusyBase{}
	case ended != nil && wastedByBaseMove(s, e, ended):
		b.Wasted++
		if b.Stop == nil && b.Wasted >= s.Policy.Resilience.MaxConsecutiveFailures {
			b.Stop = newStop(e, events.ReasonBaseBusy, busyBaseAdvice(s, b.Wasted, e.Time.Sub(ended.Since)))
		}
	}
}

// needsQuietBase reports whether any progress depends on a gate run during which the base does not move.
func needsQuietBase(s *State) bool {
	return s.Base.Red != nil || !s.Base.GateHasPassed || slices.ContainsFunc(s.liveStories(), func(st *Story) bool { return st.Work != nil })
}

// wastedByBaseMove reports whether a job's result is useless because the base moved while it ran.
func wastedByBaseMove(s *State, e events.Event, job *RunningJob) bool {
	switch d := e.Data.(type) {
	case events.Interrupted:
		return job.Kind == events.JobApply && s.Base.Since.After(job.Since)
	case events.SwapLost:
		return d.Moved
	case events.BaseChecked:
		return d.Base.Tree != s.Base.Tree && (!d.Green || s.Base.Red != nil)
	default:
		return false
	}
}

func busyBaseAdvice(s *State, times int, took time.Duration) string {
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

package projections

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// Trunk is the protected branch that the base follows.
type Trunk struct {
	Branch string
	events.TrunkSeen
	// Last is the last attempt to follow the trunk, and Stop is set if it failed. RetryRequested asks for another
	// attempt even though nothing has changed.
	Last           events.Followed
	Stop           *Stop
	RetryRequested bool
}

// due reports whether the trunk should be followed now. A failed attempt is repeated when either branch
// has changed.
func (t *Trunk) due(s *State) bool {
	return t.Commit != "" && !s.Base.NeedsRescan && !s.Train.swapping() &&
		(t.Last.Trunk != t.Commit || t.Last.Postponed && !s.ReviewsOnForge() || t.Stop != nil && (t.RetryRequested || t.Last.Merged != t.Merged || t.Last.Base.Commit != s.Base.Commit))
}

// ReviewsOnForge reports whether a story has a pull request to the base, or is about to get one. If the base were
// rebased, that would show the base's old commits as its own.
func (s *State) ReviewsOnForge() bool {
	return s.Policy.Forge.PullRequests && slices.ContainsFunc(s.liveStories(), func(st *Story) bool {
		return st.Work != nil && st.Work.Revert == nil && (st.Work.Phase == PhaseJudge || st.Work.Phase == PhaseAccepted)
	})
}

func (t *Trunk) followed(e events.Event, d events.Followed) {
	t.Last, t.RetryRequested = d, false
	if d.Problem == "" {
		t.Stop = nil
	} else {
		t.Stop = keptStop(t.Stop, e, events.ReasonTrunk, d.Problem)
	}
}

func (t *Trunk) attention(s *State) []Attention {
	if t.Stop == nil {
		return nil
	}
	remote, base := wording.ShellQuote(s.Policy.Remote), wording.ShellQuote(s.Policy.Base)
	command := fmt.Sprintf("git fetch %[1]s && git switch --detach %[1]s/%[2]s && git merge %[1]s/%[3]s && git push %[1]s HEAD:%[2]s",
		remote, base, wording.ShellQuote(t.Branch))
	if s.Policy.Merge.Squashes() {
		onto := remote + "/" + wording.ShellQuote(t.Branch)
		if t.Last.Taken != "" {
			onto = "--onto " + onto + " " + t.Last.Taken.Short()
		}
		command = fmt.Sprintf("git fetch %[1]s && git switch --detach %[1]s/%[2]s && git rebase %[3]s && git push --force-with-lease %[1]s HEAD:%[2]s",
			remote, base, onto)
	}
	return []Attention{{Subject: t.Branch, Wait: *t.Stop.wait(command), stop: t.Stop}}
}

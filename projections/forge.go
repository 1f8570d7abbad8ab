package projections

import (
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// Forge is the subsystem for what a fleet shares with a team: the git remote, and the forge that hosts its issues and
// pull requests.
type Forge struct {
	Outages map[events.Service]*Outage
	// Pulls are the candidates' pull requests that have yet to be closed.
	Pulls []*Pull
	Trunk Trunk
}

func (*Forge) check(s *State, e events.Event) error {
	switch d := e.Data.(type) {
	case events.Outage:
		if !s.Forge.OutageChanged(d) {
			return refusef("the log already records this state of the %s", d.Service)
		}
	case events.PullSeen:
		if e.Story == "" || d.State == events.PullMerged && s.Train.swapping() {
			return refusef("until the swap is recorded, nobody can tell who merged pull request %d", d.Number)
		}
	case events.FollowIntent:
		if d.From != s.Base.Commit || s.Train.swapping() || !s.Tally(d.To.Tree).Green() {
			return refusef("%s has moved, or the tree of %s has not passed the gate", s.Policy.Base, d.To.Commit.Short())
		}
	}
	return nil
}

func (f *Forge) apply(s *State, e events.Event, ended *RunningJob) {
	switch d := e.Data.(type) {
	case events.Failure:
		if ended != nil && ended.Kind == events.JobUpdateBoard && d.Kind.External() {
			s.setPendingReason(d.Message)
		}
	case events.Outage:
		f.applyOutage(s, e, d)
	case events.Swapped:
		delete(f.Outages, events.ServiceBase)
	case events.Recheck:
		s.clearPushBackoffs()
		f.Trunk.RetryRequested = f.Trunk.Stop != nil
	case events.Configured:
		f.Outages = nil
		if !d.Policy.Forge.PullRequests {
			f.Pulls = nil
		}
		if f.Trunk.Branch != d.Policy.Forge.Trunk {
			f.Trunk = Trunk{Branch: d.Policy.Forge.Trunk}
		}
	case events.BoardAdvanced:
		for _, id := range d.Stories {
			if st := s.Story(id); st != nil && !s.BoardIsBehind(id) {
				st.PendingStatus = nil
				s.reindex(st)
			}
		}
	case events.PullSeen:
		f.applyPull(s, e, d)
	case events.Applied:
		for _, pull := range f.Pulls {
			if pull.Story == e.Story && pull.Commit == d.Candidate {
				pull.Landing, pull.Since = d.Commit, e.Time
			}
		}
	case events.TrunkSeen:
		if d.Merged != f.Trunk.Merged {
			s.clearPushBackoffs() // The pull request has left any merge queue.
		}
		f.Trunk.TrunkSeen = d
	case events.Followed:
		f.Trunk.followed(e, d)
	}
}

func (f *Forge) neededJobs(s *State, now time.Time) []neededJob {
	if !f.Trunk.due(s) {
		return nil
	}
	return []neededJob{s.scheduler(now).serialJob(events.JobFollow, f.outageWait(events.ServiceRemote))}
}

func (*Forge) dueEvents(*State) []events.Event { return nil }

func (f *Forge) attention(s *State) []Attention {
	return slices.Concat(f.outageAttention(s), f.Trunk.attention(s), f.pullAttention(s))
}

func (s *State) setPendingReason(why string) {
	for _, st := range s.liveStories() {
		if st.PendingStatus != nil {
			st.PendingStatus.Message = why
		}
	}
}

// editCommand returns the command that opens a story for editing.
func (s *State) editCommand(card *events.Card) string {
	if s.Policy.Board.OnForge() {
		return "gh issue view --web " + wording.ShellQuote(card.Path)
	}
	return "$EDITOR " + wording.ShellQuote(card.Path)
}

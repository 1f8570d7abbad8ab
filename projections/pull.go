package projections

import (
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// The waits of a candidate at its pull request.
const (
	WaitPull         WaitCode = "pull-request"
	WaitChecks       WaitCode = "checks-pending"
	WaitChecksFailed WaitCode = "checks-failed"
	WaitPullChanged  WaitCode = "pull-request-changed"
)

// A Pull is the pull request of one candidate.
type Pull struct {
	Story events.StoryID
	events.PullSeen
	// Landing is set once Landfall has landed the candidate.
	Landing events.SHA
	Since   time.Time
}

// reviewBranch names the branch of an accepted candidate's pull request, or nothing if the work needs none.
// It is new for each candidate, so no review or check can carry over to another commit.
func (s *State) reviewBranch(w *Work) string {
	if !s.Policy.Forge.PullRequests || w == nil || w.Revert != nil || w.Phase != PhaseAccepted {
		return ""
	}
	return fmt.Sprintf("landfall/review/%s-%d", s.waveID(w), w.Candidate.FirstHandoff)
}

// isCurrent reports whether a branch is that of the pull request for the story's candidate.
func (s *State) isCurrent(st *Story, branch string) bool {
	return branch != "" && s.reviewBranch(st.Work) == branch
}

// mayPropose reports whether a candidate may be pushed as a branch. CI runs that with the team's
// secrets, and protected paths tell CI what to do, so a person reads a change to those first.
func (c *Candidate) mayPropose() bool { return len(c.Protected) == 0 || c.Approved }

func (s *State) pullAt(branch string) *Pull {
	for _, pull := range s.Forge.Pulls {
		if pull.Branch == branch {
			return pull
		}
	}
	return nil
}

func (s *State) foldPull(e events.Event, d events.PullSeen) {
	st, pull := s.Story(e.Story), s.pullAt(d.Branch)
	if st == nil {
		return
	}
	defer s.touch(st)
	if pull == nil {
		pull = &Pull{Story: st.ID}
		s.Forge.Pulls = append(s.Forge.Pulls, pull)
	}
	was := pull.PullSeen
	if pull.PullSeen = d; pull.Landing == "" {
		pull.Since = e.Time
	}
	if d.State != events.PullOpen {
		s.Forge.Pulls = slices.DeleteFunc(s.Forge.Pulls, func(p *Pull) bool { return p == pull })
	}
	if d.State == events.PullMerged && pull.Landing == "" && st.Landing == nil {
		s.mergedByHand(e, st, d.URL)
	}
	// An approval that no longer stands on the forge is void. So is one of a commit that
	// has since been objected to or has failed a check, so that it can be rejected.
	lapsed := len(was.Approvers) > 0 && len(d.Approvers) == 0 || len(d.Objectors) > 0 ||
		len(was.Failed) == 0 && len(d.Failed) > 0 || was.Head != d.Head && d.Head != d.Commit
	if lapsed && s.isCurrent(st, d.Branch) {
		st.Work.Candidate.Approved = false
	}
}

// mergedByHand ends the work on a story that a person has delivered, and owes the board its close.
func (s *State) mergedByHand(e events.Event, st *Story, url string) {
	st.Work, st.Saved, st.Stops, st.Since = nil, SavedWork{}, nil, e.Time
	if len(st.Cards) > 0 && !st.closed() {
		st.PendingStatus = &PendingStatus{Status: events.StatusDone, Notice: Notice{Message: url + " was merged by hand", Since: e.Time}}
	}
}

// pullWait says why a candidate's pull request holds it. The approval itself is the merge gate's affair.
func (s *State) pullWait(st *Story) *Wait {
	branch := s.reviewBranch(st.Work)
	if branch == "" {
		return nil
	}
	reject := "landfall reject --reason \"…\" " + wording.ShellQuote(st.ID)
	switch pull := s.pullAt(branch); {
	case pull == nil && !st.Work.Candidate.mayPropose():
		return waitf(WaitApproval, st.Since, "%s waits for approval before CI may run it in a pull request, because %s",
			st.Work.Candidate.Commit.Short(), s.approvalCause(st.Work)).do(st.approveCommand())
	case pull == nil:
		return waitf(WaitPull, st.Since, "its pull request has yet to be opened")
	case pull.Head != pull.Commit:
		return waitf(WaitPullChanged, pull.Since, "someone has pushed to %s, and Landfall lands only what it has proved: merge it by hand, or reject it", pull.URL).do(reject)
	case len(pull.Failed) > 0:
		return waitf(WaitChecksFailed, pull.Since, "%s failed on %s: run that again, or reject it", wording.List(pull.Failed), pull.URL).do(reject)
	case s.needsApproval(st.Work):
		return waitf(WaitApproval, st.Since, "%s waits for a review by %s", pull.URL, wording.List(s.Policy.Forge.Approvers)).do(st.approveCommand())
	case len(pull.Pending) > 0:
		return waitf(WaitChecks, pull.Since, "waits for %s on %s", wording.List(pull.Pending), pull.URL)
	default:
		return nil
	}
}

func (s *State) pullAttention() (all []Attention) {
	for _, pull := range s.Forge.Pulls {
		if st := s.Story(pull.Story); s.isCurrent(st, pull.Branch) {
			if wait := s.pullWait(st); wait != nil && (wait.Code == WaitPullChanged || wait.Code == WaitChecksFailed) {
				all = append(all, Attention{Story: st.ID, Wait: *wait})
			}
		}
	}
	return all
}

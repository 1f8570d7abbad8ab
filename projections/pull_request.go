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

// ReviewBranchPrefix begins the name of the branch of each candidate's pull request.
const ReviewBranchPrefix = "landfall/review/"

// A Pull is the pull request of one candidate.
type Pull struct {
	Story events.StoryID
	events.PullSeen
	// Landing is set once Landfall has landed the candidate.
	Landing events.SHA
	Since   time.Time
	// ChecksSince is when the checks that it waits for last changed, and Stop is set while they are overdue.
	ChecksSince time.Time
	Stop        *Stop
}

// WaitsForSameChecks reports whether seen shows no progress of the checks since the pull request was last recorded.
func (p *Pull) WaitsForSameChecks(seen events.PullSeen) bool {
	return p.Number == seen.Number && !p.Restarting && slices.Equal(p.Pending, seen.Pending) && slices.Equal(p.Missing, seen.Missing)
}

// reviewBranch names the branch of an accepted candidate's pull request. It returns "" if the work needs none. Each
// candidate gets a new branch, so that no review or check can carry over to another commit.
func (s *State) reviewBranch(w *Work) string {
	if !s.Policy.Forge.PullRequests || w == nil || w.Revert != nil || w.Phase != PhaseAccepted {
		return ""
	}
	return ReviewBranchPrefix + fmt.Sprintf("%s-%d", s.waveID(w), w.Candidate.FirstHandoff)
}

// isCurrentPull reports whether a branch is that of the pull request for the story's candidate.
func (s *State) isCurrentPull(st *Story, branch string) bool {
	return branch != "" && s.reviewBranch(st.Work) == branch
}

// mayOpenPull reports whether a candidate may be pushed as a branch. CI runs pushed branches with the team's secrets,
// and protected paths control what CI does, so a person must approve a change to those first.
func (c *Candidate) mayOpenPull() bool { return len(c.Protected) == 0 || c.Approved }

func (f *Forge) pullAt(branch string) *Pull {
	for _, pull := range f.Pulls {
		if pull.Branch == branch {
			return pull
		}
	}
	return nil
}

func (f *Forge) applyPull(s *State, e events.Event, d events.PullSeen) {
	st, pull := s.Story(e.Story), f.pullAt(d.Branch)
	if st == nil {
		return
	}
	defer s.reindex(st)
	if pull == nil {
		pull = &Pull{Story: st.ID}
		f.Pulls = append(f.Pulls, pull)
	}
	was := pull.PullSeen
	if !pull.WaitsForSameChecks(d) {
		pull.ChecksSince = e.Time
	}
	if d.Overdue == nil {
		pull.Stop = nil
	} else {
		pull.Stop = keptStop(pull.Stop, e, events.ReasonChecksOverdue, d.Overdue.Message)
	}
	pull.PullSeen = d
	if pull.Landing == "" {
		pull.Since = e.Time
	}
	if d.State != events.PullOpen {
		f.Pulls = slices.DeleteFunc(f.Pulls, func(p *Pull) bool { return p == pull })
	}
	if d.State == events.PullMerged && pull.Landing == "" && st.Landing == nil {
		st.mergedByHand(e, d.URL)
	}
	// The approval is void if it was withdrawn on the forge. It is also void if a reviewer has since requested
	// changes, a check has failed or someone has pushed, so that the candidate can be rejected.
	lapsed := len(was.Approvers) > 0 && len(d.Approvers) == 0 || len(d.Objectors) > 0 ||
		len(was.Failed) == 0 && len(d.Failed) > 0 || was.Head != d.Head && d.Head != d.Commit
	if lapsed && s.isCurrentPull(st, d.Branch) {
		st.Work.Candidate.Approved = false
	}
}

// mergedByHand ends the work on a story whose pull request a person has merged, and marks its card to be set to done.
func (st *Story) mergedByHand(e events.Event, url string) {
	st.Work, st.Saved, st.Stops, st.Since = nil, SavedWork{}, nil, e.Time
	if len(st.Cards) > 0 && !st.closedOnBoard() {
		st.PendingStatus = &PendingStatus{Status: events.StatusDone, Notice: Notice{Message: url + " was merged by hand", Since: e.Time}}
	}
}

// pullWait says why a candidate's pull request keeps it from landing. Whether it is approved is decided by
// needsApproval, as for any candidate.
func (f *Forge) pullWait(s *State, st *Story) *Wait {
	branch := s.reviewBranch(st.Work)
	if branch == "" {
		return nil
	}
	reject := "landfall reject --reason \"…\" " + wording.ShellQuote(st.ID)
	switch pull := f.pullAt(branch); {
	case pull == nil && !st.Work.Candidate.mayOpenPull():
		return waitf(WaitApproval, st.Since, "%s waits for approval before CI may run it in a pull request, because %s",
			st.Work.Candidate.Commit.Short(), s.approvalCause(st.Work)).withCommand(st.approveCommand())
	case pull == nil:
		return waitf(WaitPull, st.Since, "its pull request has yet to be opened")
	case pull.Head != pull.Commit:
		return waitf(WaitPullChanged, pull.Since,
			"someone has pushed to %s, and Landfall lands only what it has proved: merge it by hand, or reject it", pull.URL).withCommand(reject)
	case len(pull.Failed) > 0:
		return waitf(WaitChecksFailed, pull.Since, "%s failed on %s: run that again, or reject it", wording.List(pull.Failed), pull.URL).withCommand(reject)
	case pull.Stop != nil:
		return pull.Stop.wait("landfall doctor")
	case s.needsApproval(st.Work):
		return waitf(WaitApproval, st.Since, "%s waits for a review by %s", pull.URL, wording.List(s.Policy.Forge.Approvers)).withCommand(st.approveCommand())
	case len(pull.Pending)+len(pull.Missing) > 0:
		return waitf(WaitChecks, pull.Since, "waits for %s on %s", wording.List(slices.Concat(pull.Pending, pull.Missing)), pull.URL)
	default:
		return nil
	}
}

// overdueWait returns the story's wait if that is for checks which are not coming, and otherwise nil.
func (f *Forge) overdueWait(s *State, st *Story) *Wait {
	if wait := f.pullWait(s, st); wait != nil && wait.Code == WaitCode(events.ReasonChecksOverdue) {
		return wait
	}
	return nil
}

func (f *Forge) pullAttention(s *State) (all []Attention) {
	for _, pull := range f.Pulls {
		if st := s.Story(pull.Story); s.isCurrentPull(st, pull.Branch) {
			if wait := f.pullWait(s, st); wait != nil && (wait.Code == WaitPullChanged || wait.Code == WaitChecksFailed) {
				all = append(all, Attention{Story: st.ID, Wait: *wait})
			} else if f.overdueWait(s, st) != nil {
				all = append(all, Attention{Story: st.ID, Wait: *wait, stop: pull.Stop})
			}
		}
	}
	return all
}

package projections

import (
	"cmp"
	"strings"

	"landfall/events"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// needsApproval reports whether an accepted candidate waits at the merge gate.
func (s *State) needsApproval(w *Work) bool {
	return w.Phase == PhaseAccepted && !w.IsPlainRevert() && !w.Candidate.Approved && s.approvalCause(w) != ""
}

// approvalCause says why a candidate needs a person's approval. It returns "" if it needs none.
func (s *State) approvalCause(w *Work) string {
	switch {
	case w.Candidate.LostTests != "" || len(w.Candidate.Protected) > 0:
		return evidence.WhyApproval(w.Candidate.LostTests, w.Candidate.Protected)
	case s.Policy.Merge.RequireHumanApproval:
		return "merge.require_human_approval is on"
	case !s.Policy.Merge.Auto:
		return "merge.auto is off"
	default:
		return ""
	}
}

// pendingApproval returns the approval gate at which a story's candidate waits, or "" if it waits at none.
func (s *State) pendingApproval(st *Story) events.ApprovalGate {
	switch {
	case st.Work == nil:
		return ""
	case st.stopFor(events.ReasonUnverifiable) != nil:
		return events.UnverifiableApproval
	case s.needsApproval(st.Work) && !s.Train.isLanding(st.ID):
		return events.MergeApproval
	default:
		return ""
	}
}

// ApprovalOf returns the approval of the story's waiting candidate. If sha is given, it must name that candidate.
func (s *State) ApprovalOf(st *Story, sha string) events.Approval {
	var waiting events.SHA
	if st.Work != nil {
		waiting = st.Work.Candidate.Commit
	}
	return events.Approval{Gate: s.pendingApproval(st), Target: ExpandTarget(sha, waiting)}
}

// RejectionOf returns the rejection of the story's waiting candidate. If sha is given, it must name that candidate.
func (s *State) RejectionOf(st *Story, sha, reason string) events.Rejection {
	waiting := s.ApprovalOf(st, sha)
	return events.Rejection{Gate: cmp.Or(waiting.Gate, events.MergeApproval), Target: waiting.Target, Reason: reason}
}

func (st *Story) approveCommand() string {
	id := wording.ShellQuote(st.ID)
	if st.Work == nil {
		return "landfall story show " + id
	}
	sha := "--sha " + st.Work.Candidate.Commit.Short()
	if strings.HasPrefix(id, "-- ") {
		return "landfall approve " + sha + " " + id
	}
	return "landfall approve " + id + " " + sha
}

package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"landfall/events"
)

// ReleaseState says how far the head of the base is from being released.
type ReleaseState string

// The states of a release.
const (
	Unreleased       ReleaseState = "unreleased"
	ReleaseApproved  ReleaseState = "approved"
	ReleasePromoting ReleaseState = "promoting"
	ReleaseTagging   ReleaseState = "tagging"
	ReleaseEscalated ReleaseState = "escalated"
	Released         ReleaseState = "released"
)

// A ReleaseView is the state of releasing at one moment. It shares no memory with the State.
type ReleaseView struct {
	State ReleaseState `json:"state"`
	// Reason says why the head is not released. Its command, if any, approves it.
	Reason   *Wait            `json:"reason"`
	Base     string           `json:"base"`
	Remote   string           `json:"remote,omitempty"`
	Head     events.SHA       `json:"head"`
	Settings events.Release   `json:"settings"`
	Approval *ReleaseApproval `json:"approval"`
	// Last is the running promotion, or else the last one. Released is the last commit that was promoted
	// successfully.
	Last     *Promotion `json:"last_promotion"`
	Released events.SHA `json:"released,omitempty"`
	// Gap is set if a later promotion than Last may be among lost events.
	Gap *ReleaseGap `json:"-"`
	// ChosenTag is set once the head's tag no longer follows from Settings.Tag and the Time. It is empty for no tag.
	ChosenTag *string   `json:"-"`
	Time      time.Time `json:"-"`
	// Moved has, for commits of a rewritten base, the landings whose changes they hold.
	Moved map[events.SHA][]Landing `json:"-"`
}

// ReleaseView returns the state of releasing.
func (s *State) ReleaseView(now time.Time) ReleaseView {
	r := &s.Release
	view := ReleaseView{Base: s.Policy.Base, Remote: s.Policy.Remote, Head: s.Base.Commit, Settings: s.Policy.Release, Released: r.Released}
	view.State, view.Reason = r.stateAndReason(s, now)
	view.Time, view.Moved = now, map[events.SHA][]Landing{}
	for _, l := range s.Totals.Landings {
		if l.Moved != "" {
			view.Moved[l.Moved] = append(view.Moved[l.Moved], l)
		}
	}
	switch {
	case r.Approval != nil:
		view.Approval, view.ChosenTag = new(*r.Approval), new(r.Approval.Tag)
	case r.promoting():
		view.ChosenTag = new(r.Last.Tag)
	case r.isReleased(s):
		view.ChosenTag = new("")
	}
	if r.Gap != nil {
		view.Gap = new(*r.Gap)
	}
	if r.Last != nil {
		view.Last = new(*r.Last)
		view.Last.Results = slices.Clone(r.Last.Results)
	}
	return view
}

func (r *Release) stateAndReason(s *State, now time.Time) (ReleaseState, *Wait) {
	head := s.Base.Commit.Short()
	approve := "landfall release approve " + head
	switch {
	case r.promoting():
		return ReleasePromoting, cmp.Or(s.deadJobWait(func(job *RunningJob) bool { return job.Kind == events.JobPromote }),
			waitf(WaitRunning, r.Last.Began, "the promotion of %s is in its %s step", r.Last.Commit.Short(), r.Last.Step))
	case r.tagIs(TagDue):
		return ReleaseTagging, cmp.Or(s.deadJobWait(func(job *RunningJob) bool { return job.Kind == events.JobTag }), r.neededJobs(s, now)[0].wait,
			waitf(WaitQueued, r.Last.Ended, "%s is released, and drive tags it %s next", r.Last.Commit.Short(), r.Last.Tag))
	case r.Stop != nil && r.tagIs(TagFailed):
		return ReleaseEscalated, r.Stop.wait("landfall release tag")
	case r.Stop != nil:
		return ReleaseEscalated, r.Stop.wait(approve)
	case r.Approval != nil:
		return ReleaseApproved, cmp.Or(r.neededJobs(s, now)[0].wait, waitf(WaitQueued, r.Approval.At, "%s is approved, and drive promotes it next", head))
	case r.isReleased(s):
		return Released, nil
	case s.headIsRed():
		return Unreleased, s.baseRedWait()
	case s.pendingRevert() != nil:
		return Unreleased, s.revertWait()
	case r.Voided != nil:
		return Unreleased, waitf(WaitApproval, s.Base.Since, "%s", VoidedMessage(*r.Voided)).withCommand(approve)
	default:
		return Unreleased, waitf(WaitApproval, s.Base.Since, "%s is not approved for release", head).withCommand(approve)
	}
}

// Previous returns the commit that is currently released, given the tip of the release branch ("" if the branch is
// missing). That is the tip itself, unless an unsuccessful promotion left the branch there.
func (v *ReleaseView) Previous(tip events.SHA) events.SHA {
	if p := v.Last; p != nil && !p.Promoted && p.Branch == v.Settings.Branch && (tip == p.Commit || tip == p.From) {
		return p.Previous
	}
	return cmp.Or(tip, v.Released)
}

// A Batch is what a release of the head would add, oldest first.
type Batch struct {
	// Tip is the tip of the release branch, and Previous the commit that is currently released. Either is empty if
	// there is none.
	Tip      events.SHA `json:"tip,omitempty"`
	Previous events.SHA `json:"previous,omitempty"`
	// SinceTag is the tag that a first release starts from. Nothing shows that it was deployed, so it is not Previous.
	SinceTag string `json:"since_tag,omitempty"`
	// Tag is the name that the head is to be tagged with. TagConflict says why it cannot be, if another tag is in the way.
	Tag         string `json:"tag,omitempty"`
	TagConflict string `json:"tag_conflict,omitempty"`
	// Unfinished is set if a promotion moved the branch to Tip, and is not known to have succeeded.
	Unfinished bool `json:"unfinished,omitempty"`
	// Diverged is set if the release branch has commits that the head lacks.
	Diverged bool `json:"diverged"`
	// Stories are landings and reverts, and Commits the others, without Landfall's updates of the board.
	Stories []BatchEntry `json:"stories"`
	Commits []BatchEntry `json:"commits"`
	// Truncated is set if older commits are left out.
	Truncated bool `json:"truncated"`
}

// A BatchEntry is one first-parent commit of the base.
type BatchEntry struct {
	Commit  events.SHA     `json:"commit"`
	Story   events.StoryID `json:"story,omitempty"`
	Subject string         `json:"subject"`
}

// Notes returns the release notes, in Markdown.
func (b *Batch) Notes() string {
	var sections []string
	add := func(heading string, entries []BatchEntry) {
		if len(entries) == 0 {
			return
		}
		lines := []string{"## " + heading}
		for _, entry := range entries {
			lines = append(lines, fmt.Sprintf("- %s (%s)", entry.Subject, entry.Commit.Short()))
		}
		sections = append(sections, strings.Join(lines, "\n"))
	}
	add("Stories", b.Stories)
	add("Other commits", b.Commits)
	if b.Truncated {
		sections = append(sections, "Older commits are left out.")
	}
	return strings.Join(sections, "\n\n")
}

// VoidedMessage says why an approval to release no longer counts.
func VoidedMessage(d events.ReleaseVoided) string {
	return fmt.Sprintf("the approval to release %s is void: %s", d.Commit.Short(), d.Reason)
}

package explain

import (
	"slices"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A StoryDetail is what a person needs in order to decide about a story.
type StoryDetail struct {
	Contract events.Contract `json:"contract"`
	Tries    []Attempt       `json:"tries"`
	// Commit is the candidate that is waiting, or that landed. The next five fields describe it.
	Commit  events.SHA      `json:"candidate,omitempty"`
	Base    events.SHA      `json:"base,omitempty"`
	Files   []FileChange    `json:"files,omitempty"`
	Handoff *events.Handoff `json:"handoff,omitempty"`
	Verdict *events.Verdict `json:"verdict,omitempty"`
	// Hold is set if a train has lost tests with it.
	Hold    *events.Hold   `json:"hold,omitempty"`
	History []events.Event `json:"history"`
}

// A FileChange counts the lines that a diff adds to and deletes from one file.
type FileChange struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
	// Mark says why the file deserves a closer look, if it does.
	Mark string `json:"mark,omitempty"`
}

// Detail builds the story's detail from the events that History lists. The caller fills in Files from git.
func (d StoryRefs) Detail(history []events.Event) StoryDetail {
	c := StoryDetail{Contract: d.Contract, Tries: Attempts(d.Story, history), Commit: d.Candidate, Base: d.Base, History: history}
	var handoff events.Seq
	for _, e := range history {
		switch data := e.Data.(type) {
		case events.Dispatch:
			if d.Landed {
				c.Contract = data.Contract
			}
		case events.Handoff:
			if d.Landed || data.Commit == c.Commit {
				c.Handoff, c.Commit, c.Base, handoff = &data, data.Commit, data.Base, e.Seq
			}
		case events.TrainGated:
			if data.Hold != nil && data.Hold.Commit == c.Commit {
				c.Hold = data.Hold
			}
		case events.Verdict:
			if data.Commit == c.Commit {
				c.Verdict = &data
			}
		}
	}
	// That handoff is shown in full, so no attempt repeats it.
	for i := range c.Tries {
		c.Tries[i].Remarks = slices.DeleteFunc(c.Tries[i].Remarks, func(r Remark) bool { return r.Seq == handoff })
	}
	if c.Hold != nil && c.Hold.Commit != c.Commit {
		c.Hold = nil
	}
	return c
}

// Points returns what the host has found out about the candidate.
func (c StoryDetail) Points() (points []evidence.Point) {
	if c.Handoff != nil {
		points = evidence.Points(*c.Handoff)
	}
	if c.Hold != nil {
		points = append(points, evidence.HoldPoint(*c.Hold))
	}
	return points
}

// Mark says why a file of the candidate deserves a closer look, if it does.
func (c StoryDetail) Mark(path string) string {
	switch h := c.Handoff; {
	case h != nil && slices.Contains(h.Protected, path):
		return "protected"
	case h != nil && slices.Contains(h.ChangedTests, path):
		return "existing test"
	default:
		return ""
	}
}

// StoryRefs lists the commits and events from which a StoryDetail is built.
type StoryRefs struct {
	Story    events.StoryID
	Contract events.Contract
	// Candidate is a live story's current commit, and Base the commit that it is built on.
	Base, Candidate events.SHA
	Landed          bool
	History         []events.Seq
	// Remote is where to fetch the commits that other clones made. It is empty if there is no remote, or it is
	// unreachable.
	Remote string
}

// RefsOf copies a story's references out of the state.
func RefsOf(s *projections.State, st *projections.Story) StoryRefs {
	d := StoryRefs{Story: st.ID, Contract: st.Card().Contract, Landed: st.Landing != nil, History: slices.Clone(st.Events)}
	if w := st.Work; w != nil && !w.IsPlainRevert() {
		d.Contract, d.Base, d.Candidate, d.Landed = w.EffectiveContract(), w.Base.Commit, w.Candidate.Commit, false
	}
	if !s.Forge.IsDown(events.ServiceRemote) {
		d.Remote = s.Policy.Remote
	}
	return d
}

package explain

import (
	"slices"

	"landfall/events"
	"landfall/projections"
)

// A StoryDetail is what a person needs in order to decide about a story.
type StoryDetail struct {
	Contract events.Contract `json:"contract"`
	Tries    []Attempt       `json:"tries"`
	// Commit is the candidate that waits, or that landed. The next four fields are about it.
	Commit  events.SHA      `json:"candidate,omitempty"`
	Base    events.SHA      `json:"base,omitempty"`
	Files   []FileChange    `json:"files,omitempty"`
	Handoff *events.Handoff `json:"handoff,omitempty"`
	Verdict *events.Verdict `json:"verdict,omitempty"`
	History []events.Event  `json:"history"`
}

// A FileChange is one line of a diff's summary.
type FileChange struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
	// Mark says why the file deserves a closer look, if it does.
	Mark string `json:"mark,omitempty"`
}

// Detail returns what a story's history says of its case. Only git can tell the Files.
func (d StoryRefs) Detail(history []events.Event) StoryDetail {
	c := StoryDetail{Contract: d.Contract, Tries: Attempts(d.Story, history), Commit: d.Candidate, Base: d.Base, History: history}
	for _, e := range history {
		switch data := e.Data.(type) {
		case events.Dispatch:
			if d.Landed {
				c.Contract = data.Contract
			}
		case events.Handoff:
			if d.Landed || data.Commit == c.Commit {
				c.Handoff, c.Commit, c.Base = &data, data.Commit, data.Base
			}
		case events.Verdict:
			if data.Commit == c.Commit {
				c.Verdict = &data
			}
		}
	}
	return c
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

// A StoryRefs says where to find what is known of one story.
type StoryRefs struct {
	Story    events.StoryID
	Contract events.Contract
	// Candidate is the commit that the story is at, if it is live, and Base what that stands on.
	Base, Candidate events.SHA
	Landed          bool
	History         []events.Seq
	// Remote has the commits that other clones made. It is empty if there is none, or it is out of reach.
	Remote string
}

// RefsOf returns where to find what is known of a story.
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

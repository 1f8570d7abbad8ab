package projections

import (
	"fmt"
	"slices"

	"landfall/events"
)

// A Dossier says where to find what is known of one story.
type Dossier struct {
	Story    events.StoryID
	Contract events.Contract
	// Candidate is the commit that the story is at, if it is live, and Base what that stands on.
	Base, Candidate events.SHA
	Landed          bool
	History         []events.Seq
	// Remote has the commits that other clones made. It is empty if there is none, or it is out of reach.
	Remote string
}

// Dossier returns where to find what is known of a story.
func (s *State) Dossier(st *Story) Dossier {
	d := Dossier{Story: st.ID, Contract: st.Card().Contract, Landed: st.Delivery != nil, History: slices.Clone(st.Events)}
	if w := st.Work; w != nil && !w.byGit() {
		d.Contract, d.Base, d.Candidate, d.Landed = w.contract(), w.Base.Commit, w.Candidate.Commit, false
	}
	if !s.IsOut(events.ServiceRemote) {
		d.Remote = s.Policy.Remote
	}
	return d
}

// OutputKind says what a stored text is.
type OutputKind string

// The kinds of output.
const (
	OutputPrompt     OutputKind = "prompt"
	OutputTranscript OutputKind = "transcript"
	OutputRun        OutputKind = "run"
)

// An Output is a text in the object store that an event names.
type Output struct {
	Seq     events.Seq    `json:"seq"`
	Job     events.JobID  `json:"job"`
	Attempt int           `json:"attempt"`
	Kind    OutputKind    `json:"kind"`
	Title   string        `json:"title"`
	Blob    events.Digest `json:"blob"`
}

// RunsOf returns the runs that an event reports.
func RunsOf(data events.Data) []events.CommandRun {
	switch d := data.(type) {
	case events.Handoff:
		return d.Runs
	case events.Refusal:
		return d.Runs
	case events.GateResult:
		if !d.Reused {
			return []events.CommandRun{d.CommandRun}
		}
	}
	return nil
}

// Outputs lists the prompts, transcripts and command outputs in a story's history, in order.
func Outputs(id events.StoryID, history []events.Event) (outputs []Output) {
	var count attemptCounter
	for _, e := range history {
		if d, ok := e.Data.(events.Receipt); ok && e.Story == id {
			count.add(d)
		}
		add := func(kind OutputKind, blob events.Digest, title string) {
			if count.number > 0 {
				title = fmt.Sprintf("attempt %d, %s", count.number, title)
			}
			outputs = append(outputs, Output{Seq: e.Seq, Job: e.Job, Attempt: count.number, Kind: kind, Title: title, Blob: blob})
		}
		if turn := events.TurnOf(e.Data); turn != nil {
			add(OutputPrompt, turn.Brief, fmt.Sprintf("the %s's prompt", turn.Role))
			add(OutputTranscript, turn.Transcript, fmt.Sprintf("the %s's transcript", turn.Role))
		}
		for _, run := range RunsOf(e.Data) {
			add(OutputRun, run.Output, DescribeRun(run))
		}
	}
	return outputs
}

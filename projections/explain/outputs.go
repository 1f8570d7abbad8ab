package explain

import (
	"fmt"

	"landfall/events"
)

// OutputKind says what a stored text is.
type OutputKind string

// The kinds of output.
const (
	OutputPrompt     OutputKind = "prompt"
	OutputTranscript OutputKind = "transcript"
	OutputRun        OutputKind = "run"
)

// An Output is a prompt, a transcript or a command's output that an event refers to. The text itself is the blob in
// the object store.
type Output struct {
	Seq     events.Seq    `json:"seq"`
	Job     events.JobID  `json:"job"`
	Attempt int           `json:"attempt"`
	Kind    OutputKind    `json:"kind"`
	Title   string        `json:"title"`
	Blob    events.Digest `json:"blob"`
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
		for _, run := range events.RunsOf(e.Data) {
			add(OutputRun, run.Output, DescribeRun(run))
		}
	}
	return outputs
}

package explain

import (
	"fmt"
	"strings"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// MaxBrief bounds the retry brief, in bytes.
const MaxBrief = 2 * projections.MaxGuidance

// An Attempt is one turn of a story's worker, with the feedback on it.
type Attempt struct {
	// Number counts from 1. It is 0 for remarks that were made before the first turn.
	Number int           `json:"number"`
	Wave   events.WaveID `json:"wave,omitempty"`
	Branch string        `json:"branch,omitempty"`
	Commit events.SHA    `json:"commit,omitempty"`
	// KeptAs is the ref that holds the commit, if the branch has been deleted.
	KeptAs string `json:"kept_as,omitempty"`
	// Remarks are the notes, refusals, rejections and answers, in order.
	Remarks []Remark `json:"remarks"`
}

// A Remark is something that the next worker, or a person, should know about an attempt.
type Remark struct {
	Seq  events.Seq `json:"seq"`
	Kind string     `json:"kind"`
	Text string     `json:"text"`
}

// An attemptCounter numbers turns. A turn that was cut short has the same number as the turn that continues it.
type attemptCounter struct {
	number   int
	cutShort bool
}

// add counts a turn, and reports whether it began a new attempt.
func (c *attemptCounter) add(receipt events.Receipt) (began bool) {
	began = !c.cutShort
	if began {
		c.number++
	}
	c.cutShort = receipt.Ending.CutShort()
	return began
}

// Attempts groups a story's events by attempt.
func Attempts(id events.StoryID, history []events.Event) (attempts []Attempt) {
	var count attemptCounter
	for _, e := range history {
		if e.Story != id {
			continue
		}
		if d, ok := e.Data.(events.Receipt); ok {
			if count.add(d) {
				attempts = append(attempts, Attempt{Number: count.number})
			}
			last := &attempts[len(attempts)-1]
			last.Wave, last.Branch, last.Commit = e.Wave, d.Branch, d.Head
		}
		for _, remark := range remarks(e) {
			if len(attempts) == 0 {
				attempts = append(attempts, Attempt{})
			}
			remark.Seq = e.Seq
			last := &attempts[len(attempts)-1]
			last.Remarks = append(last.Remarks, remark)
		}
	}
	return attempts
}

func remarks(e events.Event) (all []Remark) {
	add := func(kind, text string) {
		if text != "" {
			all = append(all, Remark{Kind: kind, Text: text})
		}
	}
	switch d := e.Data.(type) {
	case events.Receipt:
		addTurnRemarks(d, add)
	case events.Refusal:
		for _, defect := range d.Defects {
			add("refused by the host", defect)
		}
	case events.Handoff:
		// These explain a rejection that may follow.
		for _, point := range evidence.Points(d) {
			if point.Weak && point.Detail != "" {
				add("found by the host", wording.WithExcerpt(point.Text, point.Detail))
			}
		}
	case events.Verdict:
		for _, remark := range d.Remarks {
			add("judge's remark", remark)
		}
		if d.Verdict == events.Reject {
			add("rejected by the judge", d.Reason)
			for _, finding := range d.Criteria {
				if !finding.Met {
					add(fmt.Sprintf("criterion %d not met", finding.N), finding.Evidence)
				}
			}
		}
	case events.Rejection:
		add("rejected by a person", d.Reason)
	case events.Answer:
		add("question", d.Question)
		add("answered by a person", d.Text)
	case events.Contest:
		if d.Refused != "" {
			add("commit message", d.Refused)
		} else if !d.Rewritten {
			add("contest", "the base has moved on, and the work (commit "+d.Commit.Short()+") conflicts with it in "+wording.List(d.Paths))
		}
	case events.RevertRequested:
		add("revert", "it landed as "+d.Landing.Short()+", and a person asked for that to be undone; what follows concerns the revert")
	case events.TrainGated:
		if d.Hold != nil {
			point := evidence.HoldPoint(*d.Hold)
			add("held in a train", wording.WithExcerpt(point.Text, point.Detail))
		} else if d.Blame != nil && d.Blame.Race {
			add("lost a race", wording.WithExcerpt("the work passes alone, but turns the gate red together with newer work", d.Blame.Excerpt))
		} else if d.Blame != nil {
			add("blamed in a train", wording.WithExcerpt("the work turns the gate red on top of the base", d.Blame.Excerpt))
		}
	case events.SwapLost:
		if d.Blamed {
			add("turned down by the remote", d.Reason+"\nIt looks at every commit, so rewrite those that it objects to.")
		}
	case events.Reverted:
		add("reverted", "it landed as "+d.Landing.Short()+", and a person had that undone")
	}
	return all
}

func addTurnRemarks(d events.Receipt, add func(kind, text string)) {
	if d.Ending != events.EndFinished && d.Ending != events.EndFault {
		add("turn "+string(d.Ending), d.Detail)
	}
	// For a turn that finished normally, the refusal that follows reports the leaks and defects.
	if d.Ending != events.EndFinished || d.Answer.Question != "" || d.Answer.Untestable != "" {
		if len(d.Leaks) > 0 {
			add("masked by the host", evidence.LeakDefect(d.Leaks))
		}
		add("found by the host", strings.Join(d.Defects, "\n"))
	}
	for _, kept := range d.Kept {
		add("kept by the host", fmt.Sprintf("commit %s, %s, is not on the story's branch; a worker has it as %s, and the repository as %s",
			kept.Commit.Short(), kept.What, kept.Branch(), kept.Ref))
	}
	add("worker's note", d.Answer.Note)
	add("worker's warning", d.Answer.Warning)
	add("worker found it untestable", d.Answer.Untestable)
}

// RetryBrief returns the text that tells a worker what happened to the story's earlier attempts. To stay within limit
// bytes it drops whole attempts, oldest first, and says how many it dropped.
func RetryBrief(attempts []Attempt, limit int) string {
	const roomForNotices = 128
	var parts []string
	for _, attempt := range attempts {
		if len(attempt.Remarks) > 0 {
			parts = append(parts, attempt.brief())
		}
	}
	first, room := len(parts), limit-roomForNotices
	for first > 0 && len(parts[first-1]) <= room {
		first--
		room -= len(parts[first])
	}
	if first > 0 && first == len(parts) {
		// Even the last attempt does not fit, so keep as much of its beginning as does.
		first--
		parts[first] = strings.ToValidUTF8(parts[first][:max(room, 0)], "") + "\n(cut short for length)\n"
	}
	brief := strings.Join(parts[first:], "")
	if first > 0 {
		brief = fmt.Sprintf("(%d earlier attempts dropped for length)\n\n", first) + brief
	}
	return strings.TrimSpace(brief)
}

func (a Attempt) brief() string {
	var b strings.Builder
	if a.Number == 0 {
		b.WriteString("Before the first attempt:\n")
	} else {
		fmt.Fprintf(&b, "Attempt %d:\n", a.Number)
	}
	for _, remark := range a.Remarks {
		fmt.Fprintf(&b, "- %s: %s\n", remark.Kind, strings.ReplaceAll(remark.Text, "\n", "\n    "))
	}
	return b.String() + "\n"
}

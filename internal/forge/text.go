package forge

import (
	"fmt"
	"strings"

	"landfall/events"
	"landfall/internal/truncate"
)

// GitHub takes 65,536 characters in a body, and 256 in a title. These are in bytes, and leave room for a marker.
const (
	maxBody  = 65_000
	maxTitle = 240
	// MaxQuote bounds one quoted text, so that a long one does not push the rest out.
	MaxQuote = 12_000
)

// PullText is the title and the body of a pull request.
type PullText struct{ Title, Body string }

func (t PullText) truncated() PullText {
	return PullText{truncate.Bytes(t.Title, maxTitle), strings.TrimSpace(truncate.Bytes(t.Body, maxBody))}
}

// Quote wraps text in a code block, so that an agent's words cannot mention anyone, close an issue or load an image.
func Quote(text string) string {
	text = truncate.Bytes(strings.TrimSpace(text), MaxQuote)
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "text\n" + text + "\n" + fence + "\n"
}

// code is like Quote, but returns an inline code span.
func code(text string) string {
	return "`" + strings.ReplaceAll(strings.Join(strings.Fields(truncate.Bytes(text, maxTitle)), " "), "`", "'") + "`"
}

// Evidence is what justifies landing a story's candidate.
type Evidence struct {
	// Name is how the forge knows the story: #12 for an issue, and otherwise its id.
	Name     string
	Contract events.Contract
	Handoff  *events.Handoff
	// Points are what the handoff shows, in words.
	Points  []string
	Verdict *events.Verdict
}

// Markdown returns the contract, the test runs of the handoff, and the verdict.
func (e Evidence) Markdown() string {
	var b strings.Builder
	contract := e.Contract.Goal + "\n"
	for i, criterion := range e.Contract.Criteria {
		contract += fmt.Sprintf("\n%d. %s", i+1, criterion)
	}
	b.WriteString("### Contract\n" + Quote(contract))
	if h := e.Handoff; h != nil {
		if h.Message != "" {
			b.WriteString("\n### Commit message\n" + Quote(h.Message))
		}
		fmt.Fprintf(&b, "\n### Evidence\nThe host accepted %s on the ground `%s`.\n\n| Run | Command | Commit | Result |\n|---|---|---|---|\n", h.Commit, h.Ground)
		for _, run := range h.Runs {
			fmt.Fprintf(&b, "| %s | %s | %s | %s |\n", run.Purpose, strings.ReplaceAll(code(run.Command), "|", `\|`), run.Commit.Short(), run.Result)
		}
		for _, note := range []struct {
			title string
			items []string
		}{{"Protected files that it changes", h.Protected}, {"What the runs show", e.Points}} {
			if len(note.items) > 0 {
				b.WriteString("\n" + note.title + ":\n" + Quote(strings.Join(note.items, "\n")))
			}
		}
	}
	if v := e.Verdict; v != nil {
		findings := v.Reason + "\n"
		for _, finding := range v.Criteria {
			findings += "\n" + finding.String()
		}
		for _, remark := range v.Remarks {
			findings += "\nRemark: " + remark
		}
		fmt.Fprintf(&b, "\n### Verdict: %s\n%s", v.Verdict, Quote(findings))
	}
	return b.String()
}

// PullText returns the text of a candidate's pull request.
func (e Evidence) PullText(approvers []string) PullText {
	return PullText{e.Contract.Title, fmt.Sprintf("This is the candidate for %s. Landfall lands it once its checks are green and one of %s has approved it, "+
		"so there is no need to merge it. A request for changes goes back to the agent; closing it cancels the story.\n\n%s",
		e.Name, code(strings.Join(approvers, ", ")), e.Markdown())}.truncated()
}

// A Landing is one commit of Landfall's that the trunk lacks. Evidence is set if it lands a story.
type Landing struct {
	Commit   events.SHA
	Subject  string
	Evidence *Evidence
}

// evidenceStart begins the evidence of each landing, after the list of them all.
const evidenceStart = "\n<details>"

// TrunkPullText returns the text of the pull request to the trunk: every landing, and as much of their evidence as fits.
func TrunkPullText(base string, landings []Landing) PullText {
	var list, details strings.Builder
	fmt.Fprintf(&list, "Each of these has passed the gate on %s. Merge, squash or rebase as you like: Landfall carries on from there.\n\n", code(base))
	for _, l := range landings {
		fmt.Fprintf(&list, "- %s %s", l.Commit.Short(), code(l.Subject))
		if e := l.Evidence; e != nil && e.Handoff != nil {
			fmt.Fprintf(&list, " (%s, %s)", e.Name, e.Handoff.Ground)
		}
		list.WriteString("\n")
	}
	const leftOut = "\nThe rest of the evidence does not fit here: see `landfall audit STORY`.\n"
	for _, l := range landings {
		if l.Evidence == nil {
			continue
		}
		detail := fmt.Sprintf(evidenceStart+"<summary>Evidence for %s</summary>\n\n%s\n</details>\n", l.Commit.Short(), l.Evidence.Markdown())
		if list.Len()+details.Len()+len(detail)+len(leftOut) > maxBody {
			details.WriteString(leftOut)
			break
		}
		details.WriteString(detail)
	}
	title := fmt.Sprintf("%s, and %d more", landings[0].Subject, len(landings)-1)
	if len(landings) == 1 {
		title = landings[0].Subject
	}
	return PullText{title, list.String() + details.String()}
}

// StoryName returns how to name a story in Markdown.
func StoryName(id events.StoryID, board events.Board) string {
	if board.OnForge() && IssueNumber(id) != 0 {
		return "#" + string(id)
	}
	return code(string(id))
}

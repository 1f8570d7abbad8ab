package machine

import (
	"regexp"

	"landfall/internal/term"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// maxExcerpt bounds what an event quotes of a command's output.
const maxExcerpt = 2 << 10

// failureLine matches the lines with which test runners, compilers and linters begin to describe a failure.
var failureLine = regexp.MustCompile(`(?m)^[ \t]*(--- FAIL|FAIL|not ok|panic:|Traceback|[✖✗×]|(\S+: +|\d+:\d+ +)?\[?(error|Error|ERROR|fatal|Failure|\w+Error)\b[]:\[ ])`)

// Excerpt returns what shows why the command failed, as plain text: the tests that failed or, if no runner named one, the
// output from the first line that looks like a failure, and its end. Before that it names what the sandbox has refused.
func (x Exit) Excerpt() string {
	if refused := x.Refused(); refused != "" {
		return refused + "\n" + x.failure()
	}
	return x.failure()
}

func (x Exit) failure() string {
	if failures := evidence.Failures(x.Report.Results); failures != "" && x.Cause == "" {
		return failures
	}
	text := term.SanitizeOutput(x.Output.Bytes())
	if len(text) <= maxExcerpt {
		return text
	}
	first := failureLine.FindStringIndex(text)
	if first == nil || len(text)-first[0] <= maxExcerpt {
		return wording.Tail(text, maxExcerpt)
	}
	start := wording.Head(text[first[0]:], maxExcerpt*2/3) + wording.Gap
	return start + wording.Tail(text, maxExcerpt-len(start))
}

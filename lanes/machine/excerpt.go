package machine

import (
	"regexp"
	"strings"

	"landfall/internal/term"
	"landfall/projections/evidence"
)

// maxExcerpt bounds what an event quotes of a command's output.
const maxExcerpt = 2 << 10

// failureLine matches the lines with which test runners, compilers and linters begin to describe a failure.
var failureLine = regexp.MustCompile(`(?m)^[ \t]*(--- FAIL|FAIL|not ok|panic:|Traceback|[✖✗×]|(\S+: +|\d+:\d+ +)?\[?(error|Error|ERROR|fatal|Failure|\w+Error)\b[]:\[ ])`)

// Excerpt returns what shows why the command failed, as plain text: the tests that failed or, if no runner named one, the
// output from the first line that looks like a failure, and its end.
func (x Exit) Excerpt() string {
	if failures := evidence.Failures(x.Report.Results); failures != "" && x.Cause == "" {
		return failures
	}
	text := term.SanitizeOutput(x.Output.Bytes())
	if len(text) <= maxExcerpt {
		return text
	}
	first := failureLine.FindStringIndex(text)
	if first == nil || len(text)-first[0] <= maxExcerpt {
		return lastLines(text, maxExcerpt)
	}
	const gap = "[…]\n"
	start := strings.ToValidUTF8(text[first[0]:first[0]+maxExcerpt*2/3], "")
	if end := strings.LastIndexByte(start, '\n'); end > 0 {
		start = start[:end]
	}
	return start + "\n" + gap + lastLines(text, maxExcerpt-len(start)-len(gap)-1)
}

// lastLines returns at most the last limit bytes of a longer text, from the start of a line if that keeps most of them.
func lastLines(text string, limit int) string {
	tail := text[len(text)-limit:]
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < limit/2 {
		tail = tail[i+1:]
	}
	return strings.ToValidUTF8(tail, "")
}

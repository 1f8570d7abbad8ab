package board

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/truncate"
)

// priorityLabel is the prefix of a label that gives an issue's priority. The labels P0 to P3 work without it.
const priorityLabel = "priority:"

var (
	// issueField matches a line or a heading that gives an issue's dependencies or areas.
	issueField = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^ {0,3}(#{1,6} +|[-*] +)?[*_]*(depends on|dependencies|blocked by|areas)\b[*_]*(:?)[*_]* *(.*)$`)
	})
	// issueReference matches a reference such as #12. Its first group is just "#" for an issue of this repository.
	issueReference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\S+/\S+(?:#|/issues/|/pull/)|#)(\d{1,9})\b`) })
)

// ForIssues returns the Board that parses and writes the Markdown of issues.
func ForIssues() *Board {
	b, _ := New(events.Board{Kind: events.BoardMarkdown, Path: "issues"}, nil) // This kind has no settings that could be wrong.
	return b
}

// An Issue is a story as it is stored on a forge. Labels leaves out the labels that give its status.
type Issue struct {
	ID               events.StoryID
	URL, Title, Body string
	Labels           []string
}

// ReadIssue returns the story in an issue, without a status.
func (b *Board) ReadIssue(issue Issue) events.Card {
	p := &storyParser{board: b, seen: map[field]int{}, opening: -1, closing: -1}
	p.card = events.Card{Path: issue.URL, ID: issue.ID}
	p.card.Title = truncate.Runes(oneLine(issue.Title), maxTitleLength)
	for _, label := range issue.Labels {
		name, prefixed := strings.CutPrefix(strings.ToLower(label), priorityLabel)
		if priority, known := lookUp(b.priorities, name); known && (prefixed || len(name) == len("p0")) {
			p.card.Priority = priority
		} else {
			p.card.Labels = appendNew(p.card.Labels, oneLine(label))
		}
	}
	lines := splitLines(issue.Body)
	if i := tooNested(lines); i >= 0 {
		p.addDefect(defectAt(i+1, "the line is nested more than %d columns deep: flatten it", maxNesting))
		return p.card
	}
	p.takeIssueFields(lines)
	p.takeBody(parseBody(lines, false))
	return p.card
}

// takeIssueFields reads the dependencies and areas, and blanks their lines so that they are no part of the contract.
func (p *storyParser) takeIssueFields(lines []string) {
	var section field
	// closer is the prefix of the line that ends the open code block or marked section, if any.
	closer := ""
	for i, line := range lines {
		if closer != "" {
			if strings.HasPrefix(line, closer) {
				closer = ""
			}
			continue
		}
		for _, opener := range []string{"```", "~~~", markerStart} {
			if strings.HasPrefix(line, opener) {
				closer, section = opener, ""
			}
		}
		f, value := section, strings.TrimLeft(line, "-* ")
		if heading := strings.HasPrefix(strings.TrimLeft(line, "#"), " ") && line[0] == '#'; heading {
			f, section = "", ""
		}
		if m := issueField().FindStringSubmatch(line); m != nil {
			key, _ := fieldOf(fold(m[2]))
			switch {
			case strings.HasPrefix(m[1], "#") && m[4] == "":
				f, section, value = key, key, ""
			case m[3] == ":" || key == fieldDependsOn && issueReference().MatchString(m[4]):
				f, value = key, m[4]
			}
		}
		if f != "" {
			p.takeIssueField(f, strings.TrimSpace(value), i+1)
			lines[i] = ""
		}
	}
}

func (p *storyParser) takeIssueField(f field, value string, line int) {
	if slices.Contains([]string{"", "none", "noresponse"}, fold(value)) || strings.HasPrefix(value, "<!--") {
		return
	}
	if f == fieldAreas {
		for _, area := range (entry{values: []string{value}}).items() {
			p.takeValue(f, strings.Trim(area, "`"), line)
		}
		return
	}
	references := issueReference().FindAllStringSubmatch(value, -1)
	if len(references) == 0 || slices.ContainsFunc(references, func(m []string) bool { return m[1] != "#" }) {
		p.addDefect(defectAt(line, "a dependency must be an issue of this repository: write it as #12"))
		return
	}
	for _, m := range references {
		p.takeValue(f, m[2], line)
	}
}

// WriteIssue returns an issue that reads back as the card. Its dependencies must be numbers of issues.
func (b *Board) WriteIssue(card events.Card) (Issue, error) {
	card.ID = "0"
	want, err := b.canonical(card)
	if err != nil {
		return Issue{}, errors.Wrap(err, "cannot write the story")
	}
	issue := Issue{Title: want.Title, Labels: want.Labels}
	if want.Priority != 0 {
		issue.Labels = append(issue.Labels, priorityLabel+nameOf(b.priorities, want.Priority))
	}
	var fields string
	for i, id := range want.DependsOn {
		want.DependsOn[i] = events.StoryID(strings.TrimPrefix(string(id), "#"))
		fields += "Depends on #" + string(want.DependsOn[i]) + "\n"
	}
	for _, area := range want.Areas {
		fields += "Areas: `" + area + "`\n"
	}
	for _, marked := range []bool{false, true} {
		issue.Body = strings.TrimSpace(fields + "\n" + b.renderBody(want, marked))
		got := b.ReadIssue(issue)
		if got.Digest() == want.Digest() && got.Notes == want.Notes && slices.Equal(got.DependsOn, want.DependsOn) && slices.Equal(got.Areas, want.Areas) {
			return issue, nil
		}
	}
	return issue, errors.WithHint(errors.Newf("cannot write %q as an issue that reads back the same", want.Title),
		"name each dependency by its number, and simplify the text")
}

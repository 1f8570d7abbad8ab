package message

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// width is the usual limit of a line in a commit message.
const width = 72

var (
	listMarker = regexp.MustCompile(`^ {0,6}(?:[-*+]|\d{1,3}[.)]) `)
	// verbatim matches a row of a table, and the line by which tools find the commit that a revert undoes.
	verbatim = regexp.MustCompile(`^\||^This reverts commit \w+\.$`)
	footer   = regexp.MustCompile(`^(?:[\w-]+|BREAKING CHANGE): `)
)

// wrap fills each paragraph and list item of a body that has a line which is too long. It leaves code and tables as they are.
func wrap(body string) string {
	var done, item []string
	var indent string
	endItem := func() {
		if slices.ContainsFunc(item, canBeShortened) {
			nesting := item[0][:len(item[0])-len(strings.TrimLeft(item[0], " "))]
			words := strings.Fields(strings.Join(item, " "))
			words[0] = nesting + words[0]
			item = fill(words, indent)
		}
		done, item = append(done, item...), nil
	}
	fenced := false
	for line := range strings.SplitSeq(body, "\n") {
		line = strings.TrimRight(line, " \t")
		isFence := strings.HasPrefix(line, "```")
		fenced = fenced != isFence
		text := strings.TrimLeft(line, " \t")
		switch marker := listMarker.FindString(line); {
		case fenced || isFence || line == "" || verbatim.MatchString(text) || marker == "" && text != line && (len(item) == 0 || line != indent+text):
			endItem()
			done = append(done, line)
		case len(item) == 0 || marker != "" || footer.MatchString(line):
			endItem()
			item, indent = []string{line}, strings.Repeat(" ", len(marker))
		default:
			item = append(item, line)
		}
	}
	endItem()
	return strings.Join(done, "\n")
}

// canBeShortened reports whether a line is too long, and has a place to break it.
func canBeShortened(line string) bool {
	return utf8.RuneCountInString(line) > width && strings.Contains(strings.TrimSpace(listMarker.ReplaceAllString(line, "")), " ")
}

func fill(words []string, indent string) []string {
	lines := words[:1:1]
	for i, word := range words[1:] {
		last := &lines[len(lines)-1]
		if afterMarker := i == 0 && indent != ""; afterMarker || utf8.RuneCountInString(*last+" "+word) <= width {
			*last += " " + word
		} else {
			lines = append(lines, indent+word)
		}
	}
	return lines
}

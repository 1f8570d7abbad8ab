package gitexec

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// heading and underline match the headings of Markdown and AsciiDoc.
	heading   = regexp.MustCompile(`^(#{1,6}|={1,6}) `)
	underline = regexp.MustCompile(`^(={3,}|-{3,})\s*$`)
	bullet    = regexp.MustCompile(`^\s*[-*+] `)
)

// A section is a heading with the blank lines before it and the lines under it. The lines before any heading are a section too.
type section struct {
	gap, heading, body []string
	level              int
}

// joinAdditions combines the lines that two sides have added at the same place in a file such as a changelog. Each
// entry stays whole and under its own heading. A heading or list entry that both sides added appears once.
func joinAdditions(ourLines, theirLines []string) (joined []string) {
	add := func(sections ...section) {
		for _, s := range sections {
			if len(joined) == 0 || hasText(joined[len(joined)-1]) {
				joined = append(joined, s.gap...)
			}
			joined = append(append(joined, s.heading...), s.body...)
		}
	}
	ours, theirs := splitSections(ourLines), splitSections(theirLines)
	for {
		i, j := sharedSection(ours, theirs)
		// Their sections come first. They were not written to go under our new heading, which may be that of a release.
		add(theirs[:j]...)
		add(ours[:i]...)
		if i == len(ours) {
			return joined
		}
		both := ours[i]
		both.gap, both.body = longer(both.gap, theirs[j].gap), joinBodies(both.body, theirs[j].body)
		add(both)
		ours, theirs = ours[i+1:], theirs[j+1:]
	}
}

func splitSections(lines []string) []section {
	sections := []section{{}}
	for _, line := range lines {
		last, next := &sections[len(sections)-1], section{heading: []string{line}}
		switch {
		case heading.MatchString(line):
			next.level = strings.Index(line, " ")
		case underline.MatchString(line):
			next.level = 1 + strings.IndexByte("=-", line[0])
			if title := len(last.body) - 1; title >= 0 && hasText(last.body[title]) {
				last.body, next.heading = last.body[:title], []string{last.body[title], line}
			}
		default:
			last.body = append(last.body, line)
			continue
		}
		_, _, next.gap = cutBlanks(last.body)
		last.body = last.body[:len(last.body)-len(next.gap)]
		sections = append(sections, next)
	}
	return sections
}

// sharedSection returns the position on each side of the first heading that both have, and that on neither side follows
// a heading of a higher level. If there is none, it returns the two lengths.
func sharedSection(ours, theirs []section) (int, int) {
	for i, s := range ours {
		j := slices.IndexFunc(theirs, func(other section) bool { return slices.Equal(other.heading, s.heading) })
		higher := func(other section) bool { return other.level < s.level }
		if j >= 0 && !slices.ContainsFunc(ours[:i], higher) && !slices.ContainsFunc(theirs[:j], higher) {
			return i, j
		}
	}
	return len(ours), len(theirs)
}

func joinBodies(ours, theirs []string) []string {
	before, text, after := cutBlanks(ours)
	theirsBefore, theirsText, theirsAfter := cutBlanks(theirs)
	key := func(entry []string) string { return strings.TrimSpace(strings.Join(entry, "")) }
	joined, known := slices.Clone(text), map[string]bool{}
	for _, entry := range listEntries(text) {
		known[key(entry)] = true
	}
	for _, entry := range listEntries(theirsText) {
		if known[key(entry)] {
			continue
		}
		if len(joined) > 0 && !bullet.MatchString(entry[0]) {
			joined = append(joined, longer(after, theirsBefore)...) // Keep a blank line between paragraphs.
		}
		joined = append(joined, entry...)
	}
	return slices.Concat(longer(before, theirsBefore), joined, longer(after, theirsAfter))
}

// listEntries splits a list into entries at each bullet that has the same form as its first. Text that is not a list is
// one entry.
func listEntries(lines []string) (split [][]string) {
	var first string
	for i, line := range lines {
		if i == 0 {
			first = bullet.FindString(line)
		}
		if i == 0 || first != "" && strings.HasPrefix(line, first) {
			split = append(split, nil)
		}
		split[len(split)-1] = append(split[len(split)-1], line)
	}
	return split
}

// cutBlanks splits lines into the leading blank lines, the text, and the trailing blank lines. If all are blank, they
// count as trailing.
func cutBlanks(lines []string) (before, text, after []string) {
	end := len(lines)
	for end > 0 && !hasText(lines[end-1]) {
		end--
	}
	start := max(slices.IndexFunc(lines, hasText), 0)
	return lines[:start], lines[start:end], lines[end:]
}

func hasText(line string) bool { return strings.TrimSpace(line) != "" }

func longer(a, b []string) []string {
	if len(b) > len(a) {
		return b
	}
	return a
}

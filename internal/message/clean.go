// Package message writes commit messages: in the convention of a repository, and so that text from an agent or a story
// can neither pass for a trailer of Landfall's nor instruct a forge.
package message

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// closingReference matches the words by which a commit closes or reopens an issue on GitHub, Gitea or GitLab. Its
	// groups are the keyword, the repository of a URL, that of a short reference, and the number.
	closingReference = regexp.MustCompile(`(?i)(\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)\b[\s:]*)` +
		`(?:issues?\s+)?(?:https?://[^/\s]+/(\S+?)(?:/-)?/(?:issues|pulls?|work_items)/|([\w.-]+/[\w./-]+)?[#!]|GH-)(0*[1-9]\d*)\b`)
	// skipsCI matches what keeps a forge from running CI on a commit.
	skipsCI = regexp.MustCompile(`(?i) ?\[(?:(?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]|\*\*\*NO_CI\*\*\*`)
	// reservedLine matches a trailer that only the host may write: its own, one that speaks for a person, and one that
	// skips checks. It also matches the lines at which git and its tools stop reading a message.
	reservedLine = regexp.MustCompile(`(?im)^[ \t]*(?:(?:landfall-[\w-]+|skip-checks|(?:signed-off|reviewed|acked|approved|tested|co-authored|co-developed|assisted)-by)[ \t]*:.*|` +
		`[\w-]+-by[ \t]*:.*<.*@.*>.*|---+[ \t]*|. -+ >8 -+)$\n?`)
	// ownKey matches a key of Landfall's trailers inside a line, where `git log --grep` would find it.
	ownKey     = regexp.MustCompile(`(?i)(landfall)-([\w-]+\s*:)`)
	blankLines = regexp.MustCompile(`\n{3,}`)
)

// Clean returns text as a commit message: a subject on one line and, after a blank one, a body that is wrapped. It
// leaves out the reserved trailers, and rewords what would close an issue. It returns "" if nothing is left.
func Clean(text string) string {
	text = strings.Map(printable, strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\r\n", "\n"))
	// Each step can bring together what an earlier one looks for.
	for before := ""; before != text; {
		before, text = text, layOut(removeReserved(text))
	}
	return text
}

func printable(r rune) rune {
	switch {
	case r == '\n' || r == '\t':
		return r
	case r == '\r':
		return '\n'
	case unicode.IsSpace(r):
		return ' '
	case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\ufeff':
		return -1
	default:
		return r
	}
}

func removeReserved(text string) string {
	text = ownKey.ReplaceAllString(reservedLine.ReplaceAllString(skipsCI.ReplaceAllString(text, ""), ""), "$1 $2")
	return closingReference.ReplaceAllStringFunc(text, func(reference string) string {
		parts := closingReference.FindStringSubmatch(reference)
		reworded := strings.TrimRight(parts[1], " \t") + " issue " + parts[4]
		if repository := parts[2] + parts[3]; repository != "" {
			reworded += " of " + repository
		}
		return reworded
	})
}

// Sanitize is Clean for the message of a commit that exists already. It keeps the layout, the trailers that credit
// another author, and those that are allowed.
func Sanitize(text string, allowed ...string) string {
	var credits []string
	for line := range strings.Lines(text) {
		if credit := strings.TrimSpace(line); coAuthor.MatchString(credit) || slices.Contains(allowed, credit) {
			credits = append(credits, credit)
		}
	}
	safe := text
	for before := ""; before != safe; {
		before, safe = safe, strings.TrimSpace(removeReserved(safe))
	}
	if safe = WithTrailers(safe, credits...); Words(safe) == Words(text) {
		return text
	}
	return safe
}

var coAuthor = regexp.MustCompile(`(?i)^co-authored-by: [\pL\pN .-]+ <[\w.+@-]+>$`)

func layOut(text string) string {
	subject, body, _ := strings.Cut(strings.TrimSpace(text), "\n")
	body = blankLines.ReplaceAllString(wrap(body), "\n\n")
	return strings.TrimSpace(Words(subject) + "\n\n" + strings.Trim(body, "\n"))
}

// Words returns text on one line, with single spaces.
func Words(text string) string { return strings.Join(strings.Fields(text), " ") }

// Subject returns the first line of a message.
func Subject(text string) string {
	subject, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimSpace(subject)
}

// HasLine reports whether a message has exactly that line.
func HasLine(text, line string) bool { return strings.Contains("\n"+text+"\n", "\n"+line+"\n") }

var trailerLine = regexp.MustCompile(`^[\w-]+: \S`)

// WithTrailers adds trailers to a message. They join those that it ends with, since git reads only the last paragraph.
func WithTrailers(text string, trailers ...string) string {
	text = strings.TrimSpace(text)
	if len(trailers) == 0 {
		return text + "\n"
	}
	start := strings.LastIndex(text, "\n\n")
	joins := start >= 0
	for line := range strings.Lines(text[max(start, 0):]) {
		joins = joins && (line == "\n" || trailerLine.MatchString(line))
	}
	if !joins {
		text += "\n"
	}
	return text + "\n" + strings.Join(trailers, "\n") + "\n"
}

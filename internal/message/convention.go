package message

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"landfall/events"
)

// A Convention is a way of writing subjects.
type Convention struct {
	// Conventional is set for Conventional Commits, as in "fix(parser): read refunds".
	Conventional bool
	// Prefix, if set, starts each subject in place of a type.
	Prefix string
}

var conventionalSubject = regexp.MustCompile(`^(?:build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(?:\([^)]+\))?!?: \S`)

// Detect returns the convention that at least half of some subjects follow.
func Detect(subjects []string) Convention {
	following := 0
	for _, subject := range subjects {
		if conventionalSubject.MatchString(subject) {
			following++
		}
	}
	return Convention{Conventional: following > 0 && 2*following >= len(subjects)}
}

// A Type is the kind of a change, in Conventional Commits.
type Type string

// The types of Landfall's own commits.
const (
	Chore  Type = "chore"
	Revert Type = "revert"
)

// TypeOf returns the type that a story's labels suggest.
func TypeOf(story events.Contract) Type {
	if story.HasLabel("bug", "fix", "fixes-base") {
		return "fix"
	}
	for _, named := range []Type{"docs", "refactor", "perf", "test", "build", "ci", Chore} {
		if story.HasLabel(string(named)) {
			return named
		}
	}
	return "feat"
}

// A Draft is a message that Landfall writes itself, before it is put into a convention.
type Draft struct {
	Type Type
	// Subject starts with a capital letter. Plain, if set, replaces it where subjects have no type or prefix,
	// and for a revert, whose type says what it does, also after a prefix.
	Subject, Plain string
	Body           string
}

// In returns the draft as a clean message in a convention. A subject that would be too long is shortened, and then
// stands whole in the body.
func (d Draft) In(c Convention) string {
	subject, prefix := strings.TrimSuffix(Words(d.Subject), "."), c.Prefix
	switch {
	case d.Plain != "" && (prefix == "" && !c.Conventional || prefix != "" && d.Type == Revert):
		subject = Words(d.Plain)
	case prefix != "":
	case c.Conventional && (d.Type == Revert || !conventionalSubject.MatchString(subject)):
		prefix = string(d.Type) + ": "
	}
	whole, body := subject, d.Body
	if strings.HasSuffix(prefix, ": ") {
		subject = lowerFirst(subject)
	}
	// Changelog tools find what a revert undoes by its whole subject.
	if subject = prefix + subject; d.Type != Revert && utf8.RuneCountInString(subject) > width {
		subject, body = shorten(subject), whole+"\n\n"+body
	}
	return Clean(subject + "\n\n" + body)
}

// lowerFirst gives a sentence a small first letter, unless its first word has other capitals, as a name may.
func lowerFirst(sentence string) string {
	first, size := utf8.DecodeRuneInString(sentence)
	if word, _, _ := strings.Cut(sentence[size:], " "); size == 0 || strings.ContainsFunc(word, unicode.IsUpper) {
		return sentence
	}
	return string(unicode.ToLower(first)) + sentence[size:]
}

// shorten cuts a subject at the end of a word, if it has one late enough.
func shorten(subject string) string {
	kept := string([]rune(subject)[:width-1])
	if end := strings.LastIndex(kept, " "); end > len(kept)/2 {
		kept = kept[:end]
	}
	return strings.TrimRight(kept, " ,;:.") + "…"
}

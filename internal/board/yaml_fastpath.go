package board

import (
	"slices"
	"strings"

	"landfall/internal/lintignore"
)

// plainEntries is a fast path for the simple YAML of most front matter: lower-case keys, each with one simple value or
// a list of them. It is several times faster than the parser. For anything else ok is false, and the parser is used.
// FuzzPlainEntries checks that the two agree whenever ok is true.
func plainEntries(source string, first int) (entries []entry, ok bool) {
	// listIndent is the indentation of the open block list: unset before its first item.
	const closed, unset = -2, -1
	listIndent := closed
	for i, line := range strings.Split(source, "\n") {
		if line == "" || line == lintignore.YAMLNextKey {
			continue
		}
		if item, isItem := strings.CutPrefix(strings.TrimLeft(line, " "), "- "); isItem {
			indent := strings.IndexByte(line, '-')
			if listIndent != unset && listIndent != indent || !entries[len(entries)-1].addPlain(item) {
				return nil, false
			}
			listIndent, entries[len(entries)-1].isList = indent, true
			continue
		}
		e, ok := plainEntry(line)
		if !ok || len(entries) == maxYAMLKeys || slices.ContainsFunc(entries, func(other entry) bool { return other.key == e.key }) {
			return nil, false
		}
		e.line, listIndent = first+i, closed
		if strings.HasSuffix(line, ":") {
			listIndent = unset
		}
		entries = append(entries, e)
	}
	return entries, true
}

func plainEntry(line string) (e entry, ok bool) {
	key, rest, found := strings.Cut(line, ":")
	if !found || key == "" || key == "null" || strings.ContainsFunc(key, func(c rune) bool { return c != '_' && (c < 'a' || c > 'z') }) {
		return e, false
	}
	e.key = key
	value, spaced := strings.CutPrefix(rest, " ")
	if !spaced {
		return e, rest == ""
	}
	e.isList = strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]")
	if !e.isList {
		ok = e.addPlain(value)
		return e, ok
	}
	if value == "[]" {
		return e, true
	}
	for item := range strings.SplitSeq(value[1:len(value)-1], ", ") {
		if !e.addPlain(item) {
			return e, false
		}
	}
	return e, true
}

// addPlain adds a value, unless it holds a character that is special in YAML.
func (e *entry) addPlain(value string) (ok bool) {
	alphanumeric := func(c rune) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' }
	punctuation := " ._/-*"
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		value, punctuation = value[1:last], " ._/-*:()"
	} else if value == "" || !alphanumeric(rune(value[0])) || strings.EqualFold(value, "null") || strings.Contains(value, " -") {
		return false
	}
	if value == "" || value != strings.TrimSpace(value) ||
		strings.ContainsFunc(value, func(c rune) bool { return !alphanumeric(c) && !strings.ContainsRune(punctuation, c) }) {
		return false
	}
	e.values = append(e.values, value)
	return true
}

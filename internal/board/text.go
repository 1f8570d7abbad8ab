package board

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A defect is one thing that is wrong with a file. Its message also says how to fix it.
type defect struct {
	line    int
	message string
}

func defectAt(line int, format string, args ...any) *defect {
	return &defect{line, fmt.Sprintf(format, args...)}
}

// format returns the defect as "name:line: message", on one line of bounded length.
func (d *defect) format(name string) string {
	return oneLine(fmt.Sprintf("%s:%d: %.400s", name, d.line, d.message))
}

// decode returns a file's text, with its own line endings and without a byte-order mark.
func decode(content []byte) (string, *defect) {
	// The decoders never fail. Invalid text is detected below.
	decoded, _, _ := transform.Bytes(utf.BOMOverride(transform.Nop), content)
	text := string(decoded)
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	bad := strings.IndexAny(text, "\x00\uFFFD")
	return text, defectAt(len(splitLines(text[:bad])), "this is not UTF-8 text: save the file as UTF-8")
}

// encodingOf returns the encoding that writes text as content was written.
func encodingOf(content []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(content, []byte("\xEF\xBB\xBF")):
		return utf.UTF8BOM
	case bytes.HasPrefix(content, []byte("\xFF\xFE")):
		return utf.UTF16(utf.LittleEndian, utf.UseBOM)
	case bytes.HasPrefix(content, []byte("\xFE\xFF")):
		return utf.UTF16(utf.BigEndian, utf.UseBOM)
	}
	return encoding.Nop
}

// splitLines splits text at any kind of line ending. It also replaces no-break spaces, which look like spaces but stop
// a # or a - from being markup.
func splitLines(text string) []string {
	text = strings.ReplaceAll(text, "\u00a0", " ")
	return strings.Split(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "\n")
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// isControl reports control characters, including the invisible ones and those that reorder text.
func isControl(c rune) bool {
	return unicode.IsControl(c) || c > unicode.MaxLatin1 && (unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || c == '\uFEFF' || c == '\u200B')
}

// oneLine makes text safe to print in a table, a subject or a trailer.
func oneLine(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }) && !strings.Contains(text, "  ") {
		return strings.TrimSpace(text)
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(c rune) bool { return unicode.IsSpace(c) || isControl(c) })
	return strings.Join(words, " ")
}

// fold reduces a name to its letters and digits, in lower case: Depends-On is depends_on.
func fold(name string) string {
	folded := strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
	if folded == "" {
		return name
	}
	return folded
}

var tickedBox = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^([ \t>]*(?:[-*+]|\d+[.)])[ \t]+)\[[xX]\]`)
})

// normalise joins lines, and removes trailing space, blank lines at both ends and the ticks in checkboxes, so that
// editing any of those does not change a contract.
func normalise(lines []string) string {
	var joined strings.Builder
	for _, line := range lines {
		joined.WriteString(strings.TrimRightFunc(line, unicode.IsSpace))
		joined.WriteByte('\n')
	}
	text := strings.TrimSpace(joined.String())
	if strings.Contains(text, "[x]") || strings.Contains(text, "[X]") {
		return tickedBox().ReplaceAllString(text, "${1}[ ]")
	}
	return text
}

package bridge

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"landfall/internal/truncate"
)

const (
	// maxName bounds a name that an agent supplies, such as a model's.
	maxName = 128
	// maxDetail bounds the message of a failure.
	maxDetail = 1 << 10
	// maxPartialLine is how many bytes of an unfinished line of plain output are buffered.
	maxPartialLine = 64 << 10
	// maxEvent bounds one line of an event stream. Longer ones hold tool output, and are left out.
	maxEvent = 8 << 20
)

// stripControls returns text without terminal escapes, or control characters other than tab and newline.
func stripControls(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, isControl) {
		return text
	}
	var out strings.Builder
	// Line by line, so that an escape that is never closed swallows no more than its line.
	for line := range strings.Lines(text) {
		body, ended := strings.CutSuffix(line, "\n")
		for _, r := range ansi.Strip(body) {
			if !isControl(r) {
				out.WriteRune(r)
			}
		}
		if ended {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

func cleanText(text string, limit int) string {
	return truncate.Bytes(strings.TrimSpace(stripControls(text)), limit)
}

// lastLine returns the last line of text that is not blank.
func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}

// A tail keeps the last bytes that were added to it.
type tail struct {
	limit int
	kept  []byte
}

func (t *tail) add(text string) {
	if len(t.kept) > 2*t.limit {
		t.kept = t.kept[:copy(t.kept, t.kept[len(t.kept)-t.limit-1:])]
	}
	t.kept = append(t.kept, text...)
}

// String returns the kept text. It omits a line whose start has been dropped, because the rest could be mistaken for an
// answer, or be half of a secret.
func (t *tail) String() string {
	if len(t.kept) <= t.limit {
		return string(t.kept)
	}
	_, whole, _ := bytes.Cut(t.kept[len(t.kept)-t.limit-1:], []byte("\n"))
	return string(whole)
}

// A lineWriter buffers what is written to it, and emits whole lines, several at a time.
type lineWriter struct {
	limit int
	// emit gets whole lines, or a piece of one that passed the limit. It must not keep them.
	emit func(text []byte)
	held []byte
}

func (s *lineWriter) Write(p []byte) (int, error) {
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		s.held = append(s.held, p[:end]...)
		s.flush()
	}
	s.held = append(s.held, p[end:]...)
	if len(s.held) > s.limit+utf8.UTFMax {
		// The last character may be incomplete, and waits for the next piece.
		cut := len(s.held) - 1
		for cut > len(s.held)-utf8.UTFMax && !utf8.RuneStart(s.held[cut]) {
			cut--
		}
		s.emit(s.held[:cut])
		s.held = s.held[:copy(s.held, s.held[cut:])]
	}
	return len(p), nil
}

func (s *lineWriter) flush() {
	if len(s.held) > 0 {
		s.emit(s.held)
		s.held = s.held[:0]
	}
}

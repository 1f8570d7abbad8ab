// Package term writes to terminals: it sanitises untrusted text, adds colour, lays out tables, and redraws a block of
// lines in place.
package term

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A Printer writes to one stream. Nothing reaches the stream before Flush.
type Printer struct {
	*bufio.Writer
	file     *os.File
	terminal bool
	colour   bool
	// drawn counts the lines of the live block that are on the screen.
	drawn int
}

// New returns a printer for a file, which may be a terminal.
func New(file *os.File) *Printer {
	terminal := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &Printer{Writer: bufio.NewWriterSize(file, 64<<10), file: file, terminal: terminal, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether the stream is a terminal that supports escape sequences.
func (p *Printer) IsTerminal() bool { return p.terminal }

// Sanitize replaces control characters and those that reorder text, with which a user's or an agent's text could
// manipulate a terminal. It keeps newlines and tabs, and drops carriage returns.
func Sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		default:
			return r
		}
	}, text)
}

// SanitizeOutput is Sanitize for a command's output. It first removes whole escape sequences, such as colour codes.
func SanitizeOutput(text []byte) string { return Sanitize(ansi.Strip(string(text))) }

// Linef writes one line, or several if the text has line breaks.
func (p *Printer) Linef(format string, args ...any) { p.Line(Normal, fmt.Sprintf(format, args...)) }

// Line writes text in a tone, and ends the line.
func (p *Printer) Line(tone Tone, text string) {
	_, _ = p.WriteString(p.paint(tone, Sanitize(text)) + "\n")
}

// Indented writes each line of text after a margin.
func (p *Printer) Indented(margin int, tone Tone, text string) {
	for line := range strings.Lines(strings.TrimRight(text, "\n")) {
		p.Line(tone, strings.Repeat(" ", margin)+SanitizeOutput([]byte(strings.TrimRight(line, "\n"))))
	}
}

// JSON writes a value as JSON on one line.
func JSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// A Tone is the colour or weight in which text is printed.
type Tone int

// The tones.
const (
	Normal Tone = iota
	Strong
	Faint
	Good
	Warn
	Bad
)

func (p *Printer) paint(tone Tone, text string) string {
	if !p.colour || tone == Normal {
		return text
	}
	var style ansi.Style
	switch tone {
	case Strong:
		style = style.Bold()
	case Faint:
		style = style.Faint()
	default:
		style = style.ForegroundColor(map[Tone]ansi.BasicColor{Good: ansi.Green, Warn: ansi.Yellow, Bad: ansi.Red}[tone])
	}
	return style.Styled(text)
}

// A Cell is one field of a table.
type Cell struct {
	Text string
	Tone Tone
}

// Rows lays out a table: columns padded to their widest cell, each row on one line.
func (p *Printer) Rows(rows [][]Cell) []string {
	oneLine := strings.NewReplacer("\n", " ", "\t", " ")
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i].Text = oneLine.Replace(Sanitize(row[i].Text))
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(row[i].Text))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString("  " + p.paint(cell.Tone, cell.Text) + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell.Text)))
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// Table writes a table.
func (p *Printer) Table(rows [][]Cell) {
	for _, line := range p.Rows(rows) {
		_, _ = p.WriteString(line + "\n")
	}
}

// Erase removes the live block, so that lines can be written above the next one.
func (p *Printer) Erase() {
	if p.drawn > 0 {
		_, _ = p.WriteString("\r" + ansi.CursorUp(p.drawn) + ansi.EraseScreenBelow)
		p.drawn = 0
	}
}

// Draw writes the live block, cut to the terminal's size so that Erase can find its top again.
func (p *Printer) Draw(lines []string) {
	width, height, err := term.GetSize(int(p.file.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	if room := max(height-2, 2); len(lines) > room {
		lines = append(lines[:room-1:room-1], fmt.Sprintf("  and %d more", len(lines)-room+1))
	}
	for _, line := range lines {
		_, _ = p.WriteString(ansi.Truncate(line, width-1, "…") + "\n")
	}
	p.drawn = len(lines)
}

// Age formats a duration briefly, as in 45s, 12m, 3h05m or 2d.
func Age(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(0, int(d.Seconds())))
	case d < time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", int(d.Hours()), int(d.Minutes())%60)
	default:
		return fmt.Sprintf("%dd", int(d.Hours())/24)
	}
}

// Clip sanitises text, and truncates it to width columns.
func Clip(text string, width int) string { return ansi.Truncate(Sanitize(text), width, "…") }

// WholeLines writes the complete lines of a command's output, and returns the rest.
func (p *Printer) WholeLines(output []byte) (rest []byte) {
	end := bytes.LastIndexByte(output, '\n') + 1
	_, _ = p.WriteString(SanitizeOutput(output[:end]))
	return output[end:]
}

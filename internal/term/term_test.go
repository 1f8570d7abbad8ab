package term

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// printed returns what write prints to a file.
func printed(t *testing.T, write func(*Printer)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	p := New(file)
	write(p)
	require.NoError(t, p.Flush())
	require.NoError(t, file.Close())
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(text)
}

func TestSanitizeKeepsOnlyHarmlessCharacters(t *testing.T) {
	assert.Equal(t, "a\tb\né語", Sanitize("a\tb\r\né語"))
	assert.Equal(t, "\uFFFD[2J \uFFFD \uFFFD \uFFFD", Sanitize("\x1b[2J \a \u009b \u202e"))
	assert.Equal(t, "red \uFFFD", SanitizeOutput([]byte("\x1b[31mred\x1b[0m \u202e")))
}

func TestEveryWayOfPrintingSanitizes(t *testing.T) {
	const text = "\x1b]0;title\a\u202e\n"
	for name, write := range map[string]func(*Printer){
		"Line":       func(p *Printer) { p.Line(Bad, text) },
		"Linef":      func(p *Printer) { p.Linef("%s", text) },
		"Indented":   func(p *Printer) { p.Indented(2, Faint, text) },
		"Table":      func(p *Printer) { p.Table([][]Cell{{{Text: text}}}) },
		"WholeLines": func(p *Printer) { p.WholeLines([]byte(text)) },
	} {
		out := printed(t, write)
		assert.Contains(t, out, "\uFFFD", name)
		assert.False(t, strings.ContainsAny(out, "\x1b\a\u202e"), name)
	}
}

func TestAFileGetsNoColour(t *testing.T) {
	assert.Equal(t, "plain\n\x1b[31mred\x1b[m\nnormal\n", printed(t, func(p *Printer) {
		assert.False(t, p.IsTerminal())
		p.Line(Bad, "plain")
		p.colour = true
		p.Line(Bad, "red")
		p.Line(Normal, "normal")
	}))
}

func TestTableAlignsColumnsByTheirWidthOnScreen(t *testing.T) {
	out := printed(t, func(p *Printer) {
		p.colour = true
		p.Table([][]Cell{{{"語語", Good}, {"a\nb", Normal}}, {{"x", Normal}, {"c", Normal}, {"d", Normal}}, {{"y", Normal}}})
	})
	assert.Equal(t, "  語語  a b\n  x     c    d\n  y\n", ansi.Strip(out))
}

func TestIndentedIndentsEachLine(t *testing.T) {
	assert.Equal(t, "  a\n  b\n", printed(t, func(p *Printer) { p.Indented(2, Normal, "a\nb\n\n") }))
}

func TestWholeLinesHoldsBackAnUnfinishedLine(t *testing.T) {
	assert.Equal(t, "a\nb\n", printed(t, func(p *Printer) { assert.Equal(t, "c\x1b[3", string(p.WholeLines([]byte("a\nb\nc\x1b[3")))) }))
}

// A file has no size, so it is treated as 80 columns by 24 rows.
func TestDrawFitsTheScreenAndEraseRemovesExactlyWhatWasDrawn(t *testing.T) {
	out := printed(t, func(p *Printer) {
		p.Erase()
		p.Draw(slices.Repeat([]string{strings.Repeat("x", 100)}, 30))
		p.Erase()
		p.Erase()
	})
	assert.Equal(t, strings.Repeat(strings.Repeat("x", 78)+"…\n", 21)+"  and 9 more\n\r"+ansi.CursorUp(22)+ansi.EraseScreenBelow, out)
}

func TestAge(t *testing.T) {
	for age, want := range map[time.Duration]string{
		-time.Minute: "0s", 59 * time.Second: "59s", time.Minute: "1m", 185 * time.Minute: "3h05m", 47 * time.Hour: "47h00m", 71 * time.Hour: "2d",
	} {
		assert.Equal(t, want, Age(age))
	}
}

func TestClipCountsColumns(t *testing.T) {
	assert.Equal(t, "abcde", Clip("abcde", 5))
	assert.Equal(t, "語語…", Clip("語語語", 5))
}

func TestJSONIsOneLineWithoutHTMLEscapes(t *testing.T) {
	var out strings.Builder
	require.NoError(t, JSON(&out, []string{"a && <b>\n"}))
	assert.Equal(t, `["a && <b>\n"]`+"\n", out.String())
}

package main

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest"
	"landfall/internal/sandbox/sandboxtest"
)

const tutorialPage = "docs/tutorial.md"

// The tutorial's commands are run as the page gives them. The console blocks of the other pages then continue in its project.
func TestTutorialWorksAsShown(t *testing.T) {
	t.Parallel()
	pages, shell := readManual(t), newReaderShell(t)
	shell.follow(pages[tutorialPage].tutorialExamples())
	const cleansUp = "docs/operations.md" // It goes last, because its gc deletes branches that other pages show.
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		if name != "README.md" && name != cleansUp {
			shell.follow(pages[name].consoleExamples())
		}
	}
	shell.follow(pages[cleansUp].consoleExamples())
	assert.Contains(t, shell.run("landfall status"), "2 landed")
}

// The README's run takes the place of the tutorial's first story.
func TestReadmeRunWorksAsShown(t *testing.T) {
	t.Parallel()
	pages, shell := readManual(t), newReaderShell(t)
	tutorial := pages[tutorialPage].tutorialExamples()
	firstStory := slices.IndexFunc(tutorial, func(e example) bool { return strings.Contains(e.commands, "landfall story new") })
	shell.follow(tutorial[:firstStory])
	shell.follow(pages["README.md"].consoleExamples())
	assert.Contains(t, shell.run("landfall status"), "1 story: 1 landed.")
}

func TestShownOutputMatchesOnlyWhatWasPrinted(t *testing.T) {
	t.Parallel()
	const printed = "10:00:01 lanes: idle\n10:00:02 S-1: landed as 4f2a9c1 in 1.2s\nfirst\n\nsecond\n"
	for shown, want := range map[string]bool{
		"23:59:59 S-1: landed as 0123abc in 8ms\nfirst\nsecond\n": true,
		"…\nsecond\n": true,
		"first\n…\n":  true,
		"23:59:59 S-2: landed as 0123abc in 8ms\n…\n": false,
		"second\n":               false,
		"first\n":                false,
		"second\nfirst\n":        false,
		"first\nsecond\nthird\n": false,
	} {
		assert.Equal(t, want, outputMatches(shown, printed), shown)
	}
}

// An example is shell commands from a page, with the output that the page shows for them, if any.
type example struct{ page, commands, shown string }

// tutorialExamples returns each sh block, with the text block that follows it as its output.
func (p *manualPage) tutorialExamples() (examples []example) {
	for _, block := range p.blocks {
		switch block.language {
		case "sh":
			examples = append(examples, example{page: p.path, commands: block.text})
		case "text":
			examples[len(examples)-1].shown = block.text
		}
	}
	return examples
}

// consoleExamples returns each line of a console block that starts with "$ ", with the lines after it as its output.
func (p *manualPage) consoleExamples() (examples []example) {
	for line := range strings.Lines(strings.Join(p.blocksIn("console"), "")) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			examples = append(examples, example{page: p.path, commands: command})
		} else {
			examples[len(examples)-1].shown += line
		}
	}
	return examples
}

// A readerShell is the terminal of someone who has only installed Landfall. It starts
// in an empty home folder, and remembers the current folder from one example to the next.
type readerShell struct {
	t    *testing.T
	site fleettest.Site
	dir  string
}

func newReaderShell(t *testing.T) *readerShell {
	site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
	shell := &readerShell{t: t, site: site, dir: filepath.Join(site.Dir, "home")}
	require.NoError(t, os.Mkdir(shell.dir, 0o755))
	t.Cleanup(func() { shell.run("landfall daemon stop || true") })
	return shell
}

// follow runs the examples in order, and compares what they print with what their page shows.
func (s *readerShell) follow(examples []example) {
	for _, e := range examples {
		if printed := s.run(e.commands); e.shown != "" && !outputMatches(e.shown, printed) {
			s.t.Errorf("%s runs\n%s\nand shows\n%s\nbut that prints\n%s", e.page, e.commands, e.shown, printed)
		}
	}
}

// run returns all that the commands print. Each must succeed, except that the last may end by asking for a person.
func (s *readerShell) run(commands string) string {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	// On a machine that cannot close the network, the reader takes doctor's other choice.
	if sandboxtest.Network() == events.NetworkOpen {
		const add = "git add landfall.toml"
		commands = strings.ReplaceAll(commands, add, `echo '[sandbox]' >>landfall.toml; echo 'network = "open"' >>landfall.toml; `+add)
	}
	lastDir := filepath.Join(s.site.Dir, "last-dir")
	cmd := exec.CommandContext(ctx, "sh", "-ec", `trap 'pwd >"$0"' EXIT; `+commands, lastDir)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.site.Env(), waitTimeout
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exitWaiting {
		require.NoError(s.t, err, "%s\n%s", commands, printed)
	}
	dir, err := os.ReadFile(lastDir)
	require.NoError(s.t, err)
	s.dir = strings.TrimSpace(string(dir))
	return string(printed)
}

// outputMasks replace what differs from one run to the next, in this order.
var outputMasks = []struct {
	pattern *regexp.Regexp
	mask    string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\d`), "DATE"},
	{regexp.MustCompile(`\d\d:\d\d:\d\d`), "TIME"},
	{regexp.MustCompile(`(^| )/\S+`), " PATH"},
	{regexp.MustCompile(`\b[0-9a-f]{7,}\b`), "COMMIT"},
	{regexp.MustCompile(`\b(w\d+)-[0-9a-f]+\b`), "$1-LOG"},
	{regexp.MustCompile(`#\d+|\bt\d+\b|\bevent \d+|\d+ (events|blobs)\b`), "SEQUENCE"},
	{regexp.MustCompile(`\b([\d.]+(µs|ms|s|m))+\b`), "DURATION"},
	{regexp.MustCompile(`\b[\d.]+ [kMG]?B\b`), "SIZE"},
}

// maskedLines returns the lines that are not blank, masked and with single spaces between their words.
func maskedLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		for _, m := range outputMasks {
			line = m.pattern.ReplaceAllString(line, m.mask)
		}
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

// outputMatches reports whether a page shows what was printed. A line "…" stands for any lines. The page may
// also leave out lines of progress, which start with a time, since which of them are printed depends on timing.
func outputMatches(shown, printed string) bool {
	const progress = `(TIME .*\n)*`
	pattern := `\A` + progress
	for _, line := range maskedLines(shown) {
		if line == "…" {
			pattern += `(.*\n)*`
		} else {
			pattern += regexp.QuoteMeta(line) + `\n` + progress
		}
	}
	return regexp.MustCompile(pattern + `\z`).MatchString(strings.Join(maskedLines(printed), "\n") + "\n")
}

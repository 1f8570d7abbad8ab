package evidence

// The rules of the handoff are tested as text, in testdata/*.scenario. A case says what a candidate changes and what each
// run would show. The indented lines after `rule` are the runs that the rules ask for, and their ruling.
//
//	set validate|build|exempt|flaky    a setting of the gate, a label on the story, or a recent flake
//	set slow                           a gate that takes longer than gate.quick
//	change +NEW ~EDITED -DELETED       the candidate's test files; *EDITED is code with inline tests
//	base TEST...                       the tests of the base's last whole run
//	PURPOSE RESULT TEST...             the next run with that purpose; the last one given repeats
//	rule                               ends the case
//
// RESULT is green, red, unbuilt, timeout, crash or setup. TEST is FILE:NAME, which passed, or that and =OUTCOME, and
// FILE=not-loaded is a file that could not be loaded. The suite of a Go test is its folder. A run with a selection has
// only the tests of those files. Among the tests, `reported` is a runner that named none, `cut` a report that is cut
// short, `direct` a runner that was started directly, and `slow` a run that takes a minute.
//
// Run `go test ./projections/evidence -rewrite` to write the indented lines, and read the diff.

import (
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

var rewrite = flag.Bool("rewrite", false, "write what each scenario prints into its file")

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.scenario")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, file := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".scenario"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			got := playScenario(t, string(text))
			if *rewrite {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
			} else {
				assert.Equal(t, string(text), got)
			}
		})
	}
}

// A world is one case: the findings so far, and the runs that are yet to be asked for.
type world struct {
	findings Findings
	runs     map[events.Purpose][]Run
	asked    map[events.Purpose]bool
	out      *strings.Builder
}

func newWorld(out *strings.Builder) *world {
	return &world{out: out, runs: map[events.Purpose][]Run{}, asked: map[events.Purpose]bool{}, findings: Findings{
		Gate: events.TestGate{Tests: []string{"tests/**"}, OnlyLabels: []string{"refactor"}},
		Code: []string{"calc.py"}, Writes: []string{"calc.py"}, Runs: map[events.Purpose][]Run{},
	}}
}

func playScenario(t *testing.T, text string) string {
	var out strings.Builder
	w := newWorld(&out)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "set":
			w.set(t, words[1])
		case words[0] == "change":
			for _, word := range words[1:] {
				w.findings.Files = append(w.findings.Files, TestFile{Path: word[1:], New: word[0] == '+', Deleted: word[0] == '-', Inline: word[0] == '*'})
			}
		case words[0] == "base":
			w.findings.Base = parseRun("green", words[1:]).Report
		case words[0] == "rule":
			w.rule(t)
			w = newWorld(&out)
		default:
			purpose := events.Purpose(words[0])
			w.runs[purpose] = append(w.runs[purpose], parseRun(words[1], words[2:]))
		}
	}
	return out.String()
}

func (w *world) set(t *testing.T, setting string) {
	switch f := &w.findings; setting {
	case "validate":
		f.Gate.Validate = "make some"
	case "build":
		f.Gate.Build = "make build"
	case "exempt":
		f.Exempt = true
	case "slow":
		f.OwnTestsFirst = true
	case "flaky":
		f.Flakes.Unnamed = true
	default:
		require.Fail(t, "unknown setting", setting)
	}
}

func parseRun(result string, tests []string) Run {
	run := Run{CommandRun: events.CommandRun{Command: "make test", Result: events.Result(result)}}
	switch result {
	case "green", "red":
	case "unbuilt":
		run.Result, run.Unbuilt = events.Red, true
	default:
		run.Result, run.Cause = events.CouldNotRun, events.Cause(result)
	}
	for _, word := range tests {
		run.Report.Runners = []events.Runner{events.RunnerPytest}
		switch word {
		case "reported":
		case "cut":
			run.Report.Problem = "the report of pytest cannot be used: it is cut short"
		case "slow":
			run.WallMS = 60_000
		case "direct":
			run.Direct = true
		default:
			run.Report.Results = append(run.Report.Results, parseTest(word))
		}
	}
	return run
}

func parseTest(word string) events.TestResult {
	test, outcome, _ := strings.Cut(word, "=")
	file, name, _ := strings.Cut(test, ":")
	r := events.TestResult{Test: events.Test{Suite: file, File: file, Name: name}, Outcome: events.TestPassed}
	if strings.HasSuffix(file, ".go") {
		r.Suite = path.Dir(file)
	}
	if outcome != "" {
		r.Outcome = events.TestOutcome(outcome)
	}
	if failedOrNotLoaded(r) {
		r.Output = "output of " + test
	}
	return r
}

func (w *world) printf(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...) + "\n") {
		w.out.WriteString("  " + line)
	}
}

// run makes the run that the rules ask for.
func (w *world) run(t *testing.T, r Request) {
	given := w.runs[r.Purpose]
	require.NotEmpty(t, given, "the rules ask for a run of %s, after:\n%s", r.Purpose, w.out)
	require.Less(t, len(w.findings.Runs[r.Purpose]), 10, "the rules do not end, after:\n%s", w.out)
	run := given[0]
	w.runs[r.Purpose], w.asked[r.Purpose] = given[min(1, len(given)-1):], true
	if r.Purpose == events.ForCandidate {
		r.Select = w.findings.ExitCodeSelection(w.findings.Tests())
	}
	run.Purpose, run.Selection, run.Only = r.Purpose, r.Select, r.Only
	if len(r.Select) > 0 {
		run.Report.Results = inFiles(run.Report.Results, r.Select)
	}
	if run.Report.Reported() {
		run.Tests = new(run.Report.Counts())
	}
	w.findings.Runs[r.Purpose] = append(w.findings.Runs[r.Purpose], run)
	words := append([]string{"run", string(r.Purpose)}, r.Select...)
	if len(r.Only) > 0 {
		words = append(words, fmt.Sprint("only ", r.Only))
	}
	w.printf("%s", strings.Join(words, " "))
}

func (w *world) rule(t *testing.T) {
	ruling := RuleOnHandoff(w.findings)
	for ; ruling.Need != nil; ruling = RuleOnHandoff(w.findings) {
		w.run(t, *ruling.Need)
	}
	if ruling.Defect != "" {
		w.printf("refused: %s", ruling.Defect)
	} else {
		w.accept(t, ruling)
	}
	for purpose := range w.runs {
		assert.True(t, w.asked[purpose], "the case gives a run of %s that is never asked for, in:\n%s", purpose, w.out)
	}
}

func (w *world) accept(t *testing.T, ruling Ruling) {
	old := RuleOnOldTests(w.findings)
	for ; old.Need != nil; old = RuleOnOldTests(w.findings) {
		w.run(t, *old.Need)
	}
	h := HandoffOf(ruling, old)
	for _, run := range slices.Concat(w.findings.Runs[events.ForTestsOnBase], w.findings.Runs[events.ForOldTests]) {
		h.Runs = append(h.Runs, run.CommandRun)
	}
	w.printf("accepted as %s", h.Ground)
	for _, point := range Points(h) {
		w.printf("%s", strings.TrimSuffix(point.Text+"\n  "+strings.ReplaceAll(point.Detail, "\n", "\n  "), "\n  "))
	}
	if h.Lost.Count > 0 {
		w.printf("waits for a person")
	}
}

package runner

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"landfall/events"
)

// A goEvent is one line of `go test -json`.
type goEvent struct {
	Action, Package, Test, Output string
	// ImportPath names what a build-output event is about, and FailedBuild refers to it.
	ImportPath, FailedBuild string
}

// A goStream turns the output of one `go test -json` into results, and into the output that the user asked for.
type goStream struct {
	shim *shim
	// json and verbose are the user's flags. With showsAll, go also prints the output of a package that passes.
	json, verbose, showsAll bool

	packages map[string]*goPackage
	runs     map[string]*goRun
	builds   map[string]*clip
	stderr   clip
	// unbuilt lists the packages whose build errors went to stderr, as they do before Go 1.24.
	unbuilt []string
	failed  bool
}

// A goRun is a package whose tests have not all ended.
type goRun struct {
	tests map[string]*goTest
	order []*goTest
	// output belongs to no test. text waits to be printed, so that packages do not mix. summary is the last line.
	output  clip
	text    strings.Builder
	summary string
	// finished is true once package testing has said that all tests passed.
	finished bool
}

type goTest struct {
	name            string
	running, paused bool
	outcome         events.TestOutcome
	// header is the line "--- FAIL: …", which go prints above the output unless it is verbose.
	header string
	output clip
}

var (
	goOutcomes = map[string]events.TestOutcome{"pass": events.TestPassed, "fail": events.TestFailed, "skip": events.TestSkipped}
	goProgress = regexp.MustCompile(`^=== (RUN|PAUSE|CONT|NAME|ATTR|ARTIFACTS) `)
	goUnbuilt  = regexp.MustCompile(`^FAIL\t(\S+) \[(build|setup) failed\]`)
)

func newGoStream(s *shim, c *goCommand, packages []*goPackage) *goStream {
	g := &goStream{
		shim: s, json: c.isOn("json"), verbose: c.isOn("v"), showsAll: len(c.packages) == 0 || c.values["bench"] != "" || c.values["fuzz"] != "",
		packages: map[string]*goPackage{}, runs: map[string]*goRun{}, builds: map[string]*clip{},
	}
	for _, p := range packages {
		g.packages[p.ImportPath] = p
	}
	return g
}

func (g *goStream) line(line string) {
	var e goEvent
	if json.Unmarshal([]byte(line), &e) != nil || e.Action == "" {
		if match := goUnbuilt.FindStringSubmatch(line); match != nil {
			g.unbuilt = append(g.unbuilt, match[1])
		}
		show(g.shim.stdout, line)
		return
	}
	if g.json {
		show(g.shim.stdout, line)
	}
	if e.Action == "build-output" {
		if g.builds[e.ImportPath] == nil {
			g.builds[e.ImportPath] = &clip{}
		}
		g.builds[e.ImportPath].add(e.Output)
		if !g.json {
			show(g.shim.stderr, e.Output)
		}
	}
	if e.Package == "" {
		return
	}
	run := g.runs[e.Package]
	if run == nil {
		run = &goRun{tests: map[string]*goTest{}}
		g.runs[e.Package] = run
	}
	switch {
	case e.Action == "output":
		g.output(run, e)
	case e.Test != "":
		g.testEvent(run, e)
	case goOutcomes[e.Action] != "":
		g.endPackage(run, e)
	}
}

func (g *goStream) output(run *goRun, e goEvent) {
	test := run.tests[e.Test]
	isBenchmark := strings.HasPrefix(e.Test, "Benchmark")
	switch {
	case g.verbose:
		g.print(run, e.Output)
	case goProgress.MatchString(e.Output) || isBenchmark && e.Output == e.Test+"\n":
	case test == nil || isBenchmark:
		g.print(run, e.Output)
	}
	switch {
	case goProgress.MatchString(e.Output):
	case test == nil:
		run.output.add(e.Output)
		run.summary, run.finished = e.Output, run.finished || e.Output == "PASS\n"
	case strings.HasPrefix(strings.TrimLeft(e.Output, " "), "--- FAIL: "+e.Test+" ("):
		test.header = e.Output
	default:
		test.output.add(e.Output)
	}
}

func (g *goStream) print(run *goRun, text string) {
	if g.json {
		return
	}
	run.text.WriteString(text)
	// With one package there is nothing to mix with.
	if run.text.Len() > maxRecordBytes || len(g.packages) == 1 && (g.verbose || g.showsAll) {
		show(g.shim.stdout, run.text.String())
		run.text.Reset()
	}
}

func (g *goStream) testEvent(run *goRun, e goEvent) {
	test, outcome := run.tests[e.Test], goOutcomes[e.Action]
	if test == nil {
		// A result for a test that never began was printed by the package's own code.
		if e.Action != "run" {
			return
		}
		test = &goTest{name: e.Test}
		run.tests[e.Test], run.order = test, append(run.order, test)
	}
	switch {
	case e.Action == "run":
		test.running = true
	case e.Action == "pause" || e.Action == "cont":
		test.paused = e.Action == "pause"
	case outcome != "":
		if both := []events.TestOutcome{outcome, test.outcome}; slices.Contains(both, events.TestPassed) && slices.Contains(both, events.TestFailed) {
			g.shim.report.problem("%s both passed and failed in %s", e.Test, e.Package)
		}
		if test.running = false; test.outcome != events.TestFailed {
			test.outcome = outcome
		}
		if test.outcome != events.TestFailed {
			test.output = clip{}
		} else if outcome == events.TestFailed && !g.verbose {
			g.print(run, test.header+test.output.String())
		}
	}
}

func (g *goStream) endPackage(run *goRun, e goEvent) {
	delete(g.runs, e.Package)
	failed := e.Action == "fail"
	g.failed = g.failed || failed
	p := g.find(e.Package)
	var unfinished strings.Builder
	for _, test := range run.order {
		output := test.header + test.output.String()
		// A benchmark that passes has no event for its end.
		if test.running && !strings.HasPrefix(test.name, "Benchmark") {
			if !failed {
				g.shim.report.problem("it is cut short, since the tests of %s exited during %s", e.Package, test.name)
			} else if !test.paused {
				unfinished.WriteString(output)
				test.outcome, output = events.TestFailed, output+run.output.String()
			}
		}
		if file := p.file(test.name); test.outcome != "" && (file == "" || g.shim.selected.includes(file)) {
			g.shim.report.result(record{Suite: p.Dir, File: file, Name: test.name, Outcome: test.outcome, Output: output})
		}
	}
	if !failed && !run.finished && len(run.order) > 0 {
		g.shim.report.problem("it is cut short, since the tests of %s exited before they had finished", e.Package)
	}
	if failed && len(run.order) == 0 {
		output := run.output.String()
		if build := g.builds[e.FailedBuild]; build != nil {
			output = build.String()
		}
		g.shim.report.result(record{Suite: p.Dir, Outcome: events.TestNotLoaded, Output: output})
	}
	g.shim.report.flush()

	switch {
	case g.json:
	case g.verbose:
		show(g.shim.stdout, run.text.String())
	case failed || g.showsAll:
		show(g.shim.stdout, unfinished.String()+run.text.String())
	default:
		show(g.shim.stdout, run.summary)
	}
}

// find returns a listed package. One that go could not list is named by its import path.
func (g *goStream) find(importPath string) *goPackage {
	if p := g.packages[importPath]; p != nil {
		return p
	}
	return &goPackage{Dir: importPath}
}

// finish is called when go, which ran in dir, has exited.
func (g *goStream) finish(status int, dir string) {
	for _, name := range slices.Sorted(maps.Keys(g.runs)) {
		g.shim.report.problem("it is cut short, since the tests of %s did not end", name)
		g.endPackage(g.runs[name], goEvent{Action: "fail", Package: name})
	}
	for _, name := range g.unbuilt {
		g.failed = true
		g.shim.report.result(record{Suite: g.find(name).Dir, Outcome: events.TestNotLoaded, Output: g.stderr.String()})
	}
	if status != 0 && !g.failed {
		g.shim.report.result(record{Suite: dir, Outcome: events.TestNotLoaded, Output: g.stderr.String()})
	}
	if g.failed && !g.json && !g.showsAll {
		show(g.shim.stdout, "FAIL\n")
	}
}

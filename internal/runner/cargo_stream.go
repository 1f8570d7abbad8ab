package runner

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"landfall/events"
)

// doctestSuffix follows a library's root file in the name of the suite of its doctests.
const doctestSuffix = " (doctests)"

// A cargoMessage is one line of `cargo --message-format=json`.
type cargoMessage struct {
	Reason     string       `json:"reason"`
	Manifest   string       `json:"manifest_path"`
	Target     *cargoTarget `json:"target"`
	Executable string       `json:"executable"`
	Success    bool         `json:"success"`
	Message    struct {
		Level    string `json:"level"`
		Rendered string `json:"rendered"`
	} `json:"message"`
}

// A cargoStream turns the output of one `cargo test` into results. Cargo names a target on standard error and its
// tests report on standard output, so both come through one pipe, and are told apart again by their form.
type cargoStream struct {
	shim    *shim
	command *cargoCommand
	// With listing, the targets only list their tests, and listed receives those that are selected.
	listing bool
	listed  []string

	// built is true once the build has succeeded.
	built       bool
	buildOutput clip
	buildErrors map[string]*clip
	unbuilt     []*cargoTarget
	// executables and libraries hold what has not run yet, by file name and by crate name.
	executables, libraries map[string]cargoMessage

	current *cargoRun
	// failed counts the failures of selected tests and of whole targets, and failedOthers the rest.
	failed, failedOthers int
}

// A cargoRun is one target whose tests are running.
type cargoRun struct {
	cargoMessage
	isDoc  bool
	output clip
	// crashed is true once cargo has said that the target failed.
	crashed bool
	// block is nil outside "running N tests" … "test result:". Doctests can have two such blocks.
	block     *libtestBlock
	hadBlocks bool
}

// A libtestBlock is the output of Rust's test harness. The output of tests can land within its lines, so a line is
// trusted only for a test's name. The closing list says which of them failed, and the counts must agree.
type libtestBlock struct {
	expected int
	names    []string
	outcomes map[string]events.TestOutcome
	// pending is the test whose line has no result yet.
	pending string
	// nested counts the open blocks that the tests themselves have printed.
	nested int

	// inFailures is true after the tests have ended. outputs holds each "---- NAME stdout ----" section.
	inFailures bool
	outputs    map[string]*clip
	section    *clip
	failures   []string
}

var (
	cargoStatus    = regexp.MustCompile(`^ +(Running|Doc-tests|Finished|Compiling|Fresh|Blocking|Downloading|Downloaded|Updating|Locking) (.*)`)
	cargoFailure   = regexp.MustCompile(`error: (doc)?test failed, to rerun|^error: \d+ targets? failed`)
	libtestStart   = regexp.MustCompile(`^running (\d+) tests?$`)
	libtestLine    = regexp.MustCompile(`test (\S+(?: - should panic)?|\S.*? - .*?\(line \d+\)(?: - [a-z ]+)?) \.\.\. `)
	libtestSection = regexp.MustCompile(`^---- (.+) stdout ----$`)
	libtestEnd     = regexp.MustCompile(`^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;`)
	libtestMode    = regexp.MustCompile(` - (should panic|compile fail|compile)$`)
	doctestLine    = regexp.MustCompile(`( -)? ?\(line \d+\)$`)
	stackOverflow  = regexp.MustCompile(`thread '([^']+)'.* has overflowed its stack`)
)

func newCargoStream(s *shim, c *cargoCommand) *cargoStream {
	return &cargoStream{shim: s, command: c, buildErrors: map[string]*clip{}, executables: map[string]cargoMessage{}, libraries: map[string]cargoMessage{}}
}

func (c *cargoStream) run(args []string) (int, error) {
	status, err := c.shim.stream(args, nil, c.line)
	c.endRun()
	return status, err
}

func (c *cargoStream) line(line string) {
	text := strings.TrimRight(withoutColour(line), "\r\n")
	status := cargoStatus.FindStringSubmatch(text)
	out := c.shim.stdout
	switch {
	case !c.built && c.message(line):
		return
	case !c.built:
		if out = c.shim.stderr; status == nil {
			c.buildOutput.add(line)
		}
	case status != nil && c.startRun(status[1], status[2]) || c.current == nil:
		out = c.shim.stderr
	case c.listing:
		out = io.Discard
		if name, ok := strings.CutSuffix(text, ": test"); ok && c.isWanted(name) {
			c.listed = append(c.listed, name)
		}
	default:
		if c.current.crashed = c.current.crashed || cargoFailure.MatchString(text); c.current.crashed && c.current.block == nil {
			out = c.shim.stderr
		}
		c.current.output.add(line)
		c.testLine(text)
	}
	if status == nil || out == c.shim.stdout || !c.command.quiet {
		show(out, line)
	}
}

// isWanted says whether a test of the current target has to run.
func (c *cargoStream) isWanted(name string) bool {
	file := c.current.Target.file(name)
	return c.shim.selected.includes(file) && c.shim.only.allows(file, name)
}

// message handles a line of JSON about the build, and says whether the line was one.
func (c *cargoStream) message(line string) bool {
	var m cargoMessage
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &m) != nil || m.Reason == "" {
		return false
	}
	if strings.Contains(c.command.messageFormat, "json") {
		show(c.shim.stdout, line)
	} else {
		show(c.shim.stderr, m.Message.Rendered)
	}
	switch {
	case m.Reason == "build-finished":
		c.built = m.Success
	case m.Target == nil:
	case m.Reason == "compiler-artifact" && m.Executable != "":
		c.executables[filepath.Base(m.Executable)] = m
	case m.Reason == "compiler-artifact" && m.Target.kind() == "lib":
		c.libraries[strings.ReplaceAll(m.Target.Name, "-", "_")] = m
	case strings.HasPrefix(m.Message.Level, "error"):
		if c.buildErrors[m.Target.Source] == nil {
			c.buildErrors[m.Target.Source], c.unbuilt = &clip{}, append(c.unbuilt, m.Target)
		}
		c.buildErrors[m.Target.Source].add(m.Message.Rendered)
	}
	return true
}

// startRun handles "Running tests/a.rs (target/debug/deps/a-1f)" and "Doc-tests a", and says whether the line was one.
func (c *cargoStream) startRun(verb, subject string) bool {
	waiting := c.executables
	if verb == "Doc-tests" {
		waiting, subject = c.libraries, strings.ReplaceAll(subject, "-", "_")
	} else if verb != "Running" {
		return false
	}
	for _, word := range strings.FieldsFunc(subject, func(r rune) bool { return strings.ContainsRune(" ()`'/", r) }) {
		// Programs are built too, and have no hash in their names.
		if m, ok := waiting[word]; ok && (verb == "Doc-tests" || word != m.Target.Name) {
			delete(waiting, word)
			c.endRun()
			c.current = &cargoRun{cargoMessage: m, isDoc: verb == "Doc-tests"}
			return true
		}
	}
	return false
}

func (c *cargoStream) testLine(text string) {
	run, b := c.current, c.current.block
	start, end := libtestStart.FindStringSubmatch(text), libtestEnd.FindStringSubmatch(text)
	switch {
	case b == nil && start != nil:
		if run.hadBlocks && !run.isDoc {
			c.shim.report.problem("%s reported twice", run.Target.root())
		}
		run.hadBlocks = true
		run.block = &libtestBlock{expected: number(start[1]), outcomes: map[string]events.TestOutcome{}, outputs: map[string]*clip{}}
	case b == nil:
	case start != nil:
		b.nested++
	case end != nil && b.nested > 0:
		b.nested--
	case end != nil:
		c.endBlock(number(end[1]), number(end[2]), number(end[3]))
	case b.nested > 0:
	case text == "failures:" && len(b.names) >= b.expected:
		b.inFailures, b.section, b.failures = true, nil, nil
	case text == "successes:" && len(b.names) >= b.expected && !b.inFailures:
		// With --show-output, the output of the tests that passed comes first.
		b.section = &clip{}
	case b.inFailures || b.section != nil:
		b.closingLine(text)
	default:
		b.resultLine(text)
	}
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func (b *libtestBlock) resultLine(text string) {
	if at := libtestLine.FindStringSubmatchIndex(text); at != nil {
		b.pending, text = libtestMode.ReplaceAllString(text[at[2]:at[3]], ""), text[at[1]:]
		b.names = append(b.names, b.pending)
	}
	switch {
	case b.pending == "":
		return
	case text == "ignored" || strings.HasPrefix(text, "ignored, "):
		b.outcomes[b.pending] = events.TestSkipped
	case strings.HasSuffix(text, "FAILED"):
		b.outcomes[b.pending] = events.TestFailed
	case strings.HasSuffix(text, "ok"):
		b.outcomes[b.pending] = events.TestPassed
	case strings.Contains(text, "ignored"):
		b.outcomes[b.pending] = events.TestSkipped
		return
	default:
		return
	}
	b.pending = ""
}

func (b *libtestBlock) closingLine(text string) {
	if match := libtestSection.FindStringSubmatch(text); match != nil && b.inFailures {
		b.section = &clip{}
		b.outputs[match[1]] = b.section
	} else if b.section != nil {
		b.section.add(text + "\n")
	} else if name, ok := strings.CutPrefix(text, "    "); ok {
		b.failures = append(b.failures, name)
	}
}

// endBlock reports the tests of a block that has ended with these counts.
func (c *cargoStream) endBlock(passed, failed, ignored int) {
	run, b := c.current, c.current.block
	failures := newSelection(append([]string{}, b.failures...))
	counts, seen := map[events.TestOutcome]int{}, map[string]bool{}
	for _, name := range b.names {
		outcome := events.TestPassed
		if failures[name] {
			outcome = events.TestFailed
		} else if b.outcomes[name] == events.TestSkipped {
			outcome = events.TestSkipped
		}
		// One macro can make several doctests with the same name.
		if counts[outcome]++; run.isDoc || !seen[name] {
			c.report(name, outcome, cmp.Or(b.outputs[name], &run.output))
		}
		seen[name] = true
	}
	found := [...]int{counts[events.TestPassed], counts[events.TestFailed], counts[events.TestSkipped]}
	if found != [...]int{passed, failed, ignored} || len(b.names) != b.expected || !run.isDoc && len(seen) != len(b.names) {
		c.shim.report.problem("the lines for %s do not agree with its counts of %d passed, %d failed and %d ignored", run.Target.root(), passed, failed, ignored)
	}
	run.block = nil
}

// endRun reports what is left of a target after its last line.
func (c *cargoStream) endRun() {
	run := c.current
	defer c.shim.report.flush()
	switch {
	case run == nil || c.listing:
	case run.block == nil && run.crashed && !run.hadBlocks:
		c.reportRun()
	case run.block == nil:
	default:
		if !run.crashed {
			c.shim.report.problem("it is cut short, since the tests of %s exited before they had finished", run.Target.root())
		}
		for _, name := range run.block.names {
			if outcome := run.block.outcomes[name]; outcome != "" {
				c.report(name, outcome, &run.output)
			}
		}
		if run.crashed {
			c.reportCrash()
		}
	}
	c.current = nil
}

// reportCrash reports the tests that were running when the process died.
func (c *cargoStream) reportCrash() {
	run, b := c.current, c.current.block
	var running []string
	if match := stackOverflow.FindStringSubmatch(run.output.String()); match != nil && match[1] != "main" {
		running = []string{match[1]}
	} else if b.pending != "" {
		running = []string{b.pending}
	} else if !run.isDoc {
		running = c.unfinished()
	}
	for _, name := range running {
		c.report(name, events.TestFailed, &run.output)
	}
	if len(running) == 0 {
		c.reportRun()
	}
}

// unfinished returns the tests that had begun and not ended. With several threads, the harness names a test only when
// it ends. But it begins them in the order in which it lists them, one for each thread.
func (c *cargoStream) unfinished() []string {
	run := c.current
	list := exec.Command(run.Executable, slices.Concat(valuesOf(c.command.flags, ""), wordsExcept(c.command.testFlags), []string{"--list"})...)
	list.Dir, list.Env, list.WaitDelay = filepath.Dir(run.Manifest), c.shim.env, outputWait
	output, _ := list.Output()
	threads := runtime.GOMAXPROCS(0)
	for _, value := range append([]string{variable(c.shim.env, "RUST_TEST_THREADS")}, valuesOf(c.command.testFlags, "--test-threads")...) {
		threads = cmp.Or(number(value), threads)
	}
	var names []string
	for line := range strings.Lines(string(output)) {
		name, ok := strings.CutSuffix(line, ": test\n")
		if ok && len(names) < threads && run.block.outcomes[name] == "" && c.isWanted(name) {
			names = append(names, name)
		}
	}
	return names
}

func (c *cargoStream) suite() string {
	if c.current.isDoc {
		return c.current.Target.root() + doctestSuffix
	}
	return c.current.Target.root()
}

// reportRun reports a target that failed without naming a test.
func (c *cargoStream) reportRun() {
	c.failed++
	c.shim.report.result(record{Suite: c.suite(), Outcome: events.TestNotLoaded, Output: c.current.output.String()})
}

func (c *cargoStream) report(name string, outcome events.TestOutcome, output *clip) {
	r := record{Suite: c.suite(), Name: name, Outcome: outcome}
	if c.current.isDoc {
		path, _, _ := strings.Cut(name, " - ")
		r.Name, r.File = doctestLine.ReplaceAllString(name, ""), doctestFile(path, filepath.Dir(c.current.Manifest))
	} else {
		r.File = c.current.Target.file(name)
	}
	isSelected := c.shim.selected.includes(r.File)
	if outcome == events.TestFailed && !isSelected {
		c.failedOthers++
	} else if outcome == events.TestFailed {
		if c.failed++; c.failed <= maxOutputs {
			r.Output = output.String()
		}
	}
	if isSelected {
		c.shim.report.result(r)
	}
}

// doctestFile resolves the path in a doctest's name. That is relative to the workspace, which is the package's folder
// or one above it.
func doctestFile(path, folder string) string {
	if filepath.IsAbs(path) {
		return resolve(path)
	}
	for {
		if info, err := os.Stat(filepath.Join(folder, path)); err == nil && !info.IsDir() {
			return resolve(filepath.Join(folder, path))
		}
		if folder == filepath.Dir(folder) {
			return ""
		}
		folder = filepath.Dir(folder)
	}
}

// selectedStatus returns 0 for a run in which only tests that are not selected failed. Those run if they have the name
// of a selected test in another package.
func (c *cargoStream) selectedStatus(status int) int {
	if c.failed == 0 && c.failedOthers > 0 {
		return 0
	}
	return status
}

// errors returns everything that says why the build failed.
func (c *cargoStream) errors() string {
	var text strings.Builder
	for _, source := range slices.Sorted(maps.Keys(c.buildErrors)) {
		text.WriteString(c.buildErrors[source].String())
	}
	return text.String() + c.buildOutput.String()
}

func (c *cargoStream) reportBuildFailure(status int) {
	if status == 0 || c.built {
		return
	}
	for _, t := range c.unbuilt {
		c.shim.report.result(record{Suite: t.root(), File: t.onlyFile(), Outcome: events.TestNotLoaded, Output: c.buildErrors[t.Source].String()})
	}
	if len(c.unbuilt) == 0 {
		c.shim.report.result(record{Suite: c.shim.dir, Outcome: events.TestNotLoaded, Output: c.errors()})
	}
}

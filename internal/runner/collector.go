package runner

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/truncate"
)

// The limits on what one command can report. A report that passes one of the first four has a Problem. The others
// shorten what is kept.
const (
	maxReportBytes = 256 << 20
	maxTests       = 1_000_000
	maxReportFiles = 10_000
	maxRecordBytes = 4 << 20

	maxNameBytes   = 1 << 10
	maxOutputBytes = 4 << 10
	// maxOutputs is how many failures keep their output.
	maxOutputs = 200
)

type limits struct {
	bytes        int64
	tests, files int
}

var (
	defaultLimits = limits{bytes: maxReportBytes, tests: maxTests, files: maxReportFiles}
	errMalformed  = errors.New("it is malformed")
)

// A collector merges the reports of one command, within the limits.
type collector struct {
	hooks  *Hooks
	limits limits

	bytes          int64
	tests, outputs int
	reports        map[events.Runner]*runnerReport
	starts         []namedStart
}

type runnerReport struct {
	results []events.TestResult
	problem string
}

// A namedStart has the name of its report, which sorts by time.
type namedStart struct {
	name string
	Start
}

func newCollector(h *Hooks, l limits) *collector {
	return &collector{hooks: h, limits: l, reports: map[events.Runner]*runnerReport{}}
}

// report returns a runner's report, and so notes that the runner has reported.
func (c *collector) report(runner events.Runner) *runnerReport {
	if c.reports[runner] == nil {
		c.reports[runner] = &runnerReport{}
	}
	return c.reports[runner]
}

// problem notes why a runner's report cannot be used. The first reason is kept.
func (c *collector) problem(runner events.Runner, reason string) {
	if r := c.report(runner); r.problem == "" {
		r.problem = fmt.Sprintf("the report of %s cannot be used: %s", runner, c.name(reason))
	}
}

// readFile passes a regular file to parse, and notes any error as the runner's problem.
func (c *collector) readFile(runner events.Runner, root *os.Root, name string, parse func(io.Reader) error) {
	c.report(runner)
	// Without O_NONBLOCK, opening a FIFO would wait for a writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		c.problem(runner, "it cannot be opened")
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		c.problem(runner, "it is not a regular file")
		return
	}
	size := min(info.Size(), c.limits.bytes-c.bytes)
	if c.bytes += size; size < info.Size() {
		c.problem(runner, fmt.Sprintf("the reports are larger than %d MiB", c.limits.bytes>>20))
	}
	if err := parse(io.LimitReader(file, size)); err != nil {
		c.problem(runner, err.Error())
	}
}

// add keeps a result, whose File is already relative.
func (c *collector) add(runner events.Runner, result events.TestResult) error {
	if c.tests++; c.tests > c.limits.tests {
		return errors.Newf("there are more than %d tests", c.limits.tests)
	}
	if len(result.File) > maxNameBytes {
		result.File = ""
	}
	result.Suite, result.Name = c.name(result.Suite), c.name(result.Name)
	if result.Outcome == events.TestNotLoaded {
		result.Name = ""
	}
	if isFailure(result.Outcome) && c.outputs < maxOutputs {
		c.outputs++
		result.Output = strings.Clone(excerpt(replacePaths(result.Output, c.hooks.dirs, ".")))
	} else {
		result.Output = ""
	}
	r := c.report(runner)
	r.results = append(r.results, result)
	return nil
}

// name makes text the same in every working copy, and bounds it.
func (c *collector) name(text string) string {
	text = replacePaths(text, c.hooks.dirs, ".")
	text = replacePaths(text, c.hooks.scratches, "$TMPDIR")
	return truncate.Bytes(strings.ToValidUTF8(text, "\uFFFD"), maxNameBytes)
}

func isFailure(outcome events.TestOutcome) bool {
	return outcome == events.TestFailed || outcome == events.TestNotLoaded
}

func (c *collector) finish() (events.TestReport, []Start) {
	var (
		report   events.TestReport
		problems []string
		starts   []Start
	)
	for _, runner := range events.Runners() {
		r := c.reports[runner]
		if r == nil {
			continue
		}
		if r.problem != "" {
			problems = append(problems, r.problem)
			r.results = slices.DeleteFunc(r.results, func(result events.TestResult) bool { return result.Outcome == events.TestPassed })
		}
		report.Runners = append(report.Runners, runner)
		report.Results = append(report.Results, r.results...)
	}
	report.Problem = strings.Join(problems, "; ")
	slices.SortFunc(c.starts, func(a, b namedStart) int { return strings.Compare(a.name, b.name) })
	for _, s := range c.starts {
		starts = append(starts, s.Start)
	}
	return report, starts
}

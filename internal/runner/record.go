package runner

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A record is one line of JSON in a hook's report. Each start of a runner writes one file in reportsFolder, named
// TIME-PID.RUNNER, with the time in milliseconds. Its first record is a start, and its last is an end.
type record struct {
	Kind recordKind `json:"kind"`

	Dir  string   `json:"dir,omitempty"`
	Args []string `json:"args,omitempty"`
	Env  []string `json:"env,omitempty"`

	// Suite and File are absolute. An empty Suite stands for File.
	Suite   string             `json:"suite,omitempty"`
	File    string             `json:"file,omitempty"`
	Name    string             `json:"name,omitempty"`
	Outcome events.TestOutcome `json:"outcome,omitempty"`
	Output  string             `json:"output,omitempty"`

	Problem string `json:"problem,omitempty"`
	Count   int    `json:"count,omitempty"`
}

type recordKind string

const (
	// recordStart has Dir, Args and Env.
	recordStart recordKind = "start"
	// recordRunning is optional. It names a test that has begun, which has failed if the report stops there.
	recordRunning recordKind = "running"
	recordResult  recordKind = "result"
	// recordProblem has a Problem that completes "the report of RUNNER cannot be used: ".
	recordProblem recordKind = "problem"
	// recordEnd has the Count of the results.
	recordEnd recordKind = "end"
)

// readRecords reads every report that the hook of one runner wrote.
func readRecords(h *Hooks, c *collector, runner events.Runner) {
	root, err := h.openFolder()
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	entries, err := readFolder(root, reportsFolder, c.limits.files+1)
	if err != nil {
		return
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), "."+string(runner)) {
			continue
		}
		if len(entries) > c.limits.files {
			c.problem(runner, fmt.Sprintf("there are more than %d reports", c.limits.files))
		}
		c.readFile(runner, root, reportsFolder+"/"+entry.Name(), func(r io.Reader) error {
			return c.records(runner, entry.Name(), r)
		})
	}
}

// records reads the report of one start.
func (c *collector) records(runner events.Runner, name string, r io.Reader) error {
	var (
		started, ended bool
		running        *record
		count          int
	)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxRecordBytes)
	for lines.Scan() {
		var rec record
		if err := json.Unmarshal(lines.Bytes(), &rec); err != nil || ended || started == (rec.Kind == recordStart) {
			return errMalformed
		}
		switch rec.Kind {
		case recordStart:
			if started = true; len(rec.Args) == 0 {
				return errMalformed
			}
			c.starts = append(c.starts, namedStart{name, c.hooks.start(runner, rec)})
		case recordRunning:
			running = &rec
		case recordResult:
			running = nil
			count++
			if err := c.addRecord(runner, rec); err != nil {
				return err
			}
		case recordProblem:
			c.problem(runner, rec.Problem)
		case recordEnd:
			if ended = true; rec.Count != count {
				return errors.Newf("it has %d results, but says that it has %d", count, rec.Count)
			}
		default:
			return errMalformed
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.Newf("it has a line of more than %d MiB", maxRecordBytes>>20)
	}
	if lines.Err() != nil || ended {
		return lines.Err()
	}
	if running != nil {
		running.Outcome, running.Output = events.TestFailed, "The process ended during this test."
		if err := c.addRecord(runner, *running); err != nil {
			return err
		}
	}
	return errors.New("it is cut short, since the runner ended before it had finished")
}

func (c *collector) addRecord(runner events.Runner, r record) error {
	switch r.Outcome {
	case events.TestPassed, events.TestFailed, events.TestSkipped, events.TestNotLoaded:
	default:
		return errMalformed
	}
	file, _ := c.hooks.relative(r.File)
	suite := r.Suite
	if suite == "" {
		suite = r.File
	}
	if relative, ok := c.hooks.relative(suite); ok {
		suite = relative
	}
	return c.add(runner, events.TestResult{Test: events.Test{Suite: suite, File: file, Name: r.Name}, Outcome: r.Outcome, Output: r.Output})
}

// openFolder opens the hooks' folder, unless the command has replaced it by a link or a FIFO.
func (h *Hooks) openFolder() (*os.Root, error) {
	info, err := os.Lstat(h.folder)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, errors.Newf("%s is not a folder", h.folder)
	}
	return os.OpenRoot(h.folder)
}

// readFolder returns at most limit entries, sorted by name.
func readFolder(root *os.Root, name string, limit int) ([]fs.DirEntry, error) {
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	entries, err := folder.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Package runner learns how each test ended in a command that it does not edit, and can narrow that command to the
// tests of some files.
//
// The command is the user's own, and may start any runner through any wrapper. So Install puts a hook for every runner
// in place through the environment, and Read merges the reports of those that were started. A hook removes the hooks
// from the environment of its runner's tests, so a runner that a test starts neither reports nor is narrowed.
//
// Every hook writes the format that record describes. The command can write anything there and in the working copy,
// so all reading is bounded, and a report that does not add up loses its passed results.
package runner

import (
	"embed"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// hooksVariable names the hooks' folder. Without it, every hook does nothing.
	hooksVariable = "LANDFALL_HOOKS"
	settingsFile  = "settings.json"
	reportsFolder = "reports"
)

//go:embed hooks/*.cjs hooks/*.mjs hooks/*.py hooks/*.sh
var hookFiles embed.FS

// Options say which hooks to install, and for which working copy.
type Options struct {
	// Runner is auto for all hooks, or one runner for only its hook. With none or "", the report is empty.
	Runner events.Runner
	// Report is a glob of JUnit XML files, relative to Dir. It may be empty, and is used under auto and junit.
	Report string
	// Dir is the top of the working copy.
	Dir string
	// Scratch is an existing folder outside Dir that the command can write.
	Scratch string
	// Select lists files, relative to Dir. Unless it is empty, only the tests that they define are run. Files that are
	// missing or define no tests are ignored.
	Select []string
	// Only, if set, lists the tests of the selected files that have to run. A runner may run more of those files' tests
	// than that. Each is as an earlier report gave it. A file with no entry, or with one that has no Name, runs whole.
	Only []events.Test
	// NoVet keeps `go test` from vetting the code, for a run that asks only what the tests make of it.
	NoVet bool
	// Uncached keeps `go test` from answering with an earlier run's results.
	Uncached bool
}

// An adapter connects one runner.
type adapter interface {
	runner() events.Runner
	// install writes the hook's files, and says what to add to the environment.
	install(h *Hooks) error
	// read adds what the runner reported to the collector.
	read(h *Hooks, c *collector)
}

var adapters = []adapter{
	goAdapter{},
	pytestAdapter{},
	nodeAdapter{name: events.RunnerVitest, extra: []string{"vitest-reporter.mjs"}},
	nodeAdapter{name: events.RunnerJest},
	nodeAdapter{name: events.RunnerNode},
	nodeAdapter{name: events.RunnerMocha},
	cargoAdapter{},
	junitAdapter{},
}

// Hooks are the hooks for one run of one command.
type Hooks struct {
	adapters []adapter
	report   string
	// dir is the working copy with symbolic links resolved. dirs and scratches list each spelling, longest first.
	dir       string
	dirs      []string
	scratches []string
	// folder holds the hooks and their reports. It is empty if there are no hooks.
	folder     string
	executable string
	selected   selection
	additions  []addition
	// env is what Env last returned.
	env []string
}

// settings are what a hook is told.
type settings struct {
	Runners []events.Runner `json:"runners"`
	// Select holds absolute paths without symbolic links. It is null if all tests are to run.
	Select    []string   `json:"select"`
	Only      nameFilter `json:"only"`
	NoVet     bool       `json:"no_vet"`
	Uncached  bool       `json:"uncached"`
	Additions []addition `json:"additions"`
	// Dirs lists the paths that a name in a report has a dot for.
	Dirs []string `json:"dirs"`
}

// A selection is a set of absolute paths. The nil selection includes every file.
type selection map[string]bool

func newSelection(files []string) selection {
	if files == nil {
		return nil
	}
	s := selection{}
	for _, file := range files {
		s[file] = true
	}
	return s
}

func (s selection) includes(file string) bool { return s == nil || s[file] }

// Install writes the hooks into a new subfolder of o.Scratch, and starts no process. It deletes the files that match
// o.Report, so that a committed or stale report is never read.
func Install(o Options) (*Hooks, error) {
	h := &Hooks{report: o.Report}
	if o.Runner == "" || o.Runner == events.RunnerNone {
		return h, nil
	}
	for _, a := range adapters {
		if o.Runner == events.RunnerAuto || o.Runner == a.runner() {
			h.adapters = append(h.adapters, a)
		}
	}
	if len(h.adapters) == 0 {
		return nil, errors.Newf("there is no test runner named %q", o.Runner)
	}
	var (
		scratch string
		err     error
	)
	if h.dir, h.dirs, err = spellings(o.Dir); err != nil {
		return nil, errors.Wrap(err, "find the working copy")
	}
	if scratch, h.scratches, err = spellings(o.Scratch); err != nil {
		return nil, errors.Wrap(err, "find the folder for the test runners' hooks")
	}
	if strings.Contains(scratch, ":") {
		return nil, errors.Newf("%s cannot hold the test runners' hooks, since a folder on PATH cannot have a colon in its name", scratch)
	}
	if h.folder, err = os.MkdirTemp(scratch, "hooks-"); err != nil {
		return nil, errors.Wrap(err, "make the folder for the test runners' hooks")
	}
	if err := h.install(o); err != nil {
		_ = os.RemoveAll(h.folder)
		return nil, errors.Wrap(err, "install the test runners' hooks")
	}
	return h, nil
}

func (h *Hooks) install(o Options) error {
	s := settings{Dirs: h.dirs, NoVet: o.NoVet, Uncached: o.Uncached}
	for _, file := range o.Select {
		s.Select = append(s.Select, filepath.Join(h.dir, file))
	}
	if h.selected = newSelection(s.Select); h.selected != nil {
		s.Only = newNameFilter(h.dir, o.Only)
	}
	if err := os.Mkdir(h.path(reportsFolder), 0o700); err != nil {
		return err
	}
	for _, a := range h.adapters {
		if err := a.install(h); err != nil {
			return err
		}
		s.Runners = append(s.Runners, a.runner())
	}
	s.Additions = append([]addition{}, h.additions...)
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return h.write(settingsFile, content, 0o600)
}

// spellings returns a folder's path without symbolic links, and that together with its absolute path, longest first.
func spellings(folder string) (resolved string, all []string, err error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return "", nil, err
	}
	if resolved, err = filepath.EvalSymlinks(absolute); err != nil {
		return "", nil, err
	}
	all = slices.Compact([]string{resolved, absolute})
	slices.SortStableFunc(all, func(a, b string) int { return len(b) - len(a) })
	return resolved, all, nil
}

func (h *Hooks) path(name string) string { return filepath.Join(h.folder, name) }

func (h *Hooks) write(name string, content []byte, mode os.FileMode) error {
	if mode&0o100 != 0 {
		// A child that is forked while the file is open keeps it open, and Linux then refuses to execute it.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	return os.WriteFile(h.path(name), content, mode)
}

// copyHook writes an embedded file under another name.
func (h *Hooks) copyHook(source, name string) error {
	content, err := hookFiles.ReadFile("hooks/" + source)
	if err != nil {
		return err
	}
	return h.write(name, content, 0o600)
}

// Env returns the command's whole environment: env, with the hooks added to what it already holds.
func (h *Hooks) Env(env []string) []string {
	env = setVariable(slices.Clone(env), "PYTHONDONTWRITEBYTECODE", "1")
	if h.folder == "" {
		return env
	}
	path := variable(env, "PATH")
	for _, a := range h.additions {
		// A shim for a missing program would make `command -v` find it.
		if a.program == "" || findProgram(a.program, path) != "" {
			env = a.addTo(env)
		}
	}
	h.env = setVariable(env, hooksVariable, h.folder)
	return slices.Clone(h.env)
}

// Readable lists the paths outside Scratch that the command must be able to read and execute.
func (h *Hooks) Readable() []string {
	if h.executable == "" {
		return nil
	}
	return []string{h.executable}
}

// Read returns what the runners reported and how they were started, and removes the hooks. Call it after the command
// has ended.
func (h *Hooks) Read() (events.TestReport, []Start) {
	return h.read(defaultLimits)
}

func (h *Hooks) read(l limits) (events.TestReport, []Start) {
	if h.folder == "" {
		return events.TestReport{}, nil
	}
	defer func() { _ = os.RemoveAll(h.folder) }()
	c := newCollector(h, l)
	for _, a := range h.adapters {
		a.read(h, c)
	}
	return c.finish()
}

// relative returns a path from the top of the working copy, or false if the path is not in it.
func (h *Hooks) relative(path string) (string, bool) {
	path = filepath.Clean(path)
	for _, dir := range h.dirs {
		if path == dir {
			return ".", true
		}
		if rest, ok := strings.CutPrefix(path, dir); ok && rest[0] == '/' {
			return rest[1:], true
		}
	}
	return "", false
}

package runner

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// shimArgument is the first argument with which hooks/shim.sh starts this executable.
	shimArgument = "landfall-runner-shim"
	// outputWait is how long a shim waits for a process that a test left behind to close the runner's output.
	outputWait = 2 * time.Second
)

// Main must be called first in main and in TestMain. In a process that was started as a shim it never returns.
func Main() {
	if len(os.Args) < 4 || os.Args[1] != shimArgument {
		return
	}
	status, err := runShim(events.Runner(os.Args[2]), os.Args[3], os.Args[4:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "landfall: %s: %v\n", os.Args[2], err)
		status = 127
	}
	syscall.Exit(status)
}

// installShim puts a script in front of the runner's program on PATH.
func (h *Hooks) installShim(runner events.Runner) (err error) {
	// This is asked each time, since the program may be moved while it runs.
	if h.executable, err = os.Executable(); err != nil {
		return err
	}
	program := string(runner)
	folder := h.path(program + "-shim")
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	body, err := hookFiles.ReadFile("hooks/shim.sh")
	if err != nil {
		return err
	}
	h.additions = append(h.additions, addition{Name: "PATH", Text: folder, Separator: ":", program: program})
	script := fmt.Appendf(nil, "#!/bin/sh\nlandfall_program=%s landfall_folder=%s landfall_executable=%s\n%s", program, quote(folder), quote(h.executable), body)
	return h.write(program+"-shim/"+program, script, 0o700)
}

// A shim runs the real go or cargo, and writes the report. It runs inside the command, with the command's rights.
type shim struct {
	runner  events.Runner
	program string
	args    []string
	// dir has no symbolic links, and env has no hooks.
	dir      string
	env      []string
	selected selection
	only     nameFilter
	noVet    bool
	uncached bool

	stdout, stderr io.Writer
	report         *recordWriter
}

func runShim(runner events.Runner, folder string, args []string) (int, error) {
	hooks := filepath.Dir(folder)
	content, err := os.ReadFile(filepath.Join(hooks, settingsFile))
	if err != nil {
		return 0, err
	}
	var given settings
	if err := json.Unmarshal(content, &given); err != nil {
		return 0, err
	}
	s := &shim{
		runner: runner, args: args, env: withoutHooks(os.Environ(), given.Additions),
		selected: newSelection(given.Select), only: given.Only, noVet: given.NoVet, uncached: given.Uncached,
		stdout: os.Stdout, stderr: os.Stderr,
	}
	if s.program = findProgram(string(runner), variable(s.env, "PATH")); s.program == "" {
		return 0, errors.New("not found")
	}
	if s.dir, err = syscall.Getwd(); err != nil {
		return 0, err
	}
	var run func(*shim) (int, error)
	if command, ok := parseGoCommand(args, variable(s.env, "GOFLAGS")); ok && runner == events.RunnerGo {
		run = command.run
	}
	if command, ok := parseCargoCommand(args); ok && runner == events.RunnerCargo {
		run = command.run
	}
	if run == nil {
		return 0, syscall.Exec(s.program, append([]string{s.program}, args...), s.env)
	}

	name := fmt.Sprintf("%d-%d.%s", time.Now().UnixMilli(), os.Getpid(), runner)
	file, err := os.OpenFile(filepath.Join(hooks, reportsFolder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	s.report = newRecordWriter(file)
	s.report.write(record{Kind: recordStart, Dir: s.dir, Args: append([]string{string(runner)}, args...), Env: os.Environ()})
	s.report.flush()
	status, err := run(s)
	if err == nil {
		s.report.write(record{Kind: recordEnd, Count: s.report.results})
	}
	s.report.flush()
	return status, err
}

func (s *shim) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.program, args...)
	cmd.Env, cmd.WaitDelay = s.env, outputWait
	return cmd
}

// stream runs the real program, and passes each line of its standard output to handle. Its standard error goes to
// stderr or, if that is nil, to handle as well.
func (s *shim) stream(args []string, stderr io.Writer, handle func(line string)) (int, error) {
	reader, writer := io.Pipe()
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, writer, stderr
	if stderr == nil {
		cmd.Stderr = writer
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
		_ = writer.Close()
	}()
	go func() {
		for {
			select {
			case received := <-signals:
				_ = cmd.Process.Signal(received)
			case <-ended:
				return
			}
		}
	}()
	eachLine(reader, handle)
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		s.report.problem("it is cut short, since a signal ended the runner")
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// A recordWriter writes a shim's report. It ignores errors, since a report without its end is not used.
type recordWriter struct {
	out               *bufio.Writer
	results, failures int
}

func newRecordWriter(w io.Writer) *recordWriter { return &recordWriter{out: bufio.NewWriter(w)} }

func (w *recordWriter) write(r record) { _ = json.NewEncoder(w.out).Encode(r) }

func (w *recordWriter) flush() { _ = w.out.Flush() }

func (w *recordWriter) problem(format string, values ...any) {
	w.write(record{Kind: recordProblem, Problem: fmt.Sprintf(format, values...)})
}

func (w *recordWriter) result(r record) {
	output := r.Output
	r.Kind, r.Output = recordResult, ""
	w.results++
	if isFailure(r.Outcome) {
		if w.failures++; w.failures <= maxOutputs {
			r.Output = excerpt(output)
		}
	}
	w.write(r)
}

func show(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

// resolve returns a path without symbolic links or, if there is no such file, the path as it is.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

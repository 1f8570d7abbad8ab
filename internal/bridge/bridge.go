// Package bridge runs one turn of a coding agent and reports how it ended. It holds everything that Landfall knows
// about each agent program.
//
// The Runner does what is the same for every program: the private home, the login, confinement, limits, the transcript
// and masking. Each program has a file of its own, which describes it, builds its arguments and parses its event
// stream. The list of programs is in program.go.
package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

// A Runner runs turns. It is safe for concurrent use.
type Runner struct {
	Proc    *proc.Runner
	Sandbox *sandbox.Sandbox
	Masker  *proc.Masker
	// Environ is the operator's environment. Programs, keys and logins are found through it.
	Environ []string
}

// A Turn is one run of an agent.
type Turn struct {
	Role  events.Role
	Agent events.Agent
	// Dir is the working copy, as an absolute path.
	Dir string
	// ReadOnly forbids writes to Dir, and starts an agent program in an empty
	// folder so that nothing in Dir configures it. The prompt must then name Dir.
	ReadOnly bool
	// Read lists further folders that the agent may read.
	Read []string
	// Temp is an existing folder that only this turn uses.
	Temp string
	// Programs, if set, is a folder that goes first on the agent's PATH.
	Programs string
	// Executables are files elsewhere that the agent may run, such as those that Programs links to.
	Executables []string
	// Env holds NAME=value pairs for the agent.
	Env    []string
	Prompt string
	// Schema is the JSON Schema of the answer, if one is required.
	Schema []byte
	// Transcript receives readable text as the turn goes. Its errors are ignored.
	Transcript io.Writer
	Started    func(pid int)
	// ExitRecordPath, if set, is a private file in which the agent's exit is recorded for RecoverResult. The caller removes it.
	ExitRecordPath string
	// OverBudget is given the usage so far, whenever that grows. True stops the turn.
	OverBudget func(events.Usage) bool
}

// A Result says how a turn ended. Secrets are masked in all of its text.
type Result struct {
	Ending events.Ending
	// Detail explains any ending but EndFinished.
	Detail string
	// Fault is set exactly when Ending is EndFault.
	Fault *events.Fault
	Usage events.Usage
	// Answer is the JSON object that ends the final message of a finished turn, if one does.
	Answer json.RawMessage
	// Text is the final message.
	Text string
	Wall time.Duration
}

// pollEvery is how often a running program's files are read, to find its usage and any renewed login.
const pollEvery = 200 * time.Millisecond

// RunTurn runs a turn to its end. If ctx ends first, the agent is stopped and the ending is EndInterrupted.
func (r *Runner) RunTurn(ctx context.Context, turn Turn) Result {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	rec := newRecorder(turn, r.Masker, stop)
	ran, err := r.run(ctx, turn, rec)
	return rec.result(ran, err, ctx.Err() != nil)
}

func (r *Runner) run(ctx context.Context, turn Turn, rec *recorder) (proc.Result, error) {
	if turn.Agent.Bridge == events.BridgeCommand {
		return r.runCommand(ctx, turn, rec)
	}
	s, err := r.newSession(turn)
	if err != nil {
		return proc.Result{}, err
	}
	defer s.close()
	login, call, err := s.prepare(ctx, rec)
	if err != nil {
		return proc.Result{}, err
	}
	defer login.close()

	reader := s.program.reader(rec)
	spec, err := r.spec(turn, s.start, s.access(call), rec)
	if err != nil {
		return proc.Result{}, err
	}
	spec.Args, spec.Stdin, spec.StopSignal = slices.Concat([]string{s.binary}, call.args), strings.NewReader(call.prompt), syscall.SIGINT
	stdout, stderr := rec.eventWriter(reader.event), rec.textWriter(&rec.stderr)
	spec.Stdout, spec.Stderr, spec.ExitRecordPath = stdout, stderr, turn.ExitRecordPath

	journal := journal{home: s.files, pattern: s.program.journal, rec: rec, entry: reader.entry, offsets: map[string]int64{}}
	stopPolling := poll(func() {
		login.sync()
		journal.read()
	})
	ran, err := r.Proc.Run(ctx, spec)
	stopPolling()
	stdout.flush()
	stderr.flush()
	reader.end(ran)
	return ran, err
}

// access returns what any agent needs of the sandbox for the turn.
func (turn Turn) access() sandbox.Access {
	access := sandbox.Access{Kind: sandbox.Agent, Read: slices.Concat(turn.Read, turn.Executables), Temp: turn.Temp, Programs: turn.Programs, Env: turn.Env}
	if turn.ReadOnly {
		access.Kind, access.Read = sandbox.Reviewer, append(access.Read, turn.Dir)
	} else {
		access.Write = []string{turn.Dir}
	}
	return access
}

// spec returns the confinement, environment and time limits for a process of the turn.
func (r *Runner) spec(turn Turn, dir string, access sandbox.Access, rec *recorder) (proc.Spec, error) {
	run, err := r.Sandbox.For(access)
	if err != nil {
		return proc.Spec{}, err
	}
	rec.sandbox = run
	return proc.Spec{
		Dir:         dir,
		Env:         environ(run.Env).with("PWD=" + dir),
		Timeout:     time.Duration(turn.Agent.Timeout),
		IdleTimeout: time.Duration(turn.Agent.IdleTimeout),
		Confine:     run.Rules,
		Started:     turn.Started,
	}, nil
}

// poll calls look at intervals, and a last time when it is stopped.
func poll(look func()) (stop func()) {
	done := make(chan struct{})
	var looking sync.WaitGroup
	looking.Go(func() {
		ticker := time.NewTicker(pollEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				look()
			case <-done:
				look()
				return
			}
		}
	})
	return func() {
		close(done)
		looking.Wait()
	}
}

// startFault classifies an error that kept an agent from running.
func startFault(err error) *events.Fault {
	var known *events.Fault
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, proc.ErrNotFound):
		return fault(events.FaultMissingBinary, err.Error())
	case errors.IsAny(err, syscall.ENOSPC, syscall.EDQUOT):
		return fault(events.FaultDiskFull, err.Error())
	default:
		return fault(events.FaultHost, err.Error())
	}
}

func fault(kind events.FaultKind, message string) *events.Fault {
	return &events.Fault{Kind: kind, Message: cmp.Or(message, string(kind))}
}

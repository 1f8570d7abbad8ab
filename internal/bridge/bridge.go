// Package bridge runs one turn of a coding agent and says how it ended.
//
// One runner owns what is the same for every agent program: the private home,
// the login, confinement, limits, the transcript and masking. Each program is an
// adapter that supplies its arguments and reads its event stream.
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
	// Env holds NAME=value pairs for the agent.
	Env    []string
	Prompt string
	// Schema is the JSON Schema of the answer, if one is required.
	Schema []byte
	// Transcript receives readable text as the turn goes. Its errors are ignored.
	Transcript io.Writer
	Started    func(pid int)
	// ExitRecordPath, if set, is a private file in which the agent's end is kept for Recall. The caller removes it.
	ExitRecordPath string
	// OverBudget is given the usage so far, whenever that grows. True stops the turn.
	OverBudget func(events.Usage) bool
}

// A Result says how a turn ended. All its text is masked.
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

// pollEvery is how often a running program's files are looked at, for usage and for a renewed login.
const pollEvery = 200 * time.Millisecond

// RunTurn runs a turn to its end. If ctx ends first, the turn is stopped and EndInterrupted.
func (r *Runner) RunTurn(ctx context.Context, turn Turn) Result {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	rec := newRecord(turn, r.Masker, stop)
	ran, err := r.run(ctx, turn, rec)
	return rec.result(ran, err, ctx.Err() != nil)
}

func (r *Runner) run(ctx context.Context, turn Turn, rec *record) (proc.Result, error) {
	if turn.Agent.Bridge == events.BridgeCommand {
		return r.runCommand(ctx, turn, rec)
	}
	v, err := r.open(turn)
	if err != nil {
		return proc.Result{}, err
	}
	defer v.close()
	login, call, err := v.prepare(ctx, rec)
	if err != nil {
		return proc.Result{}, err
	}
	defer login.settle()

	reader := v.program.reader(rec)
	spec := r.spec(turn, v.start, v.env(call.env))
	spec.Args, spec.Stdin, spec.StopSignal = slices.Concat([]string{v.binary}, call.args), strings.NewReader(call.prompt), syscall.SIGINT
	stdout, stderr := rec.events(reader.event), rec.output(&rec.stderr)
	spec.Stdout, spec.Stderr, spec.ExitRecordPath = stdout, stderr, turn.ExitRecordPath

	journal := journal{home: v.files, pattern: v.program.journal, rec: rec, entry: reader.entry, offsets: map[string]int64{}}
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

// spec confines a process as the turn demands.
func (r *Runner) spec(turn Turn, dir string, env []string) proc.Spec {
	access := sandbox.Access{Kind: sandbox.Agent, Read: turn.Read, Temp: turn.Temp, Env: turn.Env}
	if turn.ReadOnly {
		access.Read = slices.Concat(turn.Read, []string{turn.Dir})
	} else {
		access.Write = []string{turn.Dir}
	}
	confinement, base := r.Sandbox.For(access)
	return proc.Spec{
		Dir:         dir,
		Env:         environ(base).with(env...).with("PWD=" + dir),
		Timeout:     time.Duration(turn.Agent.Timeout),
		IdleTimeout: time.Duration(turn.Agent.IdleTimeout),
		Confine:     confinement,
		Started:     turn.Started,
	}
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

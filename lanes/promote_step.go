package lanes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

// runStep runs one of the release's commands, between its intent and its result.
// One that is not configured passes. An error means that ctx ended or the log failed.
func (j *job) runStep(ctx context.Context, intent events.PromotionIntent, step events.Step) (events.StepResult, error) {
	settings := j.policy.Release
	command := map[events.Step]string{
		events.StepDeploy: settings.Deploy, events.StepSmoke: settings.Smoke, events.StepRollback: settings.Rollback,
	}[step]
	result := events.StepResult{Step: step, Result: events.Green}
	if command == "" {
		return result, nil
	}
	if err := j.record(ctx, events.New(events.StepIntent{Step: step, Command: j.masker.String(command)})); err != nil {
		return result, err
	}
	output := proc.NewCapture(maxOutput, j.masker, nil)
	end, err := j.runAsOperator(ctx, intent, command, output)
	result.Result, result.Cause = classify(end)
	result.Exit, result.WallMS = end.Code, end.Wall.Milliseconds()
	switch {
	case err != nil:
		// A smoke that cannot start leaves a deploy unchecked, so this too leads to the rollback.
		result.Result, result.Cause, result.Exit = events.CouldNotRun, events.CauseSetup, -1
		_, _ = fmt.Fprintln(output, faultMessage(err))
	case end.End == proc.Stopped:
		result.Result, result.Cause = events.CouldNotRun, events.CauseKilled
	case end.End == proc.TimedOut:
		_, _ = fmt.Fprintf(output, "\n[stopped after %s]\n", settings.Timeout)
	}
	if result.Result != events.Green {
		result.Excerpt = output.Tail(maxExcerpt)
	}
	return result, j.recordStep(ctx, result, output)
}

// recordStep keeps what a command printed, also when it was stopped: that is all that tells how far it came.
func (j *job) recordStep(ctx context.Context, result events.StepResult, output *proc.Capture) (err error) {
	saving, cancel := withGrace(ctx)
	defer cancel()
	if result.Output, err = j.Log.PutBlob(saving, output.Bytes()); err == nil {
		err = j.record(ctx, events.New(result))
	}
	if result.Result != events.Green {
		return errors.CombineErrors(err, context.Cause(ctx))
	}
	return err
}

// runAsOperator runs a command with the operator's credentials, in a clean copy of the commit.
// No gate or agent ever uses that copy, so nothing that they left behind is deployed.
func (m *Machine) runAsOperator(ctx context.Context, intent events.PromotionIntent, command string, output *proc.Capture) (none proc.Result, err error) {
	pool, err := m.Repo.OpenPool(filepath.Join(m.workRoot, "release"), gitexec.PoolOptions{})
	if err != nil {
		return none, err
	}
	c, err := pool.Get(ctx)
	if err != nil {
		return none, err
	}
	defer pool.Put(c)
	if err := c.Reset(ctx, m.withBase(ctx, gitexec.Checkout{Head: intent.Commit, Branch: intent.Branch})); err != nil {
		return none, err
	}
	slot, free, err := m.slots.take()
	if err != nil {
		return none, err
	}
	defer free()
	options, err := m.releaseSandbox()
	if err != nil {
		return none, err
	}
	confine, env := sandbox.ForRelease(options, sandbox.Access{Write: []string{c.Dir}, Temp: c.Temp, Env: []string{
		slot, "LANDFALL_SHA=" + string(intent.Commit), "LANDFALL_PREVIOUS_SHA=" + string(intent.Previous), "LANDFALL_BRANCH=" + intent.Branch,
	}})
	return m.procs.Run(ctx, proc.Spec{
		Args: proc.Shell(command), Dir: c.Dir, Env: env, Stdout: output, Stderr: output, Confine: confine,
		Timeout: time.Duration(m.policy.Release.Timeout), StopSignal: syscall.SIGTERM,
	})
}

// releaseSandbox names what would let a command append to the log, which is all that a release is kept from.
func (m *Machine) releaseSandbox() (sandbox.Options, error) {
	state, err := stateHome()
	hide := []string{m.nats.Creds, m.nats.Key}
	if dir, err := os.UserConfigDir(); err == nil {
		hide = append(hide, filepath.Join(dir, "landfall"))
	}
	environ := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return !m.embedded() && strings.Contains(pair, m.nats.URL)
	})
	return sandbox.Options{
		Policy: m.policy.Sandbox, Checkouts: m.Repo.Worktrees(), GitDir: m.Repo.CommonDir, Readable: m.Repo.ReadableDirs(),
		StateDir: state, WorkRoot: m.workRoot, Hide: hide, Environ: environ,
	}, err
}

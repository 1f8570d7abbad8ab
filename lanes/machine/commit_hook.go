package machine

import (
	"context"
	"time"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/commits"
)

// hookTimeout bounds a run of the commit-msg hook, which may first have to install itself.
const hookTimeout = 5 * time.Minute

// A HookCall is a message to put to the commit-msg hook.
type HookCall struct {
	Hook    gitexec.CommitHook
	Message string
}

// HookRunner runs the commit-msg hook as a trial, which is like the one given in all else.
func HookRunner(like Trial, run func(context.Context, Trial) (TrialResult, error)) commits.HookRunner {
	return func(ctx context.Context, hook gitexec.CommitHook, commit events.SHA, text string) (events.CommandRun, error) {
		t := like
		t.Purpose, t.Commit, t.Command, t.HookCall = events.ForMessage, commit, hook.Command(), &HookCall{hook, text}
		result, err := run(ctx, t)
		return result.CommandRun, err
	}
}

// runHook runs the commit-msg hook in the shell's copy.
func (sh Shell) runHook(ctx context.Context, call HookCall) (Exit, error) {
	if err := sh.Copy.InstallHook(call.Hook, call.Message); err != nil {
		return Exit{}, err
	}
	return sh.runWithin(ctx, call.Hook.Command(), min(hookTimeout, time.Duration(sh.machine.Policy.Gate.Timeout)), nil)
}

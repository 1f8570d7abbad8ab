package check

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/lanes/candidate"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
)

// hookWorkspace keeps the copy in which a person's command runs the hook apart from those of longer checks.
const hookWorkspace = "hook"

// checkMessage returns a proposed message as it would land, or the defect for which the hook refuses it.
func (c *checker) checkMessage(ctx context.Context, work *candidate.Candidate, proposed string) (text string, _ Result, _ error) {
	if text = message.Clean(proposed); text == "" {
		return "", Result{}, nil
	}
	check := c.Message
	check.Commit = work.Commit
	_, err := check.FirstAccepted(ctx, machine.HookRunner(machine.Trial{Base: c.Base}, c.RunTrial), []string{text})
	if refusal := commits.AsRefusal(err); refusal != nil {
		return text, Result{Defects: []string{refusal.Error()}}, nil
	} else if errors.Is(err, commits.ErrSetup) { // The first run of the tests reports that.
		err = nil
	}
	return text, Result{}, err
}

// HookRunner runs the commit-msg hook for a person's command, which commits to the base outside any drive.
func HookRunner(f *fleet.Fleet, progress func(doing string) (end func())) commits.HookRunner {
	return func(ctx context.Context, hook gitexec.CommitHook, commit events.SHA, text string) (events.CommandRun, error) {
		defer progress("running " + hook.Name + " in a working copy")()
		policy, err := f.LatestPolicy()
		if err != nil {
			return events.CommandRun{}, err
		}
		m, err := machine.New(ctx, f, policy, hookWorkspace)
		if err != nil {
			return events.CommandRun{}, err
		}
		defer m.Close()
		return machine.HookRunner(machine.Trial{Judged: true}, m.RunTrial)(ctx, hook, commit, text)
	}
}

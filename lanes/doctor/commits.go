package doctor

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/lanes/machine"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// checkSigning signs a commit that no ref holds, as a landing would, if git's config asks for signed commits.
func (d *doctor) checkSigning(ctx context.Context) (string, error) {
	if signs, err := d.repo.SignsCommits(ctx); !signs || err != nil {
		return "", err
	}
	tip, err := d.repo.Commit(ctx, d.tip)
	if err != nil {
		return "", err
	}
	defer d.progress("signing a commit")()
	_, err = d.repo.WriteSigned(ctx, gitexec.Commit{Tree: tip.Tree, Message: "Check that commits can be signed"})
	return "commits are signed without a prompt", errors.Wrap(err, "nothing can land")
}

// checkCommitHook runs the commit-msg hook, if there is one, on a message that Landfall would write.
func (d *doctor) checkCommitHook(ctx context.Context) (string, error) {
	session := machine.Session{Judged: true}
	defer session.Close()
	w := d.fleet.Commits(d.policy, machine.HookRunner(machine.Trial{Judged: true, Session: &session}, d.machine.RunTrial))
	sample := trailer.LogHead{Log: string(d.tip), Head: events.Head{Seq: 1, Hash: events.DigestOf(nil)}}
	check, err := w.Check(ctx, d.tip, w.StoryTrailers(projections.TrainEntry{Story: "1"}, sample)...)
	if err != nil || !check.Hook.Exists() {
		return "", err
	}
	defer d.progress("running " + check.Hook.Name + " in a fresh copy")()
	if err := w.HookWorks(ctx, check, d.tip); err != nil {
		return "", err
	}
	w.Dir = ""
	_, err = w.Message(ctx, d.tip, commits.QueueDraft([]events.StoryID{"S-1"}))
	if faults.Kind(err) == events.FaultHook {
		err = errors.Mark(errors.Wrap(err, "Landfall cannot make commits of its own"), errWarning)
	}
	return check.Hook.Name + " checks each message, in a working copy", err
}

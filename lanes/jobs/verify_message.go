package jobs

import (
	"context"

	"landfall/events"
	"landfall/lanes/commits"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// commits returns the writer of the job's commits. In the serial lanes the hook runs on the base, and otherwise on work
// that no judge has read.
func (j *job) commits() commits.Writer {
	like := machine.Trial{Priority: j.isSerial(), Judged: j.isSerial(), Session: j.session, Base: j.assigned.Base.Commit}
	return j.env.commits(j.env.policy, machine.HookRunner(like, j.trials.RunTrial))
}

// messageCheck returns the check of the message that a story is to land with.
func (j *job) messageCheck(ctx context.Context, a projections.Assignment) (commits.Check, error) {
	w := j.commits()
	head := ledger.Read(j.env.state, func(s *projections.State) trailer.LogHead { return trailer.LogHead{Log: s.Log, Head: s.Head} })
	return w.Check(ctx, a.Tip.Commit, w.StoryTrailers(a.Entry, head)...)
}

// settleMessage chooses the candidate's commit message, unless that has been done. It returns the job's outcome if the
// hook refuses it.
func (v *verification) settleMessage(ctx context.Context) ([]events.Event, error) {
	if v.message != "" {
		return nil, nil
	}
	w, entry, tip := v.job.commits(), v.work.Entry, v.work.Tip.Commit
	entry.Message = v.work.Saved.Message
	texts, err := w.StoryMessages(ctx, tip, entry)
	if err != nil {
		return nil, err
	}
	check, err := v.job.messageCheck(ctx, v.work)
	if err != nil {
		return nil, err
	}
	onTip := check
	check.Commit = v.work.Candidate.Commit
	v.message, err = check.FirstAccepted(ctx, w.RunHook, texts)
	refusal := commits.AsRefusal(err)
	if refusal == nil {
		return nil, err
	}
	if w.HookWorks(ctx, check, tip) != nil {
		if err := w.HookWorks(ctx, onTip, tip); err != nil {
			return nil, err
		}
		// The work may be older than the hook's settings.
		if _, err := onTip.FirstAccepted(ctx, w.RunHook, texts); err == nil && v.work.Tip.Tree != v.work.Base.Tree {
			return v.replayOnTip(ctx)
		}
	}
	return v.refuse(refusal.Error() + "\nEnd your turn with a `commit_message` that it accepts. That needs no new commit.")
}

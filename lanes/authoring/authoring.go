// Package authoring carries out the commands by which a person writes to the board or the base: adding
// and queueing stories, creating a plan's stories, and publishing a profile. They run in the command's own process, and in no lane.
package authoring

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
)

const (
	// swapTries and swapPause bound the wait for a base that others keep moving.
	swapTries = 50
	swapPause = 100 * time.Millisecond
)

// EditBoard opens for writing the board that the next drive will read.
func EditBoard(ctx context.Context, f *fleet.Fleet) (boards.Editor, error) {
	policy, err := f.Policy()
	if err != nil {
		return nil, err
	}
	policy, _ = f.Relocated(policy)
	return f.Board(&policy).Edit(ctx)
}

// Queue marks stories ready on the board that the next drive will read. It returns them, with the end of the sentence
// "the story is".
func Queue(ctx context.Context, f *fleet.Fleet, runHook commits.HookRunner, ids []events.StoryID) (cards []events.Card, outcome string, err error) {
	editor, err := EditBoard(ctx, f)
	if err != nil {
		return nil, "", err
	}
	policy, err := f.LatestPolicy()
	if err != nil {
		return nil, "", err
	}
	cards, err = editor.Queue(ctx, ids, f.Commits(&policy, runHook).Message)
	return cards, editor.DescribeQueued(), err
}

// A baseEdit is one try at committing a person's decision to the base.
//
// The decision is in the log first, and its commit names it in a trailer. Each try looks for that trailer below one
// tip, and swaps from that same tip. So however many processes try, and wherever they are killed, the commit is made once.
type baseEdit struct {
	fleet  *fleet.Fleet
	policy events.Policy
	tip    events.SHA
	logID  string
}

// editBase calls try with the base as it is now, and again for as long as another process moves the base first.
func editBase(ctx context.Context, f *fleet.Fleet, try func(baseEdit) error) error {
	for tries := 1; ; tries++ {
		policy, err := f.Policy()
		if err == nil {
			err = f.CheckNotRelocated(policy)
		}
		if err == nil {
			// An observation only records an unreachable remote. Here that must be an error.
			_, err = f.Refs.On(policy.Remote).Tip(ctx, policy.Base)
		}
		if err == nil {
			err = errors.CombineErrors(f.Ledger.CatchUp(ctx), f.Refresh(ctx))
		}
		if err != nil {
			return err
		}
		err = try(ledger.Read(f.Ledger, func(s *projections.State) baseEdit { return baseEdit{f, s.Policy, s.Base.Commit, s.Log} }))
		if !errors.Is(err, gitexec.ErrRefMoved) || tries == swapTries {
			return err
		}
		if !graceful.Sleep(ctx, swapPause) {
			return context.Cause(ctx)
		}
	}
}

func (e baseEdit) board() boards.Board { return e.fleet.Board(&e.policy) }

func (e baseEdit) moveBase(ctx context.Context, to events.SHA) error {
	return e.fleet.Refs.On(e.policy.Remote).Move(ctx, e.policy.Base, e.tip, to)
}

// findCommit returns the commit that has already carried out a decision, or "".
func (e baseEdit) findCommit(ctx context.Context, decision events.Seq) (events.SHA, error) {
	commit, err := trailer.Decision{Log: e.logID, Seq: decision}.Find(ctx, e.fleet.Repo, e.tip)
	if commit == "" {
		return "", err
	}
	// The process that made it may have been killed while it had a checkout on a side branch. Moving the base to where it is brings that checkout back.
	_ = e.moveBase(ctx, e.tip)
	return commit, nil
}

// commit puts edits on the base, in one commit that names the decision.
func (e baseEdit) commit(ctx context.Context, runHook commits.HookRunner, decision events.Seq, draft message.Draft, edits boards.Edits) (events.SHA, error) {
	policy, err := e.fleet.LatestPolicy()
	if err != nil {
		return "", err
	}
	commit, err := e.fleet.Commits(&policy, runHook).CommitEdits(ctx, draft, e.tip, edits, trailer.Decision{Log: e.logID, Seq: decision}.String())
	if err != nil {
		return "", err
	}
	return commit, e.moveBase(ctx, commit)
}

// recordDone records that a decision has been carried out, unless another process just has.
func (e baseEdit) recordDone(ctx context.Context, done events.Data) error {
	if err := e.fleet.Refresh(ctx); err != nil {
		return err
	}
	return ledger.IgnoreRefusal(e.fleet.Ledger.Append(ctx, events.New(done)))
}

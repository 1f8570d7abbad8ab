package desk

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
)

const (
	// swapTries and swapPause bound the wait for a base that others keep moving.
	swapTries = 50
	swapPause = 100 * time.Millisecond
)

// An enactment is one try at committing a person's decision to the base.
//
// The decision is in the log first, and its commit names it. Each try looks for
// that name below one tip and swaps from that same tip, so however many
// processes try, and wherever they are killed, the commit is made once.
type enactment struct {
	*lanes.Fleet
	policy events.Policy
	tip    events.SHA
	log    string
}

// enact calls try on the base as it is, and again for as long as it loses its swap.
func enact(ctx context.Context, f *lanes.Fleet, try func(enactment) error) error {
	for tries := 1; ; tries++ {
		policy, err := f.Policy()
		if err == nil {
			err = f.RequireInPlace(policy)
		}
		if err == nil {
			// A base on a remote is observed as it was last fetched.
			_, err = f.Home(&policy).Tip(ctx, policy.Base)
		}
		if err == nil {
			err = errors.CombineErrors(f.CatchUp(ctx), f.Refresh(ctx))
		}
		if err != nil {
			return err
		}
		err = try(ledger.Read(f.Ledger, func(s *projections.State) enactment { return enactment{f, s.Policy, s.Base.Commit, s.Log} }))
		if !errors.Is(err, gitexec.ErrRefMoved) || tries == swapTries {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(swapPause):
		}
	}
}

// find returns the commit that has carried out a decision, or "".
func (n enactment) find(ctx context.Context, decision events.Seq) (events.SHA, error) {
	commit, err := n.CommitOf(ctx, n.tip, trailer.Decision{Log: n.log, Seq: decision})
	if commit == "" {
		return "", err
	}
	// The process that made it may have been killed with a checkout set aside. A swap to the same commit only brings that back.
	_ = n.Home(&n.policy).Move(ctx, n.policy.Base, n.tip, n.tip)
	return commit, nil
}

// commit puts files on the base, in one commit that names the decision.
func (n enactment) commit(ctx context.Context, decision events.Seq, message string, files map[string][]byte) (events.SHA, error) {
	tip := n.tip
	edits := make(map[string]gitexec.Entry, len(files))
	for path, content := range files {
		entry, err := n.Repo.WriteEntry(ctx, tip, path, content)
		if err != nil {
			return "", err
		}
		edits[path] = entry
	}
	tree, err := n.Repo.EditTree(ctx, tip, edits)
	if err != nil {
		return "", err
	}
	commit, err := n.Repo.CommitTree(ctx, tree, message+"\n\n"+trailer.Decision{Log: n.log, Seq: decision}.String()+"\n", tip)
	if err != nil {
		return "", err
	}
	return commit, n.Home(&n.policy).Move(ctx, n.policy.Base, n.tip, commit)
}

// conclude records that a decision is carried out, unless another process just has.
func (n enactment) conclude(ctx context.Context, done events.Data) error {
	if err := n.Refresh(ctx); err != nil {
		return err
	}
	return ledger.IgnoreRefusal(n.Append(ctx, events.New(done)))
}

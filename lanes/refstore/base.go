package refstore

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/faults"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// basesPrefix holds a ref for each commit of the base that stories are working from.
const basesPrefix = "refs/landfall/bases/"

// ResolveBase returns the commit that the base branch was last known to be at.
func (s *Stores) ResolveBase(ctx context.Context, p *events.Policy) (events.SHA, error) {
	store := s.On(p.Remote)
	commit, err := store.CachedTip(ctx, p.Base)
	if errors.Is(err, gitexec.ErrNotFound) && p.Forge.Trunk != "" {
		commit, err = store.CachedTip(ctx, p.Forge.Trunk) // The base will be created there.
	}
	return commit, ExplainMissingBase(p, err)
}

// SharedBase is ResolveBase, but asks the remote if another machine may have moved the base.
func (s *Stores) SharedBase(ctx context.Context, p *events.Policy) (events.SHA, error) {
	if !s.manyClones(p) {
		return s.ResolveBase(ctx, p)
	}
	tip, err := s.On(p.Remote).Tip(ctx, p.Base)
	return tip, ExplainMissingBase(p, err)
}

// manyClones reports whether other clones may have made the log's attempts and landings, which only the remote then has.
func (s *Stores) manyClones(p *events.Policy) bool {
	return s.manyMachines && p != nil && p.Remote != ""
}

// ExplainMissingBase turns gitexec.ErrNotFound for the base branch into an error of the configuration, with a hint.
func ExplainMissingBase(p *events.Policy, err error) error {
	switch {
	case !errors.Is(err, gitexec.ErrNotFound):
		return err
	case p.Remote != "":
		return errors.WithHintf(errors.Mark(err, config.ErrInvalid), "check base and remote in %s, or push the branch first", config.FileName)
	default:
		return errors.WithHintf(errors.Mark(errors.Newf("the base branch %q does not exist, or has no commit yet", p.Base), config.ErrInvalid),
			"set base in %s to one of the branches that `git branch` lists, or make a first commit", config.FileName)
	}
}

// MoveBase is SwapBase followed by RecordSwapResult.
func (s *Stores) MoveBase(ctx context.Context, p *events.Policy, from, to events.SHA) error {
	err := s.SwapBase(ctx, p, from, to)
	s.RecordSwapResult(ctx, err)
	return err
}

// SwapBase compares and swaps the base. The end of ctx does not interrupt it.
func (s *Stores) SwapBase(ctx context.Context, p *events.Policy, from, to events.SHA) error {
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	return s.On(p.Remote).Move(ctx, p.Base, from, to)
}

// RecordSwapResult records whether the remote accepts pushes to the base, if the result of SwapBase shows that.
func (s *Stores) RecordSwapResult(ctx context.Context, result error) {
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	if kind := faults.Kind(result); kind != events.FaultUnreachable && kind != events.FaultMergeQueue {
		_ = s.ledger.RecordOutage(ctx, events.ServiceBase, result)
	}
}

// PinBases gives a ref to a new tip of the base, and to each earlier tip that a story works from or may yet be
// given, since `git commit --amend` leaves those without one. It deletes the refs of the other tips.
func (s *Stores) PinBases(ctx context.Context, tip events.SHA) error {
	if tip == s.ledger.BaseCommit() {
		return nil
	}
	pinned, err := s.repo.Refs(ctx, basesPrefix)
	if err != nil {
		return err
	}
	needed, unneeded := map[gitexec.Ref]events.SHA{}, map[gitexec.Ref]events.SHA{}
	for ref := range pinned {
		unneeded[ref] = ""
	}
	for _, base := range append(ledger.Read(s.ledger, (*projections.State).BasesInUse), tip) {
		ref := gitexec.Ref(basesPrefix + base)
		if pinned[ref] != "" {
			delete(unneeded, ref)
		} else if _, err := s.repo.Commit(ctx, base); err == nil {
			needed[ref] = base
		} else if !errors.Is(err, gitexec.ErrNotFound) { // The commit may be only in another clone.
			return err
		}
	}
	if len(unneeded) > 0 {
		_ = s.repo.SetRefs(ctx, unneeded) // A deletion needs a lock that `git gc` may hold. It is tried again at the next tip.
	}
	return s.repo.SetRefs(ctx, needed)
}

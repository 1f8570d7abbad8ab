package fleet

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/boards"
	"landfall/lanes/refstore"
	"landfall/lanes/rewrites"
	"landfall/projections"
)

// scanOptions say how a scan deals with the remote and the board.
type scanOptions struct {
	// onResult is given the result of each call to a service. It returns nil for an outage that it has dealt with.
	onResult func(ctx context.Context, service events.Service, result error) error
	// createBase allows a base that the remote lacks to be created there.
	createBase bool
	// retryBoard also reads a board that is known to be down.
	retryBoard bool
}

// A scanner holds the input and the result of one scan.
type scanner struct {
	fleet  *Fleet
	policy events.Policy
	last   projections.LastObserved
	seen   events.Observed
}

// scan compares the base, the board and the checkouts with what the state last saw, and appends nothing.
// It returns nil if they agree, or if the base cannot be reached.
func scan(ctx context.Context, f *Fleet, opts scanOptions) (*events.Observed, error) {
	s := &scanner{fleet: f}
	f.Ledger.View(func(state *projections.State) { s.last, s.policy = state.LastObserved(), state.Policy })
	last, seen := s.last, &s.seen
	commit, readErr := s.findBase(ctx, opts.createBase)
	if err := opts.onResult(ctx, events.ServiceRemote, readErr); readErr != nil || err != nil || last.Swapping {
		return nil, refstore.ExplainMissingBase(&s.policy, err)
	}
	checkouts, err := f.Repo.CheckoutStatus(ctx, s.policy.Base)
	if err != nil {
		return nil, err
	}
	*seen = events.Observed{Since: last.Seen, Base: last.Tip, Rebasing: checkouts.Rebasing}
	for _, behind := range checkouts.Behind {
		seen.Behind = append(seen.Behind, events.Checkout{Path: behind.Path, Branch: behind.Branch})
	}
	moved, since := commit != last.Tip.Commit || last.NeedsRescan, last.Tip.Commit
	if moved {
		if since, err = s.compareBase(ctx, commit); err != nil {
			return nil, err
		}
	}
	if !last.BoardDown || opts.retryBoard || last.NeedsRescan {
		seen.Cards, seen.Removed, readErr = f.Board(&s.policy).Changes(ctx, since, commit)
		if err := opts.onResult(ctx, events.ServiceBoard, readErr); err != nil || readErr != nil && last.NeedsRescan {
			return nil, err
		}
	}
	if moved && since == "" && s.policy.Board.InRepository() {
		if seen.Unclosed, err = s.reopenedByRewrite(ctx); err != nil {
			return nil, err
		}
	}
	if !moved && len(seen.Cards)+len(seen.Removed) == 0 && seen.Rebasing == last.Rebasing && slices.Equal(seen.Behind, last.Behind) {
		return nil, nil
	}
	return seen, nil
}

// findBase returns the commit that the base is at. A base that follows a trunk may be missing from
// the remote: it has yet to be created, or the forge deleted it on merging its pull request.
func (s *scanner) findBase(ctx context.Context, create bool) (events.SHA, error) {
	p := &s.policy
	store := s.fleet.Refs.On(p.Remote)
	commit, err := store.Tip(ctx, p.Base)
	if !errors.Is(err, gitexec.ErrNotFound) || p.Forge.Trunk == "" {
		return commit, err
	}
	if commit, err = s.startOfMissingBase(ctx); err == nil && create {
		err = store.Move(ctx, p.Base, "", commit)
	}
	return commit, err
}

// startOfMissingBase returns where a missing base belongs: where it last was, or else at the trunk.
func (s *scanner) startOfMissingBase(ctx context.Context) (events.SHA, error) {
	p := &s.policy
	if s.last.Tip.Commit != "" && !s.last.NeedsRescan {
		return s.last.Tip.Commit, nil
	}
	if commit, err := s.fleet.Repo.Remote(p.Remote).LastKnown(ctx, p.Base); err == nil {
		return commit, nil
	}
	return s.fleet.Refs.On(p.Remote).Tip(ctx, p.Forge.Trunk)
}

// compareBase fills in the result for a base that has moved to commit. It returns the commit
// that the board's files can be compared with, or "" if they must all be read.
func (s *scanner) compareBase(ctx context.Context, commit events.SHA) (since events.SHA, err error) {
	if s.seen.Base, err = boards.TipOf(ctx, s.fleet.Repo, &s.policy, commit); err != nil {
		return "", err
	}
	descends, err := s.fleet.Repo.IsKnownAncestor(ctx, s.last.Tip.Commit, commit)
	if err != nil {
		return "", err
	}
	rewritten := !descends
	if s.last.LandingLost || rewritten && s.last.Tip.Commit != "" {
		err = s.compareLandings(ctx)
	}
	if rewritten || s.last.NeedsRescan {
		return "", err
	}
	return s.last.Tip.Commit, err
}

// compareLandings fills in the landings that the base has lost, those that it has again, and those that it has in other commits.
func (s *scanner) compareLandings(ctx context.Context) error {
	base := rewrites.Base{Repo: s.fleet.Repo, Tip: s.seen.Base.Commit, Board: boards.Scope(&s.policy)}
	var landings []projections.LandingOnBase
	s.fleet.Ledger.View(func(state *projections.State) {
		landings = state.LandingsOnBase()
		base.Former = slices.DeleteFunc([]events.SHA{state.Forge.Trunk.Merged, s.last.Tip.Commit}, func(sha events.SHA) bool { return sha == "" })
	})
	places, err := base.Find(ctx, landings)
	for _, l := range landings {
		place, moved := places[l.Commit]
		if place.Commit != "" {
			s.seen.Moved = append(s.seen.Moved, events.MovedLanding{Story: l.Story, Landing: l.Commit, Commit: place.Commit})
		}
		switch gone := moved && place == (rewrites.Place{}); {
		case gone && !l.Lost:
			s.seen.Lost = append(s.seen.Lost, l.Story)
		case !gone && !place.BeyondCut && l.Lost:
			s.seen.Found = append(s.seen.Found, l.Story)
		}
	}
	return err
}

// reopenedByRewrite returns the landed stories that a rewritten base calls ready, although no commit since their
// landing has touched their files. `git reset HEAD~1` does that, and is not meant to reopen them.
func (s *scanner) reopenedByRewrite(ctx context.Context) (ids []events.StoryID, err error) {
	repo, tip := s.fleet.Repo, s.seen.Base.Commit
	for _, card := range s.seen.Cards {
		var id events.StoryID
		var since events.SHA
		var lossAccepted bool
		s.fleet.Ledger.View(func(state *projections.State) {
			if st := state.Reopens(card); st != nil {
				id, since, lossAccepted = st.ID, st.Landing.Held(), st.Landing.LossAccepted
			}
		})
		if i := slices.IndexFunc(s.seen.Moved, func(moved events.MovedLanding) bool { return moved.Story == id }); i >= 0 {
			since = s.seen.Moved[i].Commit
		}
		if lossAccepted {
			// The landing's commit is gone, so look at the commits that are new to the base.
			since = s.fleet.Ledger.BaseCommit()
			if _, err := repo.Commit(ctx, since); err != nil { // It may be only in another clone.
				continue
			}
		} else if onBase, err := repo.IsKnownAncestor(ctx, since, tip); err != nil {
			return nil, err
		} else if !onBase {
			continue
		}
		edits, err := repo.Log(ctx, gitexec.LogOptions{From: since, To: tip, Path: card.Path, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(edits) == 0 {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

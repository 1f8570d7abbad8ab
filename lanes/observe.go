package lanes

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// maxMentions bounds the commits with a Refs: trailer that one observation reads.
const maxMentions = 1000

// tipOf pairs a commit with its tree without board files.
func (f *Fleet) tipOf(ctx context.Context, p *events.Policy, commit events.SHA) (events.Tip, error) {
	tree, err := f.Repo.TreeWithout(ctx, commit, BoardScope(p))
	return events.Tip{Commit: commit, Tree: tree}, err
}

// observe records what has changed in the world, and reports whether anything had.
func (f *Fleet) observe(ctx context.Context) (changed bool, err error) {
	return f.observeWith(ctx, viewpoint{note: f.noteOutage, acts: true})
}

func (f *Fleet) observeWith(ctx context.Context, v viewpoint) (changed bool, err error) {
	f.lockObserving(ctx)
	defer f.observing.Unlock()
	defer f.followBase(ctx)
	for {
		seen, err := f.look(ctx, v)
		if err != nil {
			return false, err
		} else if seen == nil {
			return false, f.lapseProposals(ctx)
		}
		if seen.Mentions, err = f.mentions(ctx, seen.Base.Commit); err != nil {
			return false, err
		}
		if err := f.holdBases(ctx, seen.Base.Commit); err != nil {
			return false, err
		}
		// A refusal means that a swap or another observer came first. Look again.
		if err := f.Append(ctx, events.New(*seen)); err == nil {
			return true, f.lapseProposals(ctx)
		} else if !errors.Is(err, projections.ErrRefused) {
			return false, err
		}
	}
}

// lockObserving waits for any other observer, which may itself be waiting for a network.
func (f *Fleet) lockObserving(ctx context.Context) {
	if f.observing.TryLock() {
		return
	}
	switch p := ledger.Read(f.Ledger, func(s *projections.State) events.Policy { return s.Policy }); {
	case p.Board.OnForge():
		defer beginWait(ctx, events.AwaitsRemote, "waits for "+p.Remote+" and the forge to answer")()
	case p.Remote != "":
		defer f.remoteHome(&p).beginWait(ctx, "answer a fetch")()
	}
	f.observing.Lock()
}

// followBase brings the operator's branch along to the base that the log knows.
func (f *Fleet) followBase(ctx context.Context) {
	var policy events.Policy
	var tip events.SHA
	f.View(func(s *projections.State) { policy, tip = s.Policy, s.Base.Commit })
	f.Home(&policy).bringAlong(ctx, policy.Base, tip)
}

// A viewpoint says how to look at the world.
type viewpoint struct {
	// note is told the result of each call to a service, and returns the error that is left once an outage is noted.
	note func(ctx context.Context, service events.Service, result error) error
	// acts allows a base that the remote lacks to be made there.
	acts bool
	// persists also asks a board that is known to be out of reach, which no job should wait for.
	persists bool
}

// look compares the world with what the log last saw of it. It returns nil if they agree, or if the base is out of reach.
func (f *Fleet) look(ctx context.Context, v viewpoint) (*events.Observed, error) {
	var last projections.LastObserved
	var policy events.Policy
	f.View(func(s *projections.State) { last, policy = s.LastObserved(), s.Policy })
	commit, unread := f.findBase(ctx, &policy, last, v.acts)
	if err := v.note(ctx, events.ServiceRemote, unread); unread != nil || err != nil || last.Swapping {
		return nil, explainNoBase(&policy, err)
	}
	checkouts, err := f.Repo.CheckoutStatus(ctx, policy.Base)
	if err != nil {
		return nil, err
	}
	seen := &events.Observed{Since: last.Seen, Base: last.Tip, Rebasing: checkouts.Rebasing}
	for _, aside := range checkouts.Behind {
		seen.Behind = append(seen.Behind, events.Checkout{Path: aside.Path, Branch: aside.Branch})
	}
	moved, since := commit != last.Tip.Commit || last.NeedsRescan, last.Tip.Commit
	if moved {
		if since, err = f.compareBase(ctx, &policy, last, commit, seen); err != nil {
			return nil, err
		}
	}
	if !last.BoardDown || v.persists || last.NeedsRescan {
		seen.Cards, seen.Removed, unread = f.boardStore(&policy).changes(ctx, since, commit)
		if err := v.note(ctx, events.ServiceBoard, unread); err != nil || unread != nil && last.NeedsRescan {
			return nil, err
		}
	}
	if moved && since == "" && !policy.Board.OnForge() {
		if seen.Unclosed, err = f.unclosed(ctx, seen); err != nil {
			return nil, err
		}
	}
	if !moved && len(seen.Cards)+len(seen.Removed) == 0 && seen.Rebasing == last.Rebasing && slices.Equal(seen.Behind, last.Behind) {
		return nil, nil
	}
	return seen, nil
}

// findBase returns the commit that the base is at. One that follows a trunk is made if it is missing.
func (f *Fleet) findBase(ctx context.Context, p *events.Policy, last projections.LastObserved, acts bool) (events.SHA, error) {
	commit, err := f.Home(p).Tip(ctx, p.Base)
	if !errors.Is(err, gitexec.ErrNotFound) || p.Forge.Trunk == "" {
		return commit, err
	}
	if commit, err = f.standIn(ctx, p, last); err == nil && acts {
		err = f.Home(p).Move(ctx, p.Base, "", commit)
	}
	return commit, err
}

// compareBase puts a base that has moved into seen. It returns the commit that
// the board's files can be compared with, or none if they must all be read.
func (f *Fleet) compareBase(ctx context.Context, p *events.Policy, last projections.LastObserved, commit events.SHA, seen *events.Observed) (since events.SHA, err error) {
	if seen.Base, err = f.tipOf(ctx, p, commit); err != nil {
		return "", err
	}
	follows, err := f.Follows(ctx, last.Tip.Commit, commit)
	if err != nil {
		return "", err
	}
	rewritten := !follows
	if last.LandingLost || rewritten && last.Tip.Commit != "" {
		err = f.compareLandings(ctx, seen)
	}
	if rewritten || last.NeedsRescan {
		return "", err
	}
	return last.Tip.Commit, err
}

// Follows reports whether commit descends from old, which may be gone from the repository.
func (f *Fleet) Follows(ctx context.Context, old, commit events.SHA) (bool, error) {
	if _, err := f.Repo.Commit(ctx, old); errors.Is(err, gitexec.ErrNotFound) {
		return false, nil
	}
	return f.Repo.IsAncestor(ctx, old, commit)
}

// commitsSince returns the range of tip's commits that are newer than old. If tip does not descend from old, that is all of them.
func (f *Fleet) commitsSince(ctx context.Context, old, tip events.SHA) (gitexec.LogOptions, error) {
	follows, err := f.Follows(ctx, old, tip)
	if !follows {
		old = ""
	}
	return gitexec.LogOptions{From: old, To: tip}, err
}

func (f *Fleet) compareLandings(ctx context.Context, seen *events.Observed) error {
	landings, err := f.Repo.Log(ctx, gitexec.LogOptions{To: seen.Base.Commit, Grep: trailer.KeySeal + ": "})
	if err != nil {
		return err
	}
	onBase := make(map[events.SHA]bool, len(landings))
	for _, landing := range landings {
		onBase[landing.SHA] = true
	}
	f.View(func(s *projections.State) { seen.Lost, seen.Found = s.CompareLandings(onBase) })
	return nil
}

// unclosed returns the landed stories that a rewritten base calls ready, although no commit since their
// landing has touched their files. `git reset HEAD~1` does that, and nobody means by it to reopen them.
func (f *Fleet) unclosed(ctx context.Context, seen *events.Observed) (ids []events.StoryID, err error) {
	for _, card := range seen.Cards {
		var id events.StoryID
		var since events.SHA
		var excused bool
		f.View(func(s *projections.State) {
			if st := s.Reopens(card); st != nil {
				id, since, excused = st.ID, st.Landing.Commit, st.Landing.LossAccepted
			}
		})
		if excused {
			// The landing is gone, so the commits that are new to the base must tell.
			since = f.BaseCommit()
			if _, err := f.Repo.Commit(ctx, since); err != nil { // Another clone may have seen it.
				continue
			}
		} else if holds, err := f.Follows(ctx, since, seen.Base.Commit); err != nil {
			return nil, err
		} else if !holds {
			continue
		}
		edits, err := f.Repo.Log(ctx, gitexec.LogOptions{From: since, To: seen.Base.Commit, Path: card.Path, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(edits) == 0 {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// mentions returns the stories that the Refs: trailers of the base's new commits name.
func (f *Fleet) mentions(ctx context.Context, tip events.SHA) (mentions []events.Mention, err error) {
	const key = "Refs"
	since := f.BaseCommit()
	if since == tip {
		return nil, nil
	}
	newer, err := f.commitsSince(ctx, since, tip)
	if err != nil {
		return nil, err
	}
	newer.Grep, newer.Limit = key+":", maxMentions
	commits, err := f.Repo.Log(ctx, newer)
	for _, commit := range commits {
		for _, value := range commit.Trailers(key) {
			for _, id := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t,;#", r) }) {
				mentions = append(mentions, events.Mention{Story: events.StoryID(id), Commit: commit.SHA})
			}
		}
	}
	return mentions, err
}

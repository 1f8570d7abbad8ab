package fleet

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/trailer"
	"landfall/lanes/waits"
	"landfall/projections"
)

// Observe compares the base, the board and the checkouts with what the log last saw, appends any difference, and reports whether there was one.
// It skips a board that is known to be down, since no job should wait for that.
func (f *Fleet) Observe(ctx context.Context) (changed bool, err error) {
	return f.observe(ctx, scanOptions{onResult: f.Ledger.RecordOutage, createBase: true})
}

// ObserveAll is Observe, but also tries a board that is known to be down.
func (f *Fleet) ObserveAll(ctx context.Context) (changed bool, err error) {
	return f.observe(ctx, scanOptions{onResult: f.Ledger.RecordOutage, createBase: true, retryBoard: true})
}

func (f *Fleet) observe(ctx context.Context, opts scanOptions) (changed bool, err error) {
	if !f.observing.TryLock() {
		endWait := waitForObserver(ctx, f.Ledger.Policy())
		f.observing.Lock()
		endWait()
	}
	defer f.observing.Unlock()
	defer f.fastForwardLocalBase(ctx)
	for {
		seen, err := scan(ctx, f, opts)
		if err != nil {
			return false, err
		} else if seen == nil {
			return false, recordLapsedProposals(ctx, f)
		}
		if seen.Mentions, err = findMentions(ctx, f.Repo, f.Ledger.BaseCommit(), seen.Base.Commit); err != nil {
			return false, err
		}
		if err := f.Refs.PinBases(ctx, seen.Base.Commit); err != nil {
			return false, err
		}
		// A refusal means that a swap or another process's observation came first, so scan again.
		if err := f.Ledger.Append(ctx, events.New(*seen)); err == nil {
			return true, recordLapsedProposals(ctx, f)
		} else if !errors.Is(err, projections.ErrRefused) {
			return false, err
		}
	}
}

// waitForObserver names the wait for another goroutine's observation after the network service that it may be waiting for.
func waitForObserver(ctx context.Context, p events.Policy) (end func()) {
	switch {
	case p.Board.OnForge():
		return waits.Begin(ctx, events.AwaitsRemote, "waits for "+p.Remote+" and the forge to answer")
	case p.Remote != "":
		return waits.ForRemote(ctx, p.Remote, "answer a fetch")
	default:
		return func() {}
	}
}

// fastForwardLocalBase brings the operator's own branch up to the remote base that the log knows.
func (f *Fleet) fastForwardLocalBase(ctx context.Context) {
	var policy events.Policy
	var tip events.SHA
	f.Ledger.View(func(s *projections.State) { policy, tip = s.Policy, s.Base.Commit })
	f.Refs.On(policy.Remote).FastForwardLocal(ctx, policy.Base, tip)
}

// maxMentions bounds the commits with a Refs: trailer that one observation reads.
const maxMentions = 1000

// findMentions returns the stories that are named in the Refs: trailers of the commits between since and tip, other than Landfall's.
func findMentions(ctx context.Context, repo *gitexec.Repo, since, tip events.SHA) (mentions []events.Mention, err error) {
	if since == tip {
		return nil, nil
	}
	newer, err := repo.CommitsSince(ctx, since, tip)
	if err != nil {
		return nil, err
	}
	newer.Grep, newer.Limit = trailer.KeyRefs+":", maxMentions
	commits, err := repo.Log(ctx, newer)
	for _, commit := range slices.DeleteFunc(commits, trailer.IsOn) {
		for _, value := range commit.Trailers(trailer.KeyRefs) {
			for _, id := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t,;#", r) }) {
				mentions = append(mentions, events.Mention{Story: events.StoryID(id), Commit: commit.SHA})
			}
		}
	}
	return mentions, err
}

package forgesync

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// Where the team's main branch is protected, it is called the trunk. Landfall then lands on a base branch of its own, and proposes that in one pull request.

const (
	// maxSummary bounds the commits that the pull request to the trunk lists, and maxEvidence those that it gives evidence for.
	maxSummary  = 500
	maxEvidence = 60
)

// A trunkSummary caches the text of the pull request to the trunk.
type trunkSummary struct {
	// key is the base, the trunk, and the last commit of the base that was merged into the trunk.
	key  [3]events.SHA
	text forge.PullText
	// newest is the newest commit that the text lists.
	newest events.SHA
}

// syncTrunk observes the trunk, and keeps one pull request to it open for as long as it lacks commits of the base.
func (s *Syncer) syncTrunk(ctx context.Context, client *forge.Client, base events.SHA) error {
	store, trunk := s.fleet.Refs.On(s.policy.Remote), s.policy.Forge.Trunk
	// The branch is read first, so that a squash is never seen without the pull request that explains it.
	commit, err := store.Tip(ctx, trunk)
	if err != nil {
		return err
	}
	pulls, err := client.Pulls(ctx, s.policy.Base, trunk)
	if err != nil {
		return err
	}
	last := ledger.Read(s.fleet.Ledger, func(state *projections.State) events.TrunkSeen { return state.Forge.Trunk.TrunkSeen })
	seen := events.TrunkSeen{Commit: commit}
	if n := len(pulls); n > 0 && pulls[n-1].State == events.PullMerged {
		seen.Merged = pulls[n-1].Head
	}
	if seen.Merged != last.Merged {
		// The pull request may have been merged after the branch was read, so read that again.
		if seen.Commit, err = store.Tip(ctx, trunk); err != nil {
			return err
		}
	}
	seen.URL, err = s.proposeToTrunk(ctx, client, base, seen, pulls)
	if seen != last {
		err = errors.CombineErrors(s.fleet.Ledger.Append(ctx, events.New(seen)), err)
	}
	return err
}

// proposeToTrunk opens or updates the pull request to the trunk, and returns its URL.
func (s *Syncer) proposeToTrunk(ctx context.Context, client *forge.Client, base events.SHA, trunk events.TrunkSeen, pulls []forge.Pull) (string, error) {
	var open forge.Pull
	if i := slices.IndexFunc(pulls, func(p forge.Pull) bool { return p.State == events.PullOpen }); i >= 0 {
		open = pulls[i]
	}
	if key := [...]events.SHA{base, trunk.Commit, trunk.Merged}; s.summary.key != key {
		landings, err := s.unmergedLandings(ctx, base, trunk)
		if err != nil {
			return open.URL, err
		}
		s.summary = trunkSummary{key: key}
		if len(landings) > 0 {
			s.summary.text, s.summary.newest = forge.TrunkPullText(s.policy.Base, landings), landings[0].Commit
		}
	}
	text := s.summary.text
	switch {
	case text == forge.PullText{}:
		return open.URL, nil
	case open.Number != 0:
		return open.URL, client.UpdatePullText(ctx, open, text)
	case len(pulls) > 0 && pulls[0].State == events.PullClosed:
		// A person has closed it. Only a newer landing is a reason to open another.
		if declined, err := s.holds(ctx, pulls[0], s.summary.newest); declined || err != nil {
			return "", err
		}
	}
	open, err := client.OpenPull(ctx, s.policy.Base, s.policy.Forge.Trunk, text.Marked())
	return open.URL, err
}

// holds reports whether a commit is part of a pull request, or was before the base was rebased.
func (s *Syncer) holds(ctx context.Context, pull forge.Pull, sha events.SHA) (bool, error) {
	commit, err := s.fleet.Repo.Commit(ctx, sha)
	if err != nil {
		return false, err
	}
	proposed, err := s.fleet.Repo.Log(ctx, gitexec.LogOptions{To: pull.Head, FirstParent: true, Limit: maxSummary})
	if errors.Is(err, gitexec.ErrNotFound) {
		return false, nil // Its head is not here, so it is no commit of the base.
	}
	return slices.ContainsFunc(proposed, func(c gitexec.Commit) bool { return c.SHA == sha || trailer.IsOn(c) && c.IsCopyOf(commit) }), err
}

// unmergedLandings returns the base's own commits that have not been merged into the trunk, newest first.
func (s *Syncer) unmergedLandings(ctx context.Context, base events.SHA, trunk events.TrunkSeen) (landings []forge.Landing, err error) {
	commits, err := s.fleet.Repo.Log(ctx, gitexec.LogOptions{From: trunk.Commit, To: base, FirstParent: true, Limit: maxSummary})
	standing := map[events.StoryID]projections.LandingOnBase{}
	for _, l := range ledger.Read(s.fleet.Ledger, (*projections.State).LandingsOnBase) {
		standing[l.Story] = l
	}
	for _, commit := range commits {
		landing := forge.Landing{Commit: commit.SHA, Subject: wording.FirstLine(commit.Message)}
		if landing.Commit == trunk.Merged || err != nil {
			break
		}
		stories := trailer.Landings(commit)
		if len(stories) == 0 && len(commit.Trailers(trailer.KeyLogHead)) > 0 {
			continue // This commit of Landfall's merges the trunk, or updates the board.
		}
		if len(stories) > 0 && standing[stories[0].Story].IsNamedBy(stories[0].After) && len(landings) < maxEvidence {
			landing.Evidence = new(forge.Evidence)
			*landing.Evidence, err = s.fleet.ForgeEvidence(ctx, s.policy, stories[0].Story)
		}
		landings = append(landings, landing)
	}
	return landings, err
}

package lanes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

const (
	// maxSummary bounds the commits that the pull request to the trunk lists, and maxEvidence those that it gives evidence for.
	maxSummary  = 500
	maxEvidence = 60
)

// follow merges the trunk into the base, if the gate passes the result.
func (j *job) follow(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	var d projections.TrainInput
	var trunk projections.Trunk
	j.View(func(s *projections.State) { d, trunk = s.NextTrain(j.Token), s.Forge.Trunk })
	result := events.Followed{Trunk: trunk.Commit, Merged: trunk.Merged, Base: d.Tip}
	if err := j.Home(&j.policy).obtain(ctx, trunk.Commit); err != nil {
		return nil, err
	}
	if holds, err := j.Follows(ctx, trunk.Commit, d.Tip.Commit); err != nil {
		return nil, err
	} else if holds {
		return outcome(result)
	}
	cannot := func(why string) ([]events.Event, error) {
		result.Problem = strings.TrimSpace(fmt.Sprintf("%s cannot follow %s to %s: %s", j.policy.Base, trunk.Branch, trunk.Commit.Short(), why))
		return outcome(result)
	}
	to, conflicts, err := j.mergeTrunk(ctx, d, trunk)
	if err != nil {
		return nil, err
	}
	if len(conflicts) > 0 {
		return cannot("they conflict in " + wording.List(conflicts))
	}
	if err := j.keepTrain(ctx, d, to.Commit); err != nil {
		return nil, err
	}
	merged, err := j.gateRemaining(ctx, to)
	if err != nil {
		return nil, err
	}
	if !merged.Green() {
		return cannot("the gate does not pass their merge\n" + merged.lastFailure().Excerpt)
	}
	// Nothing need be learnt after a crash: the next try finds that the base holds the trunk.
	if err = j.record(ctx, events.New(events.FollowIntent{From: d.Tip.Commit, To: to, Trunk: trunk.Commit})); err == nil {
		err = j.moveBase(ctx, &j.policy, d.Tip.Commit, to.Commit)
	}
	if errors.IsAny(err, projections.ErrRefused, gitexec.ErrRefMoved) {
		return later(err.Error())
	}
	if err == nil {
		_, err = j.observe(ctx)
	}
	if result.Base = to; err != nil {
		return nil, err
	}
	return outcome(result)
}

// mergeTrunk makes the commit that puts the trunk on the base. After a squash or
// a rebase, git cannot see that the trunk holds the base's commits, and would find
// them in conflict with later ones. So it merges a stand-in that has them for ancestors.
func (j *job) mergeTrunk(ctx context.Context, d projections.TrainInput, trunk projections.Trunk) (events.Tip, []string, error) {
	base, theirs := d.Tip.Commit, trunk.Commit
	standIn, err := j.Repo.Commit(ctx, theirs)
	onBase, baseErr := j.Follows(ctx, trunk.Merged, d.Tip.Commit)
	onTrunk, trunkErr := j.Follows(ctx, trunk.Merged, trunk.Commit)
	if err = cmp.Or(err, baseErr, trunkErr); err == nil && onBase && !onTrunk {
		standIn.SHA, err = j.Repo.CommitTree(ctx, standIn.Tree, "The trunk, with what it has taken in", theirs, trunk.Merged)
	}
	if err != nil {
		return events.Tip{}, nil, err
	}
	merged, err := j.Repo.Merge(ctx, base, standIn.SHA, j.mergeOptions())
	if err != nil || len(merged.Conflicts) > 0 {
		return events.Tip{}, merged.Conflicts, err
	}
	commit, err := j.Repo.CommitTree(ctx, merged.Tree, commitMessage("Follow "+trunk.Branch, d, trailer.KeyTrunk+": "+string(theirs)), base, theirs)
	if err != nil {
		return events.Tip{}, nil, err
	}
	tip, err := j.tipOf(ctx, &j.policy, commit)
	return tip, nil, err
}

// standIn returns where a base that the remote lacks is to be: it has yet to be
// made, or the forge has deleted it on merging its pull request.
func (f *Fleet) standIn(ctx context.Context, p *events.Policy, last projections.LastObserved) (events.SHA, error) {
	if last.Tip.Commit != "" && !last.NeedsRescan {
		return last.Tip.Commit, nil
	}
	if commit, err := f.Repo.Remote(p.Remote).LastKnown(ctx, p.Base); err == nil {
		return commit, nil
	}
	return f.Home(p).Tip(ctx, p.Forge.Trunk)
}

// tendTrunk observes the trunk, and keeps one pull request to it for as long as it lacks something of the base's.
func (l liaison) tendTrunk(ctx context.Context, base events.SHA) error {
	// The branch is read first, so that a squash is never seen without the pull request that explains it.
	commit, err := l.Home(l.policy).Tip(ctx, l.policy.Forge.Trunk)
	if err != nil {
		return err
	}
	pulls, err := l.client.Pulls(ctx, l.policy.Base, l.policy.Forge.Trunk)
	if err != nil {
		return err
	}
	last := ledger.Read(l.Ledger, func(s *projections.State) events.TrunkSeen { return s.Forge.Trunk.TrunkSeen })
	seen := events.TrunkSeen{Commit: commit}
	if n := len(pulls); n > 0 && pulls[n-1].State == events.PullMerged {
		seen.Merged = pulls[n-1].Head
	}
	if seen.Merged != last.Merged {
		// It may also have been merged just now, and the commit that was read then lacks what it took in.
		if seen.Commit, err = l.Home(l.policy).Tip(ctx, l.policy.Forge.Trunk); err != nil {
			return err
		}
	}
	seen.URL, err = l.propose(ctx, base, seen, pulls)
	if seen != last {
		err = errors.CombineErrors(l.Append(ctx, events.New(seen)), err)
	}
	return err
}

// propose opens or updates the pull request to the trunk, and returns its address.
func (l liaison) propose(ctx context.Context, base events.SHA, trunk events.TrunkSeen, pulls []forge.Pull) (string, error) {
	var open forge.Pull
	if i := slices.IndexFunc(pulls, func(p forge.Pull) bool { return p.State == events.PullOpen }); i >= 0 {
		open = pulls[i]
	}
	known := &l.link.summary
	if key := [...]events.SHA{base, trunk.Commit, trunk.Merged}; known.of != key {
		landings, err := l.landings(ctx, base, trunk)
		if err != nil {
			return open.URL, err
		}
		if *known = (summary{of: key}); len(landings) > 0 {
			known.text = forge.TrunkPullText(l.policy.Base, landings)
		}
	}
	switch {
	case known.text == forge.PullText{}:
		return open.URL, nil
	case open.Number != 0:
		return open.URL, l.client.SetPullText(ctx, open, known.text)
	case len(pulls) > 0 && pulls[0].State == events.PullClosed && firstLanding(pulls[0].Body) == firstLanding(known.text.Body):
		return "", nil // A person has closed it. Only another landing is a reason to ask again.
	}
	open, err := l.client.OpenPull(ctx, l.policy.Base, l.policy.Forge.Trunk, known.text)
	return open.URL, err
}

// A summary is the text of the pull request to the trunk, kept until the base, the trunk or what that has merged changes.
type summary struct {
	of   [3]events.SHA
	text forge.PullText
}

func firstLanding(body string) string {
	_, list, _ := strings.Cut(body, "\n- ")
	return wording.FirstLine(list)
}

// landings returns the base's own commits that the trunk has not taken in, the newest first.
func (l liaison) landings(ctx context.Context, base events.SHA, trunk events.TrunkSeen) (landings []forge.Landing, err error) {
	commits, err := l.Repo.Log(ctx, gitexec.LogOptions{From: trunk.Commit, To: base, FirstParent: true, Limit: maxSummary})
	for _, commit := range commits {
		landing := forge.Landing{Commit: commit.SHA, Subject: wording.FirstLine(commit.Message)}
		if landing.Commit == trunk.Merged || err != nil {
			break
		}
		stories := commit.Trailers(trailer.KeyStory)
		if len(stories) == 0 && len(commit.Trailers(trailer.KeySeal)) > 0 {
			continue // It follows the trunk, or advances the board for a landing.
		}
		if len(stories) > 0 && len(commit.Parents) > 1 && len(landings) < maxEvidence {
			landing.Evidence = new(forge.Evidence)
			*landing.Evidence, err = l.evidence(ctx, events.StoryID(stories[0]))
		}
		landings = append(landings, landing)
	}
	return landings, err
}

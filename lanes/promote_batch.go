package lanes

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// maxBatch bounds the commits that a batch lists. A first release holds the whole history.
const maxBatch = 500

// Batch reads from git what a release of the head would add.
func (f *Fleet) Batch(ctx context.Context, view projections.ReleaseView) (projections.Batch, error) {
	batch := projections.Batch{Stories: []projections.BatchEntry{}, Commits: []projections.BatchEntry{}}
	head := view.Head
	tip, err := f.Home(&events.Policy{Remote: view.Remote}).Tip(ctx, view.Settings.Branch)
	if err == nil {
		var contained bool
		contained, err = f.Repo.IsAncestor(ctx, tip, head)
		batch.Tip, batch.Diverged = tip, !contained
	}
	if err != nil && !errors.Is(err, gitexec.ErrNotFound) {
		return batch, err
	}
	if batch.Previous, err = f.releaseInForce(ctx, view, batch.Tip); err != nil {
		return batch, err
	}
	batch.Unfinished = batch.Tip != "" && batch.Previous != batch.Tip && (view.Gap != nil || view.Last.Commit == batch.Tip)
	var since events.SHA
	if batch.Previous != "" {
		// It may have been rewritten away, and collected. The batch is then everything.
		since, _ = f.Repo.Resolve(ctx, string(batch.Previous))
	}
	commits, err := f.Repo.Log(ctx, gitexec.LogOptions{From: since, To: head, FirstParent: true, Limit: maxBatch + 1})
	batch.Truncated = len(commits) > maxBatch
	for _, commit := range slices.Backward(commits[:min(len(commits), maxBatch)]) {
		entry := projections.BatchEntry{Commit: commit.SHA, Subject: wording.FirstLine(commit.Message)}
		switch stories, ours := commit.Trailers(trailer.KeyStory), len(commit.Trailers(trailer.KeySeal)) > 0; {
		case !ours:
			batch.Commits = append(batch.Commits, entry)
		case len(stories) > 0:
			entry.Story, entry.Subject = events.StoryID(stories[0]), strings.TrimPrefix(entry.Subject, "Land ")
			batch.Stories = append(batch.Stories, entry)
		}
	}
	return batch, err
}

// Releasable refuses a release that would drop commits from the release branch (P4).
func Releasable(view projections.ReleaseView, batch projections.Batch) error {
	if !batch.Diverged {
		return nil
	}
	theirs := strings.TrimPrefix(view.Remote+"/"+view.Settings.Branch, "/")
	err := errors.Newf("%s has commits that %s lacks, and a promotion would drop them", view.Settings.Branch, view.Base)
	if !batch.Unfinished {
		return errors.WithHintf(err, "on %s, run `git merge %s`; then approve the new head", view.Base, wording.ShellQuote(theirs))
	}
	// A merge would bring back what has failed.
	branch, back := view.Settings.Branch, batch.Previous.Short()
	command := "git branch -f " + wording.ShellQuote(branch) + " " + back
	if view.Remote != "" {
		command = "git push --force-with-lease " + wording.ShellQuote(view.Remote) + " " + wording.ShellQuote(back+":refs/heads/"+branch)
	} else if back == "" {
		command = "git branch -D " + wording.ShellQuote(branch)
	}
	return errors.WithHintf(err, "it is at %s, whose promotion failed: to give that up, run `%s`; then approve again", batch.Tip.Short(), command)
}

// RequireReleaseInPlace refuses an approval that the next drive would void as it reads the config file.
func (f *Fleet) RequireReleaseInPlace(p events.Policy) error {
	if f.config != nil && f.config.Release.Branch != p.Release.Branch && !f.Driven() {
		return errors.WithHint(errors.New("release.branch has changed since the last drive"), "run `landfall drive` first")
	}
	return f.RequireInPlace(p)
}

// UnrecordedRelease reports whether the config file says otherwise about releases than the policy in force.
func (f *Fleet) UnrecordedRelease(inForce events.Release) bool {
	return f.config != nil && f.config.Release != inForce
}

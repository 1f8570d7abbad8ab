// Package release reads from git what a release would add, names and makes its tag, and keeps the refs that record how the
// last promotion ended.
package release

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/refstore"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// maxBatch bounds the commits that a batch lists. A first release with no tag before it holds the whole history.
const maxBatch = 500

// ReadBatch returns what a release of the base's head would add.
func ReadBatch(ctx context.Context, repo *gitexec.Repo, refs *refstore.Stores, view projections.ReleaseView) (projections.Batch, error) {
	batch := projections.Batch{Stories: []projections.BatchEntry{}, Commits: []projections.BatchEntry{}}
	tip, err := refs.On(view.Remote).Tip(ctx, view.Settings.Branch)
	if err == nil {
		var contained bool
		contained, err = repo.IsAncestor(ctx, tip, view.Head)
		batch.Tip, batch.Diverged = tip, !contained
	}
	if err != nil && !errors.Is(err, gitexec.ErrNotFound) {
		return batch, err
	}
	if batch.Previous, err = deployedCommit(ctx, repo, refs, view, batch.Tip); err != nil {
		return batch, err
	}
	batch.Unfinished = batch.Tip != "" && batch.Previous != batch.Tip && (view.Gap != nil || view.Last.Commit == batch.Tip)
	var since events.SHA
	if batch.Previous != "" {
		// A rewrite and `git gc` may have removed it. The batch is then the whole history.
		since, _ = repo.Resolve(ctx, string(batch.Previous))
	}
	if batch.Previous == "" || view.Settings.Tag != "" || view.ChosenTag != nil && *view.ChosenTag != "" {
		tags, err := readTags(ctx, repo, refs, view.Remote)
		if err == nil {
			since, err = tags.addToBatch(ctx, &batch, view, since)
		}
		if err != nil {
			return batch, err
		}
	}
	commits, err := repo.Log(ctx, gitexec.LogOptions{From: since, To: view.Head, FirstParent: true, Limit: maxBatch + 1})
	batch.Truncated = len(commits) > maxBatch
	for _, commit := range slices.Backward(commits[:min(len(commits), maxBatch)]) {
		landed := landedBy(ctx, repo, view, commit)
		if len(landed) == 0 && len(commit.Trailers(trailer.KeyLogHead)) == 0 {
			batch.Commits = append(batch.Commits, projections.BatchEntry{Commit: commit.SHA, Subject: wording.FirstLine(commit.Message)})
		}
		for _, l := range landed {
			entry := projections.BatchEntry{Commit: commit.SHA, Story: l.story, Subject: wording.FirstLine(l.message)}
			if !strings.HasPrefix(entry.Subject, "Revert "+string(l.story)+": ") {
				entry.Subject = string(l.story) + ": " + entry.Subject
			}
			batch.Stories = append(batch.Stories, entry)
		}
	}
	return batch, err
}

// A landed is a story that a commit lands or reverts, with the message for that.
type landed struct {
	story   events.StoryID
	message string
}

// landedBy returns what a commit lands or reverts. A rebase or a squash may have lost a landing's own message and
// trailers, so those that the log has found in the commit come with theirs.
func landedBy(ctx context.Context, repo *gitexec.Repo, view projections.ReleaseView, commit gitexec.Commit) (all []landed) {
	add := func(story events.StoryID, message string) {
		if !slices.ContainsFunc(all, func(l landed) bool { return l.story == story }) {
			all = append(all, landed{story, strings.TrimPrefix(message, "Land "+string(story)+": ")})
		}
	}
	named, moved := trailer.Landings(commit), view.Moved[commit.SHA]
	// A lone copy keeps its message, which a person may have reworded.
	if len(named) != 1 || len(moved) > 1 {
		for _, l := range moved {
			original, _ := repo.Commit(ctx, l.Commit)
			add(l.Story, cmp.Or(original.Message, commit.Message))
		}
	}
	for _, l := range named {
		add(l.Story, commit.Message)
	}
	return all
}

// CheckBatch refuses a release that would drop commits from the release branch (P4), or whose tag cannot be made.
func CheckBatch(view projections.ReleaseView, batch projections.Batch) error {
	switch {
	case batch.Diverged:
		return errDiverged(view, batch)
	case batch.TagConflict != "":
		return errors.WithHint(errors.New(batch.TagConflict), "name another with `landfall release approve --tag NAME`, or pass --no-tag")
	default:
		return nil
	}
}

func errDiverged(view projections.ReleaseView, batch projections.Batch) error {
	theirs := strings.TrimPrefix(view.Remote+"/"+view.Settings.Branch, "/")
	err := errors.Newf("%s has commits that %s lacks, and a promotion would drop them", view.Settings.Branch, view.Base)
	if !batch.Unfinished {
		return errors.WithHintf(err, "on %s, run `git merge %s`; then approve the new head", view.Base, wording.ShellQuote(theirs))
	}
	// A merge would bring back the commits whose promotion failed, so the hint is to reset the branch.
	branch, previous := view.Settings.Branch, batch.Previous.Short()
	command := "git branch -f " + wording.ShellQuote(branch) + " " + previous
	if view.Remote != "" {
		command = "git push --force-with-lease " + wording.ShellQuote(view.Remote) + " " + wording.ShellQuote(previous+":refs/heads/"+branch)
	} else if previous == "" {
		command = "git branch -D " + wording.ShellQuote(branch)
	}
	return errors.WithHintf(err, "it is at %s, whose promotion failed: to give that up, run `%s`; then approve again", batch.Tip.Short(), command)
}

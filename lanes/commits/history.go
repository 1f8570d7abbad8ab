package commits

import (
	"context"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/lanes/trailer"
)

const (
	// maxRecent is how many commits show how a repository's messages are written, and maxSearched is how far back they
	// are looked for.
	maxRecent   = 20
	maxSearched = 100
)

// A History is the recent commits of a branch that show how a team writes its own, newest first.
type History struct {
	// Messages are those of changes. For a merge that is the last commit that it merged.
	Messages []string
	// Merges is set if at least half of the changes came by a merge.
	Merges bool
}

// ReadHistory returns the history up to tip. Commits that Landfall made count only where there are no others.
func ReadHistory(ctx context.Context, repo *gitexec.Repo, tip events.SHA) (History, error) {
	line, err := repo.Log(ctx, gitexec.LogOptions{To: tip, FirstParent: true, Limit: maxSearched})
	if theirs := slices.DeleteFunc(slices.Clone(line), madeByLandfall); len(theirs) > 0 {
		line = theirs
	}
	var history History
	merges := 0
	for _, commit := range line[:min(len(line), maxRecent)] {
		if len(commit.Parents) > 1 {
			merges++
			// A shallow clone may lack it.
			if merged, err := repo.Commit(ctx, commit.Parents[1]); err == nil && !madeByLandfall(commit) {
				commit = merged
			}
		}
		history.Messages = append(history.Messages, commit.Message)
	}
	history.Merges = merges > 0 && 2*merges >= len(history.Messages)
	return history, err
}

// madeByLandfall reports whether Landfall made a commit. One that queues stories has no trailer.
func madeByLandfall(commit gitexec.Commit) bool {
	return trailer.IsOn(commit) || strings.HasPrefix(commit.Message, "Queue ") || strings.HasPrefix(commit.Message, "chore: queue ")
}

// Subjects returns the first line of each message.
func (h History) Subjects() (subjects []string) {
	for _, text := range h.Messages {
		subjects = append(subjects, message.Subject(text))
	}
	return subjects
}

// Convention returns the convention that the history follows.
func (h History) Convention() message.Convention { return message.Detect(h.Subjects()) }

// conventions returns the repository's convention, and then the other, which a new hook may ask for.
func (w Writer) conventions(ctx context.Context, tip events.SHA) ([]message.Convention, error) {
	history, err := ReadHistory(ctx, w.Repo, tip)
	found := history.Convention()
	return []message.Convention{found, {Conventional: !found.Conventional}}, err
}

// ownConventions is conventions for Landfall's own commits, for which merge.subject_prefix decides if it is set.
func (w Writer) ownConventions(ctx context.Context, tip events.SHA) ([]message.Convention, error) {
	if prefix := w.Policy.Merge.SubjectPrefix; prefix != "" {
		return []message.Convention{{Prefix: prefix}}, nil
	}
	return w.conventions(ctx, tip)
}

// Package trailer writes and reads the trailers by which the commits that Landfall
// puts on the base name their story and their place in the log.
package trailer

import (
	"context"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/gitexec"
)

// The keys of the trailers.
const (
	// KeyStory names the story that a commit lands or reverts.
	KeyStory = "Landfall-Story"
	// KeyTrunk names the trunk's commit that a commit merges into the base.
	KeyTrunk = "Landfall-Trunk"
	// KeyLogHead holds a LogHead, and KeyDecision a Decision.
	KeyLogHead  = "Landfall-Log"
	KeyDecision = "Landfall-Decision"
)

// A LogHead names the log that made a commit, and that log's head at the time. The head's
// hash covers all earlier events, so git can show that one of them was later changed or lost.
type LogHead struct {
	Log  string
	Head events.Head
}

// String returns the trailer, with its key.
func (h LogHead) String() string {
	return fmt.Sprintf("%s: %s %d %s", KeyLogHead, h.Log, h.Head.Seq, h.Head.Hash)
}

// LogHeadOf returns the log and head that a commit names. Its Log is empty if the commit has no such trailer.
func LogHeadOf(commit gitexec.Commit) (h LogHead) {
	for _, value := range commit.Trailers(KeyLogHead) {
		if _, err := fmt.Sscanf(value, "%s %d %s", &h.Log, &h.Head.Seq, &h.Head.Hash); err == nil {
			return h
		}
	}
	return LogHead{}
}

// A Decision names the event in which a person decided what a commit does.
type Decision struct {
	Log string
	Seq events.Seq
}

// String returns the trailer, with its key.
func (d Decision) String() string { return fmt.Sprintf("%s: %d of %s", KeyDecision, d.Seq, d.Log) }

// DecisionOf returns the decision that a commit names. Its Log is empty if there is none.
func DecisionOf(commit gitexec.Commit) (d Decision) {
	for _, value := range commit.Trailers(KeyDecision) {
		if _, err := fmt.Sscanf(value, "%d of %s", &d.Seq, &d.Log); err == nil {
			return d
		}
	}
	return Decision{}
}

// Find returns the commit at or below tip that has carried out the decision, or "".
func (d Decision) Find(ctx context.Context, repo *gitexec.Repo, tip events.SHA) (events.SHA, error) {
	commits, err := repo.Log(ctx, gitexec.LogOptions{To: tip, Grep: d.String(), Limit: 1})
	if len(commits) == 0 || err != nil {
		return "", err
	}
	return commits[0].SHA, nil
}

// Message returns a commit message of a subject and trailers, of which the last names the log's head. The subject is always put on one line.
func Message(subject string, head LogHead, trailers ...string) string {
	return strings.Join(strings.Fields(subject), " ") + "\n\n" + strings.Join(append(trailers, head.String()), "\n") + "\n"
}

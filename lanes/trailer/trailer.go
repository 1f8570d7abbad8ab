// Package trailer writes and reads the trailers by which the commits that Landfall
// puts on the base name their story and their place in the log.
package trailer

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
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
	// KeyAgent names an agent program and its model, and KeyRefs a story or an issue that a commit is about.
	KeyAgent = "Assisted-by"
	KeyRefs  = "Refs"
)

// A LogHead names the log that made a commit, and that log's head at the time. The head's
// hash covers all earlier events, so git can show that one of them was later changed or lost.
type LogHead struct {
	Log  string
	Head events.Head
}

// String returns the trailer, with its key. The id and the hash are abbreviated, since commit linters limit a line's length.
func (h LogHead) String() string {
	return fmt.Sprintf("%s: %s %d %.*s", KeyLogHead, ShortID(h.Log), h.Head.Seq, events.MinHashPrefix, h.Head.Hash)
}

// ShortID returns a log's id as a LogHead abbreviates it.
func ShortID(log string) string { return fmt.Sprintf("%.8s", log) }

// LogHeadOf returns the log and head that a commit names. Its Log is a ShortID, or empty if the commit has no such trailer.
func LogHeadOf(commit gitexec.Commit) LogHead {
	for _, value := range commit.Trailers(KeyLogHead) {
		if h, ok := parseLogHead(value); ok {
			return h
		}
	}
	return LogHead{}
}

func parseLogHead(value string) (h LogHead, ok bool) {
	_, err := fmt.Sscanf(value, "%s %d %s", &h.Log, &h.Head.Seq, &h.Head.Hash)
	h.Log = ShortID(h.Log)
	return h, err == nil
}

// IsOn reports whether a commit has a trailer of Landfall's, or was squashed from ones that had.
func IsOn(commit gitexec.Commit) bool {
	return strings.Contains(commit.Message, KeyLogHead+": ") || strings.Contains(commit.Message, KeyDecision+": ")
}

// A Landing is a landing or a revert of a story, which was made after an event.
type Landing struct {
	Story events.StoryID
	After events.Seq
}

// Landings returns those that a commit names. It reads the whole message, since that of a squash holds the trailers of
// each commit that went into it.
func Landings(commit gitexec.Commit) (all []Landing) {
	var story events.StoryID
	for line := range strings.Lines(commit.Message) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); key {
		case KeyStory:
			story = events.StoryID(value)
		case KeyLogHead:
			if h, ok := parseLogHead(value); ok && story != "" {
				all, story = append(all, Landing{story, h.Head.Seq}), ""
			}
		}
	}
	return all
}

// notInName matches what may not be in the name of a program or a model. The model's is the agent's own text.
var notInName = regexp.MustCompile(`[^\w./@+-]+`)

// ForAgent returns the trailer that names an agent, with its key.
func ForAgent(agent projections.AgentName) string {
	name := notInName.ReplaceAllString(string(agent.Bridge), "-")
	if model := strings.Trim(notInName.ReplaceAllString(agent.Model, "-"), "-"); model != "" {
		name += fmt.Sprintf(":%.60s", model)
	}
	return KeyAgent + ": " + name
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

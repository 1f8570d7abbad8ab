// Package trailer writes and reads the trailers by which the commits that Landfall
// puts on the base name their story and their place in the log.
package trailer

import (
	"fmt"

	"landfall/events"
	"landfall/gitexec"
)

// The keys.
const (
	// KeyStory names the story that a commit lands or reverts.
	KeyStory = "Landfall-Story"
	// KeyTrunk names the trunk's commit that a commit merges into the base.
	KeyTrunk = "Landfall-Trunk"
	// KeySeal holds a Seal, and KeyDecision a Decision.
	KeySeal     = "Landfall-Log"
	KeyDecision = "Landfall-Decision"
)

// A Seal names the log that made a commit, and that log's head at the time.
type Seal struct {
	Log  string
	Head events.Head
}

// String returns the whole trailer.
func (s Seal) String() string {
	return fmt.Sprintf("%s: %s %d %s", KeySeal, s.Log, s.Head.Seq, s.Head.Hash)
}

// SealOf returns a commit's seal. Its Log is empty if there is none.
func SealOf(commit gitexec.Commit) (s Seal) {
	for _, value := range commit.Trailers(KeySeal) {
		if _, err := fmt.Sscanf(value, "%s %d %s", &s.Log, &s.Head.Seq, &s.Head.Hash); err == nil {
			return s
		}
	}
	return Seal{}
}

// A Decision names the event of a person's that a commit carries out.
type Decision struct {
	Log string
	Seq events.Seq
}

// String returns the whole trailer.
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

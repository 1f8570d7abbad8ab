package commits

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/internal/message"
	"landfall/lanes/atomicfile"
	"landfall/projections"
)

// Each run of the hook needs gate.setup first, and Landfall's own messages differ only in their ids. So this file
// remembers which of those the hook has accepted.

// accepted is what a hook has accepted in the files of a commit.
type accepted struct {
	Hook   events.Digest
	Commit events.SHA
	// Longest has, for each form of subject, the length of the longest.
	Longest map[string]int
}

// ids matches a list of story ids.
var ids = regexp.MustCompile(`[\w.-]*\d[\w.-]*(?:, [\w.-]*\d[\w.-]*)*(?: and \d+ more)?$`)

func formOf(subject string) string { return ids.ReplaceAllString(subject, "") }

// firstAcceptedBefore is Check.FirstAccepted, but does not run the hook on a lone subject like one that it has accepted.
func (w Writer) firstAcceptedBefore(ctx context.Context, check Check, texts []string) (string, error) {
	if !check.Hook.Exists() || w.Dir == "" {
		return check.FirstAccepted(ctx, w.RunHook, texts)
	}
	path := filepath.Join(w.Dir, "accepted-messages.json")
	hook := fmt.Append(nil, check.Hook, w.Policy.Merge.SignOff)
	known, _ := atomicfile.ReadJSON[accepted](path)
	if known.Hook != events.DigestOf(hook) || known.Longest == nil || !w.sameRules(ctx, known.Commit, check.Commit) {
		known = accepted{Hook: events.DigestOf(hook), Longest: map[string]int{}}
	}
	if i := slices.IndexFunc(texts, func(text string) bool {
		return text == message.Subject(text) && len(text) <= known.Longest[formOf(text)]
	}); i >= 0 {
		return texts[i], nil
	}
	text, err := check.FirstAccepted(ctx, w.RunHook, texts)
	if err == nil && text == message.Subject(text) {
		known.Commit, known.Longest[formOf(text)] = check.Commit, len(text)
		_ = atomicfile.WriteJSON(path, known) // Without it, the hook is only run again.
	}
	return text, err
}

// sameRules reports whether two commits are known to agree in the files that could change a hook's answer.
func (w Writer) sameRules(ctx context.Context, a, b events.SHA) bool {
	changes, err := w.Repo.Changes(ctx, a, b)
	rules := slices.Concat(config.ProtectedGlobs(w.Policy), config.DependencyFiles())
	return err == nil && !slices.ContainsFunc(changes, func(c gitexec.Change) bool { return projections.MatchesAny(rules, c.Path) })
}

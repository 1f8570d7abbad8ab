// Package commits writes the commits that Landfall puts on the base: with a message in the repository's convention
// that its commit-msg hook accepts, with their trailers, and signed if git's config asks for that.
package commits

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/lanes/faults"
)

// A Writer writes the commits of one repository under one policy.
type Writer struct {
	Repo    *gitexec.Repo
	Policy  *events.Policy
	RunHook HookRunner
	// Dir, if set, is a private folder in which it notes what the hook has accepted.
	Dir string
}

// Finish returns a message with its trailers, and any sign-off.
func (w Writer) Finish(ctx context.Context, text string, trailers ...string) (string, error) {
	trailers, err := w.withSignOff(ctx, trailers)
	return message.WithTrailers(text, trailers...), err
}

// withSignOff returns some trailers, followed by the sign-off if the policy asks for one.
func (w Writer) withSignOff(ctx context.Context, trailers []string) ([]string, error) {
	if !w.Policy.Merge.SignOff {
		return trailers, nil
	}
	signOff, err := w.signOff(ctx)
	return append(slices.Clip(trailers), signOff), err
}

func (w Writer) signOff(ctx context.Context) (string, error) {
	committer, err := w.Repo.Committer(ctx)
	return "Signed-off-by: " + committer, err
}

// Message returns the whole message for a commit of Landfall's own on top of tip. If the hook refuses every way of
// writing it, the error is a fault of the kind events.FaultHook.
func (w Writer) Message(ctx context.Context, tip events.SHA, draft message.Draft, trailers ...string) (string, error) {
	conventions, err := w.ownConventions(ctx, tip)
	if err != nil {
		return "", err
	}
	check, err := w.Check(ctx, tip, trailers...)
	if err != nil {
		return "", err
	}
	text, err := w.firstAcceptedBefore(ctx, check, inEach(conventions, draft))
	if refusal := AsRefusal(err); refusal != nil {
		return "", errors.WithHint(&events.Fault{Kind: events.FaultHook, Message: refusal.Error()},
			"set merge.subject_prefix to what the hook asks for; `landfall doctor` checks that it can run")
	} else if err != nil {
		return "", err
	}
	return w.Finish(ctx, text, trailers...)
}

// Commit makes a commit of Landfall's own. Its first parent is the tip of the base. No ref moves.
func (w Writer) Commit(ctx context.Context, draft message.Draft, tree events.SHA, parents []events.SHA, trailers ...string) (events.SHA, error) {
	text, err := w.Message(ctx, parents[0], draft, trailers...)
	if err != nil {
		return "", err
	}
	return w.Write(ctx, gitexec.Commit{Tree: tree, Parents: parents, Message: text})
}

// CommitEdits is Commit for edits to the files of tip.
func (w Writer) CommitEdits(ctx context.Context, draft message.Draft, tip events.SHA, edits map[string]gitexec.Entry, trailers ...string) (events.SHA, error) {
	tree, err := w.Repo.EditTree(ctx, tip, edits)
	if err != nil {
		return "", err
	}
	return w.Commit(ctx, draft, tree, []events.SHA{tip}, trailers...)
}

// Write stores a commit for the base, whose message is finished.
func (w Writer) Write(ctx context.Context, commit gitexec.Commit) (events.SHA, error) {
	sha, err := w.Repo.WriteSigned(ctx, commit)
	return sha, asFault(err)
}

// Sign returns head with each commit since base signed, if git's config asks for that.
func (w Writer) Sign(ctx context.Context, base, head events.SHA) (events.SHA, error) {
	signed, err := w.Repo.SignRange(ctx, base, head, nil)
	return signed, asFault(err)
}

// Adopt returns a worker's commits, from base to head, as they may go on the base. Each is signed and signed off like
// Landfall's own, and its message has no trailer of Landfall's and closes no issue. One that is so already keeps its id.
func (w Writer) Adopt(ctx context.Context, base, head events.SHA) (events.SHA, error) {
	signOff, err := w.signOff(ctx)
	if err != nil {
		return "", err
	}
	adopted, err := w.Repo.SignRange(ctx, base, head, func(text string) string {
		text = message.Sanitize(text, signOff)
		if w.Policy.Merge.SignOff && !message.HasLine(text, signOff) {
			return message.WithTrailers(text, signOff)
		}
		return text
	})
	return adopted, asFault(err)
}

// asFault turns a failure to sign into a fault. It returns any other error unchanged.
func asFault(err error) error {
	if errors.Is(err, gitexec.ErrCannotSign) {
		return &events.Fault{Kind: events.FaultSigning, Message: faults.Message(err)}
	}
	return err
}

// inEach returns the different messages that some drafts give in some conventions, those of the first convention first.
func inEach(conventions []message.Convention, drafts ...message.Draft) (texts []string) {
	for _, convention := range conventions {
		for _, draft := range drafts {
			if text := draft.In(convention); text != "" && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

package commits

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/projections/wording"
)

// maxControls is how many of the base's own messages a hook is tried on, to see whether it accepts any.
const maxControls = 3

// ErrSetup marks the fault of a hook that was not run, because gate.setup failed first.
var ErrSetup = errors.New("the set-up failed")

// A HookRunner runs a hook on a message, confined, in a copy of a commit that gate.setup has prepared.
type HookRunner func(ctx context.Context, hook gitexec.CommitHook, commit events.SHA, text string) (events.CommandRun, error)

// A Check is all that is needed to put a message to the hook, also where the repository's own hooks cannot be read.
type Check struct {
	Hook gitexec.CommitHook
	// Commit is the one in whose files the hook runs.
	Commit events.SHA
	// Trailers are added to the message.
	Trailers []string
}

// A Refusal says that the hook does not accept a message.
type Refusal struct {
	Hook, Text, Output string
}

func (r *Refusal) Error() string {
	return wording.WithExcerpt(fmt.Sprintf("the hook %s refuses the commit message %q", r.Hook, message.Subject(r.Text)), r.Output)
}

// AsRefusal returns the refusal that err reports, or nil.
func AsRefusal(err error) *Refusal {
	var refusal *Refusal
	errors.As(err, &refusal)
	return refusal
}

// Check returns the check of a message with these trailers, by the hook that is in force at tip.
func (w Writer) Check(ctx context.Context, tip events.SHA, trailers ...string) (check Check, err error) {
	if w.Policy.Merge.SkipHook {
		return check, nil
	}
	check.Commit = tip
	if check.Hook, err = w.Repo.CommitHook(ctx, tip); err == nil {
		check.Trailers, err = w.withSignOff(ctx, trailers)
	}
	return check, err
}

// FirstAccepted returns the first of some messages that the hook accepts. If there is none, the error is the Refusal of
// the first.
func (c Check) FirstAccepted(ctx context.Context, runHook HookRunner, texts []string) (string, error) {
	if !c.Hook.Exists() {
		return texts[0], nil
	}
	var first *Refusal
	for _, text := range texts {
		whole := message.WithTrailers(text, c.Trailers...)
		run, err := runHook(ctx, c.Hook, c.Commit, whole)
		switch {
		case err != nil:
			return "", err
		case run.Result == events.Green:
			return text, nil
		case run.Cause == events.CauseSetup:
			return "", errors.Mark(c.cannotRun("gate.setup fails", run.Excerpt), ErrSetup)
		case run.Result != events.Red:
			return "", c.cannotRun(string(run.Cause), run.Excerpt)
		case first == nil:
			first = &Refusal{Hook: c.Hook.Name, Text: text, Output: withoutEcho(run.Excerpt, whole)}
		}
	}
	return "", first
}

// withoutEcho returns a hook's output without the lines that only repeat the message, and would push its reasons out of sight.
func withoutEcho(output, text string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return message.HasLine(text, line) }), "\n")
}

func (c Check) cannotRun(why, output string) error {
	return errors.WithHint(&events.Fault{Kind: events.FaultHook, Message: wording.WithExcerpt(
		fmt.Sprintf("the hook %s cannot check commit messages in a working copy: %s", c.Hook.Name, why), output)},
		"have gate.setup install what it needs, set merge.sign_off if it asks for that, or set merge.skip_hook; then run `landfall doctor`")
}

// HookWorks returns a fault unless the hook accepts some message that a worker could propose. A hook that lacks its program fails just as one
// that objects does, and no worker could mend that.
func (w Writer) HookWorks(ctx context.Context, check Check, tip events.SHA) error {
	history, err := ReadHistory(ctx, w.Repo, tip)
	if err != nil {
		return err
	}
	conventions := []message.Convention{{Conventional: true}, {}, {Prefix: w.Policy.Merge.SubjectPrefix}}
	var controls []string
	for _, text := range history.Messages[:min(len(history.Messages), maxControls)] {
		controls = append(controls, message.Clean(text))
	}
	controls = append(controls, inEach(conventions, QueueDraft([]events.StoryID{"S-1"}))...)
	_, err = check.FirstAccepted(ctx, w.RunHook, controls)
	if refusal := AsRefusal(err); refusal != nil {
		return check.cannotRun("it refuses even the last messages of "+w.Policy.Base+", as Landfall would write them", strings.TrimSpace(refusal.Output))
	}
	return err
}

package boards

import (
	"context"
	"fmt"
	"reflect"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/forge"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

// maxUpdatesPerJob bounds the issues that one job updates, so that the applies lane is soon free for a train again.
const maxUpdatesPerJob = 4

// An issueBoard is a board whose stories are the issues of a forge.
type issueBoard struct{ Options }

func (issueBoard) Scope() gitexec.Scope { return gitexec.Scope{} }

func (b issueBoard) Location() string {
	return "the issues labelled " + b.Policy.Board.ReadyLabel + " or " + b.Policy.Board.DraftLabel
}

func (issueBoard) Format(context.Context, events.SHA) (*board.Board, error) {
	return board.ForIssues(), nil
}

func (issueBoard) Issue(id events.StoryID) int { return forge.IssueNumber(id) }

func (b issueBoard) issues(ctx context.Context) (forge.Board, error) {
	client, err := b.Forge(ctx, b.Policy)
	if err != nil {
		return forge.Board{}, err
	}
	return client.Board(b.Policy.Board), nil
}

func (b issueBoard) MarkPaused(ctx context.Context, paused []events.StoryID) error {
	issues, err := b.issues(ctx)
	if err != nil {
		return err
	}
	return issues.MarkPaused(ctx, paused)
}

func (b issueBoard) Changes(ctx context.Context, _, _ events.SHA) (changed []events.Card, removed []string, err error) {
	defer waits.ForForge(ctx)()
	issues, err := b.issues(ctx)
	if err != nil {
		return nil, nil, err
	}
	known := ledger.Read(b.Ledger, (*projections.State).Cards)
	cards, err := issues.Cards(ctx, known)
	if err != nil {
		return nil, nil, err
	}
	unseen := make(map[string]events.Card, len(known))
	for _, card := range known {
		unseen[card.Path] = card
	}
	for _, card := range cards {
		if !reflect.DeepEqual(card, unseen[card.Path]) {
			changed = append(changed, card)
		}
		delete(unseen, card.Path)
	}
	for _, card := range known {
		if _, gone := unseen[card.Path]; gone {
			removed = append(removed, card.Path)
		}
	}
	return changed, removed, nil
}

// AddToTrain leaves every update to ApplyUpdates, since moving a branch cannot close an issue.
func (issueBoard) AddToTrain(_ context.Context, _ projections.TrainInput, cars []events.Car) ([]Edits, error) {
	for i := range cars {
		cars[i].BoardError = "its issue is updated after the landing"
	}
	return make([]Edits, len(cars)), nil
}

func (b issueBoard) ApplyUpdates(ctx context.Context, _ events.SHA, updates []projections.PendingUpdate, _ CommitFunc) (advanced events.BoardAdvanced, err error) {
	defer waits.ForForge(ctx)()
	client, err := b.Forge(ctx, b.Policy)
	if err != nil {
		return advanced, err
	}
	for _, update := range updates[:min(len(updates), maxUpdatesPerJob)] {
		_, failure := client.CommentOnce(ctx, forge.IssueNumber(update.Story), forge.KeyOf(b.Ledger.LogID(), update.Status, update.Since.UnixNano()),
			func() (string, error) { return b.commentOn(ctx, update) })
		if failure == nil {
			failure = client.Board(b.Policy.Board).SetStatus(ctx, update.Story, update.Status)
		}
		err = errors.CombineErrors(err, failure)
		if faults.Kind(failure) == events.FaultUnreachable {
			return advanced, err
		}
		if failure == nil {
			advanced.Stories = append(advanced.Stories, update.Story)
		}
	}
	return advanced, err
}

// commentOn returns the comment that explains an issue's new status.
func (b issueBoard) commentOn(ctx context.Context, update projections.PendingUpdate) (string, error) {
	switch {
	case update.Status == events.StatusReady:
		return "`" + b.Policy.Base + "` has lost the landing of this story, so it will be delivered again.", nil
	case update.Status != events.StatusDone:
		return "The landing of this story has been reverted, so it is a draft again.", nil
	case update.Landing == "":
		return "Its pull request was merged by hand, so Landfall delivers nothing more for this story.", nil
	}
	proof, err := b.Evidence(ctx, b.Policy, update.Story)
	return fmt.Sprintf("Landed on `%s` as %s.\n\n%s", b.Policy.Base, update.Landing, proof.Markdown()), err
}

package lanes

import (
	"context"
	"fmt"
	"reflect"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/forge"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// maxSettled bounds the issues that one job sees to, so that a train soon has the lane again.
const maxSettled = 4

// An issueBoard is a board that lives on the forge.
type issueBoard struct {
	*Fleet
	policy *events.Policy
}

// Issues returns the board of a policy whose stories are issues.
func (f *Fleet) Issues(ctx context.Context, p *events.Policy) (forge.Board, error) {
	client, err := f.forge(ctx, p)
	if err != nil {
		return forge.Board{}, err
	}
	return client.Board(p.Board), nil
}

func (b issueBoard) changes(ctx context.Context, _, _ events.SHA) (changed []events.Card, removed []string, err error) {
	defer beginForgeWait(ctx)()
	issues, err := b.Issues(ctx, b.policy)
	if err != nil {
		return nil, nil, err
	}
	known := ledger.Read(b.Ledger, (*projections.State).Cards)
	cards, err := issues.Cards(ctx, known)
	if err != nil {
		return nil, nil, err
	}
	left := make(map[string]events.Card, len(known))
	for _, card := range known {
		left[card.Path] = card
	}
	for _, card := range cards {
		if !reflect.DeepEqual(card, left[card.Path]) {
			changed = append(changed, card)
		}
		delete(left, card.Path)
	}
	for _, card := range known {
		if _, gone := left[card.Path]; gone {
			removed = append(removed, card.Path)
		}
	}
	return changed, removed, nil
}

// ride leaves every story owing: no swap can close an issue.
func (issueBoard) ride(_ context.Context, _ projections.TrainInput, cars []events.Car) (events.SHA, error) {
	for i := range cars {
		cars[i].BoardError = "its issue is next in line"
	}
	return cars[len(cars)-1].Commit, nil
}

func (b issueBoard) pay(ctx context.Context, _ projections.TrainInput, debts []projections.PendingUpdate) (advanced events.BoardAdvanced, err error) {
	defer beginForgeWait(ctx)()
	l, err := b.liaison(ctx, b.policy)
	if err != nil {
		return advanced, err
	}
	debts = debts[:min(len(debts), maxSettled)]
	for _, debt := range debts {
		_, failure := l.client.CommentOnce(ctx, forge.IssueNumber(debt.Story), forge.KeyOf(l.log, debt.Status, debt.Since.UnixNano()),
			func() (string, error) { return l.debtText(ctx, debt) })
		if failure == nil {
			failure = l.client.Board(b.policy.Board).SetStatus(ctx, debt.Story, debt.Status)
		}
		if err = errors.CombineErrors(err, failure); faultKind(failure) == events.FaultUnreachable {
			return advanced, err
		} else if failure == nil {
			advanced.Stories = append(advanced.Stories, debt.Story)
		}
	}
	return advanced, err
}

func (l liaison) debtText(ctx context.Context, debt projections.PendingUpdate) (string, error) {
	switch {
	case debt.Status == events.StatusReady:
		return "`" + l.policy.Base + "` has lost the landing of this story, so it will be delivered again.", nil
	case debt.Status != events.StatusDone:
		return "The landing of this story has been reverted, so it is a draft again.", nil
	case debt.Landing == "":
		return "Its pull request was merged by hand, so Landfall delivers nothing more for this story.", nil
	}
	evidence, err := l.evidence(ctx, debt.Story)
	return fmt.Sprintf("Landed on `%s` as %s.\n\n%s", l.policy.Base, debt.Landing, evidence.Markdown()), err
}

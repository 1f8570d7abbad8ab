package lanes

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// promote releases the approved head. Until its intent is in the log it has done
// nothing, and may be tried again. From then on, any end but success escalates.
func (j *job) promote(ctx context.Context) ([]events.Event, error) {
	if _, err := j.observe(ctx); err != nil {
		return nil, err
	}
	view := ledger.Read(j.Ledger, func(s *projections.State) projections.ReleaseView { return s.ReleaseView(time.Now()) })
	batch, err := j.Batch(ctx, view)
	if err != nil {
		return nil, err
	}
	intent := events.PromotionIntent{Commit: view.Head, Branch: view.Settings.Branch, From: batch.Tip, Previous: batch.Previous}
	// The log may lag behind the base: a commit can come at any moment, and a remote be out of reach.
	home := j.Home(&j.policy)
	if tip, err := home.Tip(ctx, view.Base); err != nil || ctx.Err() != nil {
		return nil, errors.CombineErrors(err, ctx.Err())
	} else if tip != intent.Commit {
		return later(view.Base + " has moved on to " + tip.Short())
	}
	if err := j.record(ctx, events.New(intent)); errors.Is(err, projections.ErrRefused) {
		return later(err.Error())
	} else if err != nil {
		return nil, err
	}
	if err = Releasable(view, batch); err == nil {
		err = j.markBegun(ctx, intent)
	}
	if err == nil {
		err = home.Move(ctx, intent.Branch, intent.From, intent.Commit)
	}
	if err != nil {
		return outcome(events.PromotionFailed{Commit: intent.Commit, Step: events.StepMove, Message: "nothing was deployed: " + j.hostFault(err).Message})
	}
	for _, step := range []events.Step{events.StepDeploy, events.StepSmoke} {
		result, err := j.runStep(ctx, intent, step)
		if err != nil {
			return nil, err
		}
		if result.Result != events.Green {
			return j.rollBack(ctx, intent, result)
		}
	}
	j.markDeployed(ctx, intent)
	return outcome(events.Promoted{Commit: intent.Commit, Branch: intent.Branch, Previous: intent.Previous, Notes: batch.Notes()})
}

// rollBack ends a promotion whose deploy or smoke has failed.
func (j *job) rollBack(ctx context.Context, intent events.PromotionIntent, failed events.StepResult) ([]events.Event, error) {
	rollback, err := j.runStep(ctx, intent, events.StepRollback)
	if err != nil {
		return nil, err
	}
	then := "it was rolled back"
	switch {
	case j.policy.Release.Rollback == "":
		then = "nothing was undone, since release.rollback is not set"
	case rollback.Result != events.Green:
		then = explain.DescribeStep(rollback) + " too"
	}
	message := fmt.Sprintf("%s, and %s\n%s\n%s", explain.DescribeStep(failed), then, strings.TrimSpace(failed.Excerpt), rollback.Excerpt)
	return outcome(events.PromotionFailed{Commit: intent.Commit, Step: failed.Step, Message: strings.TrimSpace(message)})
}

package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes/faults"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/lanes/release"
	"landfall/projections"
	"landfall/projections/explain"
)

// promote releases the approved head of the base. Until its intent is in the log it has changed
// nothing, and may be tried again. From then on, any end other than success escalates.
func promote(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	if _, err := env.observe(ctx); err != nil {
		return nil, err
	}
	view := ledger.Read(env.state, func(s *projections.State) projections.ReleaseView { return s.ReleaseView(env.clock.Now()) })
	batch, err := release.ReadBatch(ctx, env.repo, env.stores, view)
	if err != nil {
		return nil, err
	}
	intent := events.PromotionIntent{Commit: view.Head, Branch: view.Settings.Branch, From: batch.Tip, Previous: batch.Previous, Tag: batch.Tag}
	// The log may lag behind the base: a commit can come at any moment, and a remote can be unreachable.
	if tip, err := env.refs.Tip(ctx, view.Base); err != nil || ctx.Err() != nil {
		return nil, errors.CombineErrors(err, ctx.Err())
	} else if tip != intent.Commit {
		return retryLater(view.Base + " has moved on to " + tip.Short())
	}
	if err := j.record(ctx, intent); errors.Is(err, projections.ErrRefused) {
		return retryLater(err.Error())
	} else if err != nil {
		return nil, err
	}
	if err = release.CheckBatch(view, batch); err == nil {
		err = release.MarkBegun(ctx, env.repo, env.refs, intent)
	}
	if err == nil {
		err = env.refs.Move(ctx, intent.Branch, intent.From, intent.Commit)
	}
	if err != nil {
		message := "nothing was deployed: " + faults.OfHost(err, env.machine.Masker).Message
		return outcome(events.PromotionFailed{Commit: intent.Commit, Step: events.StepMove, Message: message})
	}
	for _, step := range []events.Step{events.StepDeploy, events.StepSmoke} {
		result, err := runReleaseStep(ctx, j, intent, step)
		if err != nil {
			return nil, err
		}
		if result.Result != events.Green {
			return rollBack(ctx, j, intent, result)
		}
	}
	release.MarkDeployed(ctx, env.refs, intent)
	return outcome(events.Promoted{Commit: intent.Commit, Branch: intent.Branch, Previous: intent.Previous, Notes: batch.Notes()})
}

// tagRelease makes the tag of the last promotion. It is tried again after an outage or a crash. Any other failure escalates.
func tagRelease(ctx context.Context, j *job) ([]events.Event, error) {
	env := j.env
	view := ledger.Read(env.state, func(s *projections.State) projections.ReleaseView { return s.ReleaseView(env.clock.Now()) })
	tagged, err := release.Tag(ctx, env.repo, env.stores, view.Remote, view.Last)
	switch {
	case err == nil:
		return outcome(tagged)
	case ctx.Err() != nil || faults.Kind(err) == events.FaultUnreachable:
		return nil, err
	default:
		return outcome(events.TagFailed{Commit: tagged.Commit, Tag: tagged.Tag, Message: faults.OfHost(err, env.machine.Masker).Message})
	}
}

// rollBack ends a promotion whose deploy or smoke test has failed.
func rollBack(ctx context.Context, j *job, intent events.PromotionIntent, failed events.StepResult) ([]events.Event, error) {
	rollback, err := runReleaseStep(ctx, j, intent, events.StepRollback)
	if err != nil {
		return nil, err
	}
	then := "it was rolled back"
	switch {
	case j.env.policy.Release.Rollback == "":
		then = "nothing was undone, since release.rollback is not set"
	case rollback.Result != events.Green:
		then = explain.DescribeStep(rollback) + " too"
	}
	message := fmt.Sprintf("%s, and %s\n%s\n%s", explain.DescribeStep(failed), then, strings.TrimSpace(failed.Excerpt), rollback.Excerpt)
	return outcome(events.PromotionFailed{Commit: intent.Commit, Step: failed.Step, Message: strings.TrimSpace(message)})
}

// runReleaseStep runs one of the release's commands, and records its intent before and its result after.
// A step that is not configured passes. An error means that ctx ended or the log failed.
func runReleaseStep(ctx context.Context, j *job, intent events.PromotionIntent, step events.Step) (result events.StepResult, err error) {
	settings := j.env.policy.Release
	command := map[events.Step]string{
		events.StepDeploy: settings.Deploy, events.StepSmoke: settings.Smoke, events.StepRollback: settings.Rollback,
	}[step]
	if command == "" {
		return events.StepResult{Step: step, Result: events.Green}, nil
	}
	if err := j.record(ctx, events.StepIntent{Step: step, Command: j.env.machine.Masker.String(command)}); err != nil {
		return result, err
	}
	x := j.env.machine.RunReleaseCommand(ctx, intent, command)
	result = events.StepResult{Step: step, Result: x.Result, Cause: x.Cause, Exit: x.Process.Code, WallMS: x.Process.Wall.Milliseconds()}
	if !x.Green() {
		result.Excerpt = x.Excerpt()
	}
	// The output is stored even if the command was stopped, since nothing else tells how far it came.
	saving, cancel := graceful.Context(ctx)
	defer cancel()
	if result.Output, err = j.env.log.PutBlob(saving, x.Output.Bytes()); err == nil {
		err = j.record(ctx, result)
	}
	if !x.Green() {
		return result, errors.CombineErrors(err, context.Cause(ctx))
	}
	return result, err
}

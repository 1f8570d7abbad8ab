package main

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/wording"
)

type answerCmd struct {
	Story events.StoryID `arg:"" help:"The story."`
	Text  string         `arg:"" help:"The answer. It is given to the story's next worker and to its judge."`
}

func (c answerCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, a.orPlanAnswer(c.Story, c.Text, onStory(c.Story, func(_ *projections.State, st *projections.Story) events.Data {
		return st.Answer(c.Text)
	})), nil)
}

type cancelCmd struct {
	Story events.StoryID `arg:"" help:"The story. Its turn is stopped, and its work stays on its branch."`
}

func (c cancelCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, onStory(c.Story, func(*projections.State, *projections.Story) events.Data { return events.Cancelled{} }), nil)
}

type revertCmd struct {
	Story events.StoryID `arg:"" help:"The landed story. It becomes a draft again, and stories that depend on it wait."`
}

func (c revertCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, onStory(c.Story, func(_ *projections.State, st *projections.Story) events.Data {
		return st.RevertRequest()
	}), nil)
}

// A storyOrStage is the argument of pause and resume.
type storyOrStage struct {
	Story events.StoryID `arg:"" optional:"" help:"The story."`
	Stage events.Stage   `help:"A stage, in place of a story: turns, reviews, integrations, applies, plan or release."`
}

func (c storyOrStage) submit(ctx context.Context, a *app, data events.Data) error {
	if (c.Story == "") == (c.Stage == "") {
		return usageError(errors.New("name either a story or a stage"), "see what there is with `landfall status`")
	}
	if c.Stage != "" && !slices.Contains(events.Stages(), c.Stage) {
		return usageError(errors.Newf("there is no stage %q", c.Stage), "the stages are "+wording.List(events.Stages()))
	}
	return a.submitAndPrint(ctx, func(*projections.State) (events.Event, error) { return events.About(c.Story, data), nil }, nil)
}

type pauseCmd struct {
	Target storyOrStage `embed:""`
}

func (c pauseCmd) Run(ctx context.Context, a *app) error {
	return c.Target.submit(ctx, a, events.Paused{Stage: c.Target.Stage})
}

type resumeCmd struct {
	Target storyOrStage `embed:""`
}

func (c resumeCmd) Run(ctx context.Context, a *app) error {
	return c.Target.submit(ctx, a, events.Resumed{Stage: c.Target.Stage})
}

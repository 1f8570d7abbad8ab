package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/explain"
)

type eventsCmd struct {
	Follow bool           `short:"f" help:"Keep printing events as they are appended."`
	Type   []events.Type  `placeholder:"T" help:"Only events of these types."`
	Story  events.StoryID `placeholder:"S" help:"Only events that concern this story."`
}

func (c eventsCmd) Run(ctx context.Context, a *app) error {
	var known []events.Type
	for _, data := range events.Catalog() {
		known = append(known, data.Type())
	}
	for _, t := range c.Type {
		if !slices.Contains(known, t) {
			return usageError(errors.Newf("there is no event type %q", t), fmt.Sprintf("the types are %v", known))
		}
	}
	show := func(e events.Event) error {
		if len(c.Type) > 0 && !slices.Contains(c.Type, e.Type()) {
			return nil
		}
		return printResult(a, e, func() { a.printEvent(e) })
	}
	read := c.readAll
	if c.Story != "" {
		read = c.readStory
	}
	if err := read(ctx, a, show); ctx.Err() == nil {
		return err
	}
	return nil
}

// readAll does not fold the log, so it can show a damaged log up to the damage.
func (c eventsCmd) readAll(ctx context.Context, a *app, show func(events.Event) error) error {
	f, err := a.fleetWithoutState(ctx)
	if err != nil {
		return err
	}
	var head events.Head
	err = f.Log.Read(ctx, head, func(e events.Event) error {
		head = e.Head()
		return show(e)
	})
	err = errors.CombineErrors(err, a.out.Flush())
	if err != nil || !c.Follow {
		return err
	}
	return f.Log.Follow(ctx, head, func(e events.Event) error { return errors.CombineErrors(show(e), a.out.Flush()) })
}

func (c eventsCmd) readStory(ctx context.Context, a *app, show func(events.Event) error) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	return f.FollowStory(ctx, c.Story, c.Follow, func(history []events.Event) (bool, error) {
		for _, e := range history {
			if err := show(e); err != nil {
				return false, err
			}
		}
		return true, a.out.Flush()
	})
}

func (a *app) printEvent(e events.Event) {
	a.out.Line(toneOf(e), fmt.Sprintf("%6d  %s  %-18s %s", e.Seq, e.Time.Local().Format(time.DateTime), e.Type(), explain.Headline(e)))
}

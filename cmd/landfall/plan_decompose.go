package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/authoring"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

type planDecomposeCmd struct {
	Target planTarget `embed:""`
	Create bool       `help:"Commit the stories that were last previewed, or that --digest names, to the board as drafts."`
}

type decomposeResult struct {
	Plan    events.PlanID `json:"plan"`
	Digest  events.Digest `json:"digest"`
	Created bool          `json:"created"`
	Stories []events.Card `json:"stories"`
	// Objections are the open objections to the design that the planner attached to none of the stories.
	Objections []string `json:"other_objections,omitempty"`
}

func (c planDecomposeCmd) Run(ctx context.Context, a *app) error {
	plan, err := a.planDetail(ctx, c.Target.Plan)
	if err == nil && plan.At == events.DocumentStories {
		plan, err = a.awaitPlan(ctx, plan.ID)
	}
	if err == nil {
		err = checkHasStories(plan)
	}
	if err != nil {
		return err
	}
	notPreviewed := c.Create && c.Target.Digest == "" && !authoring.Previewed(a.openFleet, plan.PlanView)
	if c.Create && !notPreviewed {
		if err := authoring.CreateStories(ctx, a.openFleet, a.hookRunner(), plan.ID, projections.ExpandTarget(c.Target.Digest, plan.Breakdown.Digest)); err != nil {
			return err
		}
		if plan, err = a.planDetail(ctx, plan.ID); err != nil {
			return err
		}
	}
	result := decomposeResult{Plan: plan.ID, Digest: plan.Breakdown.Digest, Created: plan.Phase == projections.PlanCreated, Objections: plan.UnnamedObjections()}
	if result.Stories, err = authoring.PreviewStories(ctx, a.openFleet, plan); err != nil {
		return err
	}
	if err := printResult(a, result, func() { a.printBreakdown(result, plan.Reason) }); err != nil || !notPreviewed {
		return err
	}
	return errors.WithHintf(errors.Newf("nothing was created: these stories of %s had not been previewed", plan.ID),
		"read them, and then run `%s`", plan.Reason.Command)
}

func checkHasStories(plan explain.PlanDetail) error {
	if plan.Phase == projections.PlanCreated && len(plan.Planned) == 0 {
		return errors.WithHintf(errors.Newf("%s has already created %s, but the events that recorded them were lost", plan.ID, wording.List(plan.Stories)),
			"read them with `landfall story show %s`", wording.ShellQuote(plan.Stories[0]))
	}
	ready := []projections.PlanPhase{projections.PlanAwaitingApproval, projections.PlanCreating, projections.PlanCreated}
	if plan.At == events.DocumentStories && slices.Contains(ready, plan.Phase) {
		return nil
	}
	why := plan.Reason
	if why == nil {
		return errors.Newf("%s is %s", plan.ID, plan.Phase)
	}
	err := errors.Newf("%s has no stories yet: %s", plan.ID, why.Message)
	if why.Command == "" {
		return errors.WithHint(err, "stories follow from an approved PRD and an approved design")
	}
	return errors.WithHintf(err, "it waits for `%s`", why.Command)
}

func (a *app) printBreakdown(result decomposeResult, next *projections.Wait) {
	for _, card := range result.Stories {
		a.out.Line(term.Strong, fmt.Sprintf("%s: %s", card.ID, card.Title))
		a.out.Indented(2, term.Normal, card.Goal)
		for _, criterion := range card.Criteria {
			a.out.Indented(2, term.Normal, "- "+criterion)
		}
		for _, id := range card.DependsOn {
			a.out.Indented(2, term.Normal, "depends on: "+string(id))
		}
		if len(card.Areas) > 0 {
			a.out.Indented(2, term.Normal, "areas: "+strings.Join(card.Areas, ", "))
		}
		a.out.Indented(2, term.Normal, strings.ReplaceAll(card.Notes, "\n\n", "\n"))
		a.out.Indented(2, term.Faint, card.Path)
		a.out.Linef("")
	}
	for _, objection := range result.Objections {
		a.out.Line(term.Warn, "No story addresses this open objection: "+objection+"\n")
	}
	if count := wording.Count(len(result.Stories), "story"); result.Created {
		a.out.Line(term.Good, "Created "+count+" as drafts. None runs until it is ready.")
	} else {
		a.out.Linef("This is a preview of %s. To write exactly these, as drafts:", count)
	}
	if next != nil {
		a.out.Indented(2, term.Strong, "$ "+next.Command)
	}
}

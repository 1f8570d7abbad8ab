package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/fleet"
	"landfall/projections"
	"landfall/projections/explain"
)

type planShowCmd struct {
	Plan     events.PlanID   `arg:"" optional:"" help:"The plan. Default: list them all."`
	Document events.Document `enum:",prd,design" default:"" placeholder:"prd|design" help:"Print only this document's text."`
}

func (c planShowCmd) Run(ctx context.Context, a *app) error {
	state, err := a.preview(ctx)
	if err != nil {
		return err
	}
	if c.Plan == "" && c.Document == "" {
		plans := state.Plans(a.clock.Now())
		return printResult(a, plans, func() { a.printPlans(plans) })
	}
	view, err := state.FindPlan(c.Plan, a.clock.Now())
	if err != nil {
		return err
	}
	plan, err := fleet.ReadPlan(ctx, a.openFleet.Log, view)
	if err != nil {
		return err
	}
	if c.Document == "" {
		return printResult(a, plan, func() {
			a.printPlan(plan, events.DocumentPRD, events.DocumentDesign, events.DocumentStories)
		})
	}
	text, err := documentOf(plan, c.Document)
	if err != nil {
		return err
	}
	return printResult(a, events.NewDraft(plan.ID, c.Document, text), func() { a.out.Linef("%s", strings.TrimSuffix(text, "\n")) })
}

func documentOf(plan explain.PlanDetail, document events.Document) (string, error) {
	if text := plan.Text(document); text != "" {
		return text, nil
	}
	return "", errors.WithHintf(errors.Newf("%s has no %s yet", plan.ID, projections.DocumentName(document)),
		"see its state with `landfall plan show %s`", plan.ID)
}

func (a *app) printPlans(plans []projections.PlanView) {
	if len(plans) == 0 {
		a.out.Linef("There are no plans. Start one with `landfall plan start \"objective\"`.")
	}
	var rows [][]term.Cell
	for _, plan := range plans {
		next := term.Cell{}
		if why := plan.Reason; why != nil && why.Command != "" {
			next = term.Cell{Text: "$ " + why.Command, Tone: term.Warn}
		} else if why != nil {
			next = term.Cell{Text: why.Message, Tone: term.Faint}
		}
		rows = append(rows, []term.Cell{
			{Text: string(plan.ID), Tone: term.Strong}, {Text: term.Clip(plan.Title, 48)}, {Text: string(plan.At)}, {Text: string(plan.Phase)}, next,
		})
	}
	a.out.Table(rows)
}

// printPlan prints the given documents of a plan, followed by what the plan is waiting for.
func (a *app) printPlan(plan explain.PlanDetail, documents ...events.Document) {
	a.out.Line(term.Strong, fmt.Sprintf("%s: %s", plan.ID, plan.Title))
	if len(documents) > 1 && len(plan.Exchanges) > 0 {
		a.out.Line(term.Strong, "\nAnswers")
		for _, x := range plan.Exchanges {
			a.out.Indented(2, term.Faint, x.Question)
			a.out.Indented(4, term.Normal, x.Answer)
		}
	}
	for _, document := range documents {
		if plan.Version(document).Digest != "" {
			a.printDocument(plan, document)
		}
	}
	a.printPlanWait(plan.PlanView)
}

func (a *app) printDocument(plan explain.PlanDetail, document events.Document) {
	v := plan.Version(document)
	heading := fmt.Sprintf("\nThe %s, %s", projections.DocumentName(document), v.Digest.Short())
	if v.Author != events.ActorLandfall {
		heading += ", edited by " + string(v.Author)
	}
	if v.ApprovedBy != "" {
		heading += ", approved by " + string(v.ApprovedBy)
	}
	a.out.Line(term.Strong, heading)
	if document == events.DocumentStories {
		for i, story := range plan.Planned {
			a.out.Indented(2, term.Normal, fmt.Sprintf("%d. %s", i+1, story.Title))
		}
		return
	}
	a.out.Indented(2, term.Normal, strings.TrimSpace(plan.Text(document)))
	if document != events.DocumentDesign {
		return
	}
	a.out.Line(term.Strong, "\nVotes")
	for i, b := range plan.Ballots {
		switch b.Vote {
		case events.InFavour:
			a.out.Indented(2, term.Good, fmt.Sprintf("voter %d (%s): for", i+1, b.Bridge))
		case events.Against:
			a.out.Indented(2, term.Warn, fmt.Sprintf("voter %d (%s): against: %s", i+1, b.Bridge, b.Objection))
		default:
			a.out.Indented(2, term.Faint, fmt.Sprintf("voter %d has not voted", i+1))
		}
	}
}

func (a *app) printPlanWait(plan projections.PlanView) {
	why := plan.Reason
	if why == nil {
		a.out.Line(term.Faint, fmt.Sprintf("\n%s is %s.", plan.ID, plan.Phase))
		return
	}
	a.out.Line(term.Warn, fmt.Sprintf("\n%s %s, for %s", plan.ID, why.Code, term.Age(a.clock.Since(why.Since))))
	if plan.Phase != projections.PlanAwaitingApproval {
		a.out.Indented(2, term.Normal, why.Message)
	} else if plan.At == events.DocumentStories {
		a.out.Indented(2, term.Normal, fmt.Sprintf("`landfall plan decompose %s` previews them; `plan reject --reason` sends them back", plan.ID))
	} else {
		a.out.Indented(2, term.Normal, "`plan edit` changes it, `plan reject --reason` sends it back, and this approves it:")
	}
	if why.Command != "" {
		a.out.Indented(2, term.Strong, "$ "+why.Command)
	}
}

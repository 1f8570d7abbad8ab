package main

import (
	"context"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

type planCmd struct {
	Start         planStartCmd         `cmd:"" help:"Have the planner read the repository, interview you and write a PRD."`
	Answer        planAnswerCmd        `cmd:"" help:"Answer the planner's questions, or a vote that found no consensus."`
	Show          planShowCmd          `cmd:"" default:"withargs" help:"List the plans, or show one with its documents and votes."`
	Approve       planApproveCmd       `cmd:"" help:"Approve the PRD. The design is written next, and voted on."`
	ApproveDesign planApproveDesignCmd `cmd:"" help:"Approve the design. Its stories are written next."`
	Reject        planRejectCmd        `cmd:"" help:"Send the PRD, the design or the stories back to the planner."`
	Edit          planEditCmd          `cmd:"" help:"Edit the PRD or the design yourself. Its approval and all later steps must be repeated."`
	Decompose     planDecomposeCmd     `cmd:"" help:"Preview a plan's stories or, with --create, write them as drafts."`
	Cancel        planCancelCmd        `cmd:"" help:"Cancel a plan."`
}

// A planDecision returns the event data of a person's decision about a plan.
type planDecision func(projections.PlanView) events.Data

// A waitFlag is the --wait flag of the plan commands. It says whether a command waits for the agent turns that its
// decision starts.
type waitFlag struct {
	Wait *bool `negatable:"" help:"Wait until the plan needs you again, running its agents if no daemon does. Default: wait on a terminal."`
}

// submitForPlan submits a decision about an existing plan, and then waits if the flag says so.
func (w waitFlag) submitForPlan(ctx context.Context, a *app, id events.PlanID, decision planDecision) error {
	return w.submit(ctx, a, &id, func(s *projections.State) (events.Event, error) {
		plan, err := s.FindPlan(id, a.clock.Now())
		if err != nil {
			return events.Event{}, err
		}
		id = plan.ID
		return events.New(decision(plan)), nil
	})
}

// submit submits a decision, and then waits for the plan *id if the flag says so. The decision sets *id.
func (w waitFlag) submit(ctx context.Context, a *app, id *events.PlanID, decision fleet.Decision) error {
	if w.Wait == nil && !a.interactive() || w.Wait != nil && !*w.Wait {
		return a.submitAndPrint(ctx, decision, nil)
	}
	if err := a.submitAndNote(ctx, decision); err != nil {
		return err
	}
	return a.interview(ctx, *id)
}

// planDetail returns a plan with its documents.
func (a *app) planDetail(ctx context.Context, id events.PlanID) (explain.PlanDetail, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return explain.PlanDetail{}, err
	}
	plan, err := ledger.Find(f.Ledger, func(s *projections.State) (projections.PlanView, error) { return s.FindPlan(id, a.clock.Now()) })
	if err != nil {
		return explain.PlanDetail{}, err
	}
	return fleet.ReadPlan(ctx, f.Log, plan)
}

type planStartCmd struct {
	Objective string   `arg:"" help:"What you want to achieve, in a sentence or at length."`
	Wait      waitFlag `embed:""`
}

func (c planStartCmd) Run(ctx context.Context, a *app) error {
	var id events.PlanID
	return c.Wait.submit(ctx, a, &id, func(s *projections.State) (events.Event, error) {
		id = s.Planning.NextID()
		return events.New(events.PlanStarted{Plan: id, Objective: c.Objective}), nil
	})
}

type planAnswerCmd struct {
	Plan    events.PlanID `arg:"" help:"The plan."`
	Answers []string      `arg:"" optional:"" name:"answer" sep:"none" help:"One for each question, or one for them all. With none, you are asked at the prompt."`
	Asked   events.Seq    `placeholder:"SEQ" help:"Refuse unless the open questions are those of this event, which status names."`
	Wait    waitFlag      `embed:""`
}

func (c planAnswerCmd) Run(ctx context.Context, a *app) error {
	if len(c.Answers) == 0 && a.interactive() {
		return a.interview(ctx, c.Plan)
	}
	return c.Wait.submitForPlan(ctx, a, c.Plan, func(plan projections.PlanView) events.Data {
		if c.Asked == 0 {
			c.Asked = plan.Asked
		}
		return events.PlanAnswered{Plan: plan.ID, Stop: c.Asked, Answers: c.Answers}
	})
}

// orPlanAnswer returns a decision that answers the plan with that id, if there is one and no story has the id.
// Otherwise it decides as otherwise does. This lets `landfall answer` take a plan's id.
func (a *app) orPlanAnswer(id events.StoryID, text string, otherwise fleet.Decision) fleet.Decision {
	return func(s *projections.State) (events.Event, error) {
		if plan, err := s.FindPlan(events.PlanID(id), a.clock.Now()); err == nil && id != "" && s.Story(id) == nil {
			return events.New(events.PlanAnswered{Plan: plan.ID, Stop: plan.Asked, Answers: []string{text}}), nil
		}
		return otherwise(s)
	}
}

// A planTarget is the arguments that select a plan's document: the plan and, optionally, the document's digest.
type planTarget struct {
	Plan   events.PlanID `arg:"" optional:"" help:"The plan. Default: the only open one."`
	Digest string        `help:"Refuse unless the waiting document has this digest."`
}

func (t planTarget) approval(document events.Document) planDecision {
	return func(plan projections.PlanView) events.Data {
		return events.Approval{Gate: document.Gate(), Subject: string(plan.ID), Target: projections.ExpandTarget(t.Digest, plan.Version(document).Digest)}
	}
}

type planApproveCmd struct {
	Target planTarget `embed:""`
	Wait   waitFlag   `embed:""`
}

func (c planApproveCmd) Run(ctx context.Context, a *app) error {
	return c.Wait.submitForPlan(ctx, a, c.Target.Plan, c.Target.approval(events.DocumentPRD))
}

type planApproveDesignCmd planApproveCmd

func (c planApproveDesignCmd) Run(ctx context.Context, a *app) error {
	return c.Wait.submitForPlan(ctx, a, c.Target.Plan, c.Target.approval(events.DocumentDesign))
}

type planRejectCmd struct {
	Target planTarget `embed:""`
	Reason string     `required:"" help:"What the planner must change."`
	Wait   waitFlag   `embed:""`
}

func (c planRejectCmd) Run(ctx context.Context, a *app) error {
	return c.Wait.submitForPlan(ctx, a, c.Target.Plan, func(plan projections.PlanView) events.Data {
		target := projections.ExpandTarget(c.Target.Digest, plan.Version(plan.At).Digest)
		return events.Rejection{Gate: plan.At.Gate(), Subject: string(plan.ID), Target: target, Reason: c.Reason}
	})
}

type planCancelCmd struct {
	Plan events.PlanID `arg:"" help:"The plan. Its turns are stopped. Its documents stay in the log, and any drafts on the board."`
}

func (c planCancelCmd) Run(ctx context.Context, a *app) error {
	return waitFlag{Wait: new(false)}.submitForPlan(ctx, a, c.Plan, func(plan projections.PlanView) events.Data {
		return events.PlanCancelled{Plan: plan.ID}
	})
}

package main

import (
	"context"

	"landfall/internal/term"
	"landfall/lanes/check"
	"landfall/lanes/commits"
	"landfall/projections/evidence"
)

type checkCmd struct {
	Base    string   `placeholder:"REV" help:"The commit that the work starts from. Default: where HEAD left the base branch."`
	Label   []string `placeholder:"LABEL" help:"A label of the story that the work is for, such as refactor."`
	Message string   `short:"m" placeholder:"TEXT" help:"A commit message for the work, to put to the commit-msg hook."`
}

func (c checkCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	result, err := check.Run(ctx, repo, a.clock, check.Options{Base: c.Base, Labels: c.Label, Message: c.Message, Progress: a.announceSlowStep})
	if err != nil {
		return err
	}
	err = printResult(a, result, func() {
		if !result.Accepted {
			a.out.Line(term.Bad, "The host would refuse this work on "+result.Base.Short()+":")
			for _, defect := range result.Defects {
				a.out.Indented(2, term.Normal, defect)
			}
			return
		}
		a.out.Line(term.Good, "The host would accept this work on "+result.Base.Short()+" as "+string(result.Handoff.Ground)+".")
		a.printEvidence(result.Handoff.Runs, evidence.Points(*result.Handoff))
		if result.Approval != "" {
			a.out.Line(term.Warn, "It would wait for a person, because "+result.Approval)
		}
	})
	if err == nil && !result.Accepted {
		return errReported
	}
	return err
}

// hookRunner returns how a command that commits runs the commit-msg hook. The fleet must be open.
func (a *app) hookRunner() commits.HookRunner {
	return check.HookRunner(a.openFleet, a.announceSlowStep)
}

package main

import (
	"context"

	"landfall/internal/term"
	"landfall/lanes/check"
	"landfall/projections/evidence"
)

type checkCmd struct {
	Base  string   `placeholder:"REV" help:"The commit that the work starts from. Default: where HEAD left the base branch."`
	Label []string `placeholder:"LABEL" help:"A label of the story that the work is for, such as refactor."`
}

func (c checkCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	result, err := check.Run(ctx, repo, a.clock, check.Options{Base: c.Base, Labels: c.Label, Progress: a.announceSlowStep})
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

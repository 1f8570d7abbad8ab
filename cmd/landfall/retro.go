package main

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/lanes"
	"landfall/lanes/authoring"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

type retroCmd struct {
	Start  retroStartCmd  `cmd:"" default:"withargs" help:"Have an agent study repeated failures, and propose new agent profiles."`
	Cancel retroCancelCmd `cmd:"" help:"Cancel the retro that is under way, and stop its agent."`
}

type retroStartCmd struct {
	Wait bool `negatable:"" default:"true" help:"Wait for the proposals, running the agent if no daemon does. Default: wait."`
}

func (c retroStartCmd) Run(ctx context.Context, a *app) error {
	f, err := a.refreshedFleet(ctx)
	if err != nil {
		return err
	}
	progress := func(s *projections.State) *projections.Wait { return s.RetroProgress(a.clock.Now()) }
	evidence, begun := ledger.Read(f.Ledger, func(s *projections.State) []events.Seq { return s.Retro.RepeatedTroubles() }), f.Ledger.Head().Seq
	request := func(*projections.State) (events.Event, error) {
		return events.New(events.RetroRequested{Evidence: evidence}), nil
	}
	switch {
	case len(evidence) == 0:
		return printResult(a, []authoring.RoleProfile{}, func() { a.out.Linef("Nothing has gone wrong more than once, so there is nothing to propose.") })
	case !c.Wait:
		return a.submitAndPrint(ctx, request, nil)
	case ledger.Read(f.Ledger, progress) == nil:
		err = a.submitAndNote(ctx, request)
	}
	if err == nil {
		err = a.awaitJobs(ctx, lanes.AwaitOptions{
			Owns: func(job projections.Job) bool { return job.Kind == events.JobRetro }, Progress: (*projections.State).RetroProgress,
		})
	}
	if err != nil {
		return err
	}
	if held := ledger.Read(f.Ledger, progress); held != nil {
		return errors.WithHint(errors.Newf("the retro cannot proceed: %s", held.Message),
			"`landfall status` says what it is waiting for, and `landfall retro cancel` cancels it")
	}
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Retro.Cancelled > begun }) {
		return errors.WithHint(errors.New("the retro was cancelled"), "ask for another with `landfall retro`")
	}
	entries, err := a.roleProfiles(ctx, projections.ImprovableRoles()...)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry authoring.RoleProfile) bool { return entry.Proposal == nil || entry.Proposal.Event <= begun })
	return printResult(a, entries, func() {
		if len(entries) == 0 {
			a.out.Linef("The retro read %s, and proposes no change.", wording.Count(len(evidence), "event"))
		}
		for _, entry := range entries {
			a.printProposal(ctx, entry)
		}
	})
}

type retroCancelCmd struct{}

func (retroCancelCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, func(*projections.State) (events.Event, error) { return events.New(events.RetroCancelled{}), nil }, nil)
}

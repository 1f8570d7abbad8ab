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
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

type agentCmd struct {
	List    agentListCmd    `cmd:"" default:"1" help:"List each role's profile, and the proposals that wait."`
	Show    agentShowCmd    `cmd:"" help:"Print a role's profile, and the proposal that waits for it."`
	Publish agentPublishCmd `cmd:"" help:"Commit a proposed profile to the base branch. Later turns use it."`
	Reject  agentRejectCmd  `cmd:"" help:"Reject a proposed profile."`
}

// roleProfiles returns each role's profile as it is on the base, with the proposal that is waiting for it, if any.
func (a *app) roleProfiles(ctx context.Context, roles ...events.Role) (entries []authoring.RoleProfile, err error) {
	state, err := a.preview(ctx)
	if err != nil {
		return nil, err
	}
	for _, role := range roles {
		waiting, _ := state.Retro.OpenProposal(role)
		entry, err := authoring.ReadRoleProfile(ctx, a.openFleet, state.Base.Commit, role, waiting)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

type agentListCmd struct{}

func (agentListCmd) Run(ctx context.Context, a *app) error {
	entries, err := a.roleProfiles(ctx, events.RoleWorker, events.RoleJudge, events.RolePlanner, events.RoleVoter, events.RoleRetro)
	if err != nil {
		return err
	}
	return printResult(a, entries, func() {
		var rows [][]term.Cell
		for _, entry := range entries {
			row := []term.Cell{{Text: string(entry.Role), Tone: term.Strong}, {Text: entry.Version}, {Text: entry.Path, Tone: term.Faint}, {Tone: term.Warn}}
			if entry.Proposal != nil {
				row[3].Text = "proposal " + entry.Proposal.Digest.Short() + " is waiting"
			}
			rows = append(rows, row)
		}
		a.out.Table(rows)
	})
}

type agentShowCmd struct {
	Name events.Role `arg:"" enum:"worker,judge,planner,voter,retro" help:"The role: ${enum}."`
}

func (c agentShowCmd) Run(ctx context.Context, a *app) error {
	entries, err := a.roleProfiles(ctx, c.Name)
	if err != nil {
		return err
	}
	entry := entries[0]
	return printResult(a, entry, func() {
		a.out.Line(term.Strong, fmt.Sprintf("The %s, version %s", entry.Role, entry.Version))
		if entry.Profile == "" {
			a.out.Indented(2, term.Faint, "Nothing is published in "+entry.Path+".")
		} else {
			a.out.Indented(2, term.Normal, strings.TrimSpace(entry.Profile))
		}
		if entry.Proposal != nil {
			a.printProposal(ctx, entry)
		}
	})
}

// printProposal prints the events that a proposal cites and its full text, with added and removed lines marked.
func (a *app) printProposal(ctx context.Context, entry authoring.RoleProfile) {
	p := entry.Proposal
	a.out.Line(term.Strong, fmt.Sprintf("\nProposal %s for the %s, in place of %s", p.Digest.Short(), p.Role, p.Replaces))
	a.out.Indented(2, term.Normal, p.Reason)
	for _, seq := range p.Cites {
		line := fmt.Sprint("event ", seq)
		if e, err := a.openFleet.Log.Get(ctx, seq); err == nil {
			line += ", " + explain.Headline(e)
		}
		a.out.Indented(2, term.Faint, line)
	}
	a.out.Linef("")
	old, proposed := strings.Split(strings.TrimSpace(entry.Profile), "\n"), strings.Split(strings.TrimSpace(p.Profile), "\n")
	for _, line := range old {
		if line != "" && !slices.Contains(proposed, line) {
			a.out.Line(term.Bad, "- "+line)
		}
	}
	for _, line := range proposed {
		if slices.Contains(old, line) {
			a.out.Line(term.Normal, "  "+line)
		} else {
			a.out.Line(term.Good, "+ "+line)
		}
	}
	a.out.Linef("\nIt has no effect until it is published:")
	a.out.Indented(2, term.Strong, "$ "+p.Command())
}

// A proposalTarget is the arguments that select a proposal: its role and, optionally, its digest.
type proposalTarget struct {
	Name   events.Role `arg:"" enum:"worker,judge" help:"The role: ${enum}."`
	Digest string      `help:"Refuse unless the waiting proposal has this digest."`
}

func (t proposalTarget) resolve(s *projections.State) (events.Target, error) {
	waiting, err := s.Retro.OpenProposal(t.Name)
	return projections.ExpandTarget(t.Digest, waiting.Digest), err
}

type agentPublishCmd struct {
	Target proposalTarget `embed:""`
}

func (c agentPublishCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	target, err := ledger.Find(f.Ledger, c.Target.resolve)
	if err != nil {
		return err
	}
	done, err := authoring.Publish(ctx, f, a.hookRunner(), c.Target.Name, target)
	if err != nil {
		return errors.Wrap(err, "publish")
	}
	return printResult(a, done, func() {
		a.out.Line(term.Good, explain.Headline(events.New(done))+", from proposal "+done.Proposal.Short())
	})
}

type agentRejectCmd struct {
	Target proposalTarget `embed:""`
	Reason string         `required:"" help:"The reason, which is recorded in the log."`
}

func (c agentRejectCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, func(s *projections.State) (events.Event, error) {
		target, err := c.Target.resolve(s)
		return events.New(events.Rejection{Gate: events.PublishApproval, Subject: string(c.Target.Name), Target: target, Reason: c.Reason}), err
	}, nil)
}

package lanes

import (
	"context"
	"slices"
	"strings"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/evidence"
)

// A subject is a tree under question, with the answers that it has given.
type subject struct {
	trial
	evidence.Tally
	runs []events.CommandRun
}

// subject returns a tree that is to be gated, with what the log knows of it.
func (j *job) subject(purpose events.Purpose, tip events.Tip) *subject {
	return &subject{
		trial: trial{purpose: purpose, commit: tip.Commit},
		Tally: ledger.Read(j.Ledger, func(s *projections.State) evidence.Tally { return s.Tally(tip.Tree) }),
	}
}

// on has the base branch name a commit in the subject's runs.
func (s *subject) on(base events.SHA) *subject {
	s.base = base
	return s
}

// anew makes the subject really run, whatever it said before.
func (s *subject) anew() *subject {
	s.Tally = s.Fresh()
	return s
}

// lastFailure returns the last run that was not green.
func (s *subject) lastFailure() events.CommandRun {
	for _, run := range slices.Backward(s.runs) {
		if run.Result != events.Green {
			return run
		}
	}
	return events.CommandRun{}
}

// ask runs one round: each of the subjects, side by side. A tree that gives both answers is reported once.
func (j *job) ask(ctx context.Context, round int, subjects ...*subject) error {
	trials := make([]trial, len(subjects))
	for i, s := range subjects {
		trials[i] = s.trial
	}
	runs, err := j.tryAll(ctx, trials)
	if err != nil {
		return err
	}
	for i, s := range subjects {
		run := runs[i]
		agrees := func(earlier events.CommandRun) bool {
			return (earlier.Result == events.Green) == (run.Result == events.Green)
		}
		firstDissent := len(s.runs) > 0 && !slices.ContainsFunc(s.runs, agrees)
		s.Tally, s.runs = s.With(run, round), append(s.runs, run)
		if firstDissent {
			if err := j.record(ctx, events.New(events.Flake{Commit: run.Commit, Tree: run.Tree})); err != nil {
				return err
			}
		}
	}
	return nil
}

// prove runs a tree until its answer is settled.
func (j *job) prove(ctx context.Context, s *subject) error {
	for !s.Settled() {
		if err := j.ask(ctx, 0, s); err != nil {
			return err
		}
	}
	return nil
}

// attribute runs prefixes, of which the first is the base, until it is known how many may land and who is at fault.
func (j *job) attribute(ctx context.Context, prefixes []*subject, baseRed bool) (evidence.Attribution, error) {
	tallies := make([]evidence.Tally, len(prefixes))
	for round := 1; ; round++ {
		for i, prefix := range prefixes {
			tallies[i] = prefix.Tally
		}
		step := evidence.Attribute(tallies, j.parallel, baseRed)
		if len(step.Probe) == 0 {
			return step, nil
		}
		probes := make([]*subject, len(step.Probe))
		for i, length := range step.Probe {
			probes[i] = prefixes[length]
		}
		if err := j.ask(ctx, round, probes...); err != nil {
			return step, err
		}
	}
}

// reuse records that a known green stands for a tree, and reports whether one does.
func (j *job) reuse(ctx context.Context, s *subject, tree events.SHA) (bool, error) {
	if j.policy.Gate.AlwaysRerun || !s.Green() {
		return false, nil
	}
	return true, j.record(ctx, events.New(events.GateResult{
		CommandRun: events.CommandRun{
			Purpose: s.purpose, Command: j.policy.Gate.Command, Commit: s.commit, Tree: tree,
			Key: j.policy.GateKey(tree), Result: events.Green,
		},
		Train: j.train, Reused: true, From: s.LastGreen,
	}))
}

func flakeFault(s *subject) error {
	return &events.Fault{Kind: events.FaultFlake, Message: strings.TrimSpace(
		s.commit.Short() + " is green on some runs and not on others\n" + s.lastFailure().Excerpt)}
}

// Package proof gathers the evidence for one candidate. It makes the runs that the rules in projections/evidence ask
// for, and writes the handoff. The verify job and `landfall check` both use it, so they cannot disagree.
package proof

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/runner"
	"landfall/lanes/candidate"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
)

// Trials runs the project's commands. It is a *machine.Machine, or a job that also records what that does.
type Trials interface {
	RunTrial(ctx context.Context, t machine.Trial) (machine.TrialResult, error)
	RunMutants(ctx context.Context, t machine.Trial, plan events.Mutation) ([]events.Mutant, error)
}

// Options say what a candidate is held to.
type Options struct {
	Policy *events.Policy
	// Tip is the base branch as it is now, which decides what is protected.
	Tip events.SHA
	// Exempt is set if the story needs no test, whatever it changes.
	Exempt bool
	// RedsNeeded is how often a red must repeat when only its exit code is known.
	RedsNeeded int
}

// A Proof is the evidence for one candidate so far.
type Proof struct {
	// Runs are the runs that it has made, in order.
	Runs []events.CommandRun

	candidate *candidate.Candidate
	trials    Trials
	findings  evidence.Findings
	protected []string
	// starts are how the candidate's own run started the test runners.
	starts []runner.Start
}

// Begin starts the proof of a candidate. It runs nothing.
func Begin(ctx context.Context, c *candidate.Candidate, trials Trials, o Options) (*Proof, error) {
	protected, err := c.Protected(ctx, o.Tip)
	code := c.Code(protected)
	return &Proof{candidate: c, trials: trials, protected: protected, findings: evidence.Findings{
		Gate: o.Policy.Gate, Exempt: o.Exempt || len(code) == 0, Code: code, Files: c.TestFiles(), RedsNeeded: o.RedsNeeded,
		Runs: map[events.Purpose][]evidence.Run{},
	}}, err
}

// Defect returns why the candidate is refused, if that is known without running anything.
func (p *Proof) Defect() string { return evidence.RuleOnHandoff(p.findings).Defect }

// RunAhead makes the runs that are sure to be needed where no runner reports, so that they need not wait for the candidate's
// own. It runs the candidate's tests on the base that many times.
func (p *Proof) RunAhead(ctx context.Context, onBase int) error {
	var requests []evidence.Request
	f := p.findings
	if !f.Exempt {
		requests = slices.Repeat([]evidence.Request{{Purpose: events.ForTestsOnBase, Select: f.ExitCodeSelection(f.Tests())}}, onBase)
	}
	if old := f.OldTests(); len(old) > 0 {
		requests = append(requests, evidence.Request{Purpose: events.ForOldTests, Select: f.ExitCodeSelection(old)})
	}
	return p.run(ctx, requests...)
}

// Conclude makes the remaining runs, given the tests that ran on the base and the green run of the candidate. It returns
// either the handoff, without its runs, or the defect for which the candidate is refused.
func (p *Proof) Conclude(ctx context.Context, base events.TestReport, green machine.TrialResult) (_ events.Handoff, defect string, _ error) {
	if green.NoHooks {
		base = events.TestReport{} // It is from before the hooks were given up, and no run can match it now.
	}
	p.findings.Base, p.findings.Runs[events.ForCandidate], p.starts = base, []evidence.Run{green.Run}, green.Starts
	ruling := evidence.RuleOnHandoff(p.findings)
	for ; ruling.Need != nil; ruling = evidence.RuleOnHandoff(p.findings) {
		if err := p.run(ctx, *ruling.Need); err != nil {
			return events.Handoff{}, "", err
		}
	}
	if ruling.Defect != "" {
		return events.Handoff{}, ruling.Defect, nil
	}
	old := evidence.RuleOnOldTests(p.findings)
	for ; old.Need != nil; old = evidence.RuleOnOldTests(p.findings) {
		if err := p.run(ctx, *old.Need); err != nil {
			return events.Handoff{}, "", err
		}
	}
	h, err := p.handoff(ctx, ruling, old)
	return h, "", err
}

func (p *Proof) handoff(ctx context.Context, ruling evidence.Ruling, old evidence.OldTestsRuling) (h events.Handoff, err error) {
	c := p.candidate
	h = evidence.HandoffOf(ruling, old)
	h.Commit, h.Base, h.Writes, h.Tests, h.Protected = c.Commit, c.Base, gitexec.Paths(c.Changes), p.findings.Tests(), p.protected
	if h.Lines, err = c.Lines(ctx); err != nil {
		return h, err
	}
	if h.ChangedTests, err = c.ChangedTests(ctx); err != nil {
		return h, err
	}
	if h.Ground != events.GateOnly && p.findings.Gate.Mutants > 0 {
		h.Mutation, err = p.mutate(ctx, ruling.Own)
	}
	return h, err
}

// mutate runs the candidate's own tests, which are in these files, on its mutants.
func (p *Proof) mutate(ctx context.Context, own []string) (*events.Mutation, error) {
	mutants, err := p.candidate.Mutants(ctx, p.protected)
	if err != nil || len(mutants) == 0 {
		return &events.Mutation{NotTried: "the added lines have nothing to mutate"}, err
	}
	if why := p.findings.WhyNoMutants(own); why != "" {
		return &events.Mutation{NotTried: why}, nil
	}
	t, err := p.trial(ctx, evidence.Request{Purpose: events.ForMutant, Select: own})
	if err != nil {
		return nil, err
	}
	m := events.Mutation{Mutants: mutants, Selection: own}
	m.Mutants, err = p.trials.RunMutants(ctx, t, m)
	// If gate.setup builds or installs the code, the tests have not seen the mutants yet.
	if err == nil && p.findings.Gate.Setup != "" && len(m.With(events.MutantSurvived)) > 0 && len(m.With(events.MutantKilled)) == 0 {
		m.SetUpEach = true
		m.Mutants, err = p.trials.RunMutants(ctx, t, m)
	}
	if len(m.Mutants) == 0 {
		m.NotTried = "the tests do not pass when they are run alone"
	}
	return &m, err
}

func (p *Proof) trial(ctx context.Context, r evidence.Request) (machine.Trial, error) {
	t, err := p.candidate.Trial(ctx, r)
	t.Starts = p.starts
	return t, err
}

// run makes runs in parallel, and adds them to the findings.
func (p *Proof) run(ctx context.Context, requests ...evidence.Request) error {
	results := make([]machine.TrialResult, len(requests))
	group, ctx := errgroup.WithContext(ctx)
	for i, request := range requests {
		group.Go(func() error {
			t, err := p.trial(ctx, request)
			if err == nil {
				results[i], err = p.trials.RunTrial(ctx, t)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, result := range results {
		p.Runs = append(p.Runs, result.CommandRun)
		p.findings.Runs[result.Purpose] = append(p.findings.Runs[result.Purpose], result.Run)
	}
	return nil
}

// CheckDefect returns what the worker is told about a command that fails at the candidate.
func CheckDefect(run events.CommandRun) string {
	what := "`" + run.Command + "` fails with your change"
	switch {
	case run.Cause == events.CauseSetup:
		what = "the project's set-up fails with your change"
	case run.Cause != "":
		what = "`" + run.Command + "` ends in a " + string(run.Cause) + " with your change"
	case run.Purpose == events.ForDone:
		what = "the definition of done is not met: " + what
	}
	return strings.TrimSpace(what + "\n" + run.Excerpt)
}

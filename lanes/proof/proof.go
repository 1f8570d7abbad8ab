// Package proof gathers the evidence for one candidate. It makes the runs that the rules in projections/evidence ask
// for, and writes the handoff. The verify job and `landfall check` both use it, so they cannot disagree.
package proof

import (
	"context"
	"slices"
	"time"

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
	RunMutants(ctx context.Context, t machine.Trial, plan events.Mutation) (events.Mutation, error)
}

// Options say what a candidate is held to.
type Options struct {
	Policy *events.Policy
	// Tip is the base branch as it is now, which decides what is protected.
	Tip events.SHA
	// Exempt is set if the story needs no test, whatever it changes.
	Exempt bool
	// FixesBase is set if it is meant to fix a red base, which only the whole gate can show.
	FixesBase bool
	Flakes    evidence.Flakes
}

// A Proof is the evidence for one candidate so far.
type Proof struct {
	// Runs are the runs that it has made, in order.
	Runs []events.CommandRun

	candidate *candidate.Candidate
	trials    Trials
	findings  evidence.Findings
	protected []string
	fixesBase bool
	// begun is set once the first checks have been asked for.
	begun bool
	// starts are how the candidate's own run started the test runners.
	starts []runner.Start
	// setupMayBuild is set once the tests have passed on the base with the candidate's set-up, which may have built its code.
	setupMayBuild bool
}

// A Step is one of three things: commands that the caller has to see pass at the candidate, the defect for which that is
// refused, or its handoff, without the runs.
type Step struct {
	Checks  []machine.Trial
	Defect  string
	Handoff events.Handoff
}

// Begin starts the proof of a candidate. It runs nothing.
func Begin(ctx context.Context, c *candidate.Candidate, trials Trials, o Options) (*Proof, error) {
	protected, err := c.Protected(ctx, o.Tip)
	code := c.Code(protected)
	return &Proof{candidate: c, trials: trials, protected: protected, fixesBase: o.FixesBase, findings: evidence.Findings{
		Gate: o.Policy.Gate, Exempt: o.Exempt || len(code) == 0, Code: code, Files: c.TestFiles(), Flakes: o.Flakes,
		Writes: gitexec.Paths(c.Changes), Runs: map[events.Purpose][]evidence.Run{},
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

// UseBase gives the proof the tests of the base's last whole run, and how long the gate takes.
func (p *Proof) UseBase(base events.TestReport, gateTime time.Duration) {
	f := &p.findings
	f.Base = base
	// A person who has to approve a change to how tests are run should see what it does to all of them.
	f.OwnTestsFirst = !p.fixesBase && len(p.protected) == 0 && f.Gate.IsSlow(gateTime) && evidence.SelectsByHooks(base) && p.candidate.Validation().IsGate()
}

// Passed gives the proof the green run of one of a step's checks.
func (p *Proof) Passed(green machine.TrialResult) {
	if green.Purpose == events.ForCandidate {
		p.findings.Runs[events.ForCandidate], p.starts = []evidence.Run{green.Run}, green.Starts
	}
}

// OwnRuns returns the runs of the candidate's own tests.
func (p *Proof) OwnRuns() []evidence.Run { return p.findings.Runs[events.ForOwnTests] }

// Next makes runs until it has a result, or a check has to pass. Call it again after that.
func (p *Proof) Next(ctx context.Context) (c Step, err error) {
	if !p.begun {
		p.begun = true
		if !p.findings.OwnTestsFirst {
			c.Checks = []machine.Trial{p.candidate.Validation()}
		}
		if c.Checks = append(c.Checks, p.candidate.DoneChecks()...); len(c.Checks) > 0 {
			return c, nil
		}
	}
	ruling := evidence.RuleOnHandoff(p.findings)
	for ; ruling.Need != nil; ruling = evidence.RuleOnHandoff(p.findings) {
		if ruling.Need.Purpose == events.ForCandidate {
			return Step{Checks: []machine.Trial{p.candidate.Validation()}}, nil
		}
		if err := p.run(ctx, *ruling.Need); err != nil {
			return c, err
		}
	}
	if ruling.Defect != "" {
		return Step{Defect: ruling.Defect}, nil
	}
	old := evidence.RuleOnOldTests(p.findings)
	for ; old.Need != nil; old = evidence.RuleOnOldTests(p.findings) {
		if err := p.run(ctx, *old.Need); err != nil {
			return c, err
		}
	}
	c.Handoff, err = p.handoff(ctx, ruling, old)
	return c, err
}

func (p *Proof) handoff(ctx context.Context, ruling evidence.Ruling, old evidence.OldTestsRuling) (h events.Handoff, err error) {
	c := p.candidate
	h = evidence.HandoffOf(ruling, old)
	h.Commit, h.Base, h.Writes, h.Tests, h.Protected = c.Commit, c.Base, p.findings.Writes, p.findings.Tests(), p.protected
	if h.Lines, err = c.Lines(ctx); err != nil {
		return h, err
	}
	if h.ChangedTests, err = c.ChangedTests(ctx); err != nil {
		return h, err
	}
	if h.Ground != events.GateOnly && p.findings.Gate.Mutants > 0 {
		h.Mutation, err = p.mutate(ctx, p.findings.MutantRequest(ruling))
	}
	return h, err
}

// mutate runs the candidate's own tests on its mutants.
func (p *Proof) mutate(ctx context.Context, own evidence.Request) (*events.Mutation, error) {
	mutants, err := p.candidate.Mutants(ctx, p.protected)
	if err != nil || len(mutants) == 0 {
		return &events.Mutation{NotTried: "the added lines have nothing to mutate"}, err
	}
	if why := p.findings.WhyNoMutants(own.Select); why != "" {
		return &events.Mutation{NotTried: why}, nil
	}
	t, err := p.trial(ctx, own)
	if err != nil {
		return nil, err
	}
	m, err := p.trials.RunMutants(ctx, t, events.Mutation{Mutants: mutants, Selection: own.Select, Only: own.Only})
	// If gate.setup builds or installs the code, the tests have not seen the mutants yet. They do see the files if they have
	// failed on the base with the candidate's set-up.
	onBase := p.findings.Runs[events.ForTestsOnBase]
	seeFiles := len(onBase) > 0 && onBase[0].SharedSetup
	if err == nil && p.findings.Gate.Setup != "" && !seeFiles && len(m.With(events.MutantSurvived)) > 0 && len(m.With(events.MutantKilled)) == 0 {
		m.SetUpEach = true
		m, err = p.trials.RunMutants(ctx, t, m)
	}
	if len(m.Mutants) == 0 {
		m.NotTried = "the tests do not pass when they are run alone"
	}
	return &m, err
}

func (p *Proof) trial(ctx context.Context, r evidence.Request) (machine.Trial, error) {
	t, err := p.candidate.Trial(ctx, r)
	if r.Purpose != events.ForOwnTests {
		t.Starts = p.starts
	}
	t.Repeat = len(p.findings.Runs[r.Purpose]) > 0
	// A set-up may compile the tests. The old ones are known to be run from their source only if a runner can select them.
	t.ShareSetup = !p.setupMayBuild && (r.Purpose == events.ForTestsOnBase || r.Purpose == events.ForOldTests && len(r.Select) > 0 && p.findings.Base.Reported())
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
		if result.Purpose == events.ForOwnTests && len(p.starts) == 0 {
			p.starts = result.Starts
		}
		if p.passesWithCandidatesSetup(result) {
			// It does not count, so the rules ask for it again, and it then gets a set-up of its own.
			p.setupMayBuild = true
			continue
		}
		p.findings.Runs[result.Purpose] = append(p.findings.Runs[result.Purpose], result.Run)
	}
	return nil
}

// passesWithCandidatesSetup reports whether the first run on the base has used the candidate's set-up, and no test failed.
func (p *Proof) passesWithCandidatesSetup(run machine.TrialResult) bool {
	first := run.Purpose == events.ForTestsOnBase && len(p.findings.Runs[run.Purpose]) == 0 && !p.setupMayBuild
	return first && run.SharedSetup && !run.ProvesFailure() && run.Report.Counts().NotLoaded == 0
}

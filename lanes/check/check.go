// Package check tells a worker or a person what the host would say of the work in their checkout. It applies the rules
// of the handoff in copies of its own, and appends no event: its answer is advice, and never evidence.
package check

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/boards"
	"landfall/lanes/candidate"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
	"landfall/lanes/proof"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/wording"
)

// workspace keeps the working copies of a person's checks apart from the daemon's.
const workspace = "check"

// Options say what a person's work is checked against. In a worker's copy the host has settled that.
type Options struct {
	// Base is the revision that the work starts from. By default it is where HEAD left the base branch.
	Base string
	// Labels are those of the story that the work is for.
	Labels []string
	// Message, if set, is a commit message to check too.
	Message string
	// Progress is called before each run, and what it returns after it.
	Progress func(doing string) (end func())
}

// A Result is what the host would say.
type Result struct {
	Accepted bool       `json:"accepted"`
	Base     events.SHA `json:"base"`
	// Defects are why it would be refused.
	Defects []string `json:"defects,omitempty"`
	// Handoff is set if it would be accepted, and Approval says why it would then wait for a person.
	Handoff  *events.Handoff `json:"handoff,omitempty"`
	Approval string          `json:"approval,omitempty"`
}

// A checker holds one check's machine, and runs its trials.
type checker struct {
	Task
	repo     *gitexec.Repo
	machine  *machine.Machine
	progress func(string) func()
	// baseKnown is set if the task has the base's tests, so that the base need not be run.
	baseKnown bool
	session   machine.Session
}

// Run checks the files of a checkout, committed or not.
func Run(ctx context.Context, repo *gitexec.Repo, clk clock.Clock, o Options) (Result, error) {
	task, err := readTask(repo)
	if err != nil {
		return Result{}, err
	}
	c := &checker{repo: repo, progress: o.Progress, baseKnown: task != nil}
	if task != nil {
		err = c.prepareForWorker(ctx, clk, *task)
	} else {
		err = c.prepareForPerson(ctx, clk, o)
	}
	if err != nil {
		return Result{}, err
	}
	defer c.machine.Close()
	defer c.session.Close()
	work, err := c.readWork(ctx)
	if err != nil {
		return Result{}, err
	}
	text, result, err := c.checkMessage(ctx, work, o.Message)
	if err == nil && len(result.Defects) == 0 {
		result, err = c.check(ctx, work)
	}
	if result.Handoff != nil {
		result.Handoff.Message = text
	}
	result.Base, result.Accepted = c.Base, result.Handoff != nil
	return result, err
}

// prepareForWorker takes the task that the host has left.
func (c *checker) prepareForWorker(ctx context.Context, clk clock.Clock, task Task) error {
	c.Task = task
	// A submodule is a plain folder in a worker's copy, so its files are copied from there.
	files, err := c.repo.Changes(ctx, "", c.Base)
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.New.Mode == gitexec.ModeSubmodule {
			c.Policy.Gate.Copy = append(c.Policy.Gate.Copy, file.Path)
		}
	}
	c.machine, err = machine.NewNested(fleet.WithoutLog(c.repo, &config.File{Policy: c.Policy}, clk), c.Policy)
	return err
}

// prepareForPerson takes the task from the checkout's landfall.toml and the options.
func (c *checker) prepareForPerson(ctx context.Context, clk clock.Clock, o Options) error {
	file, err := config.Load(c.repo.Root)
	if err != nil {
		return err
	}
	c.Policy, c.FixesBase = file.Policy, slices.Contains(o.Labels, projections.LabelFixesBase)
	c.Exempt = events.Contract{Labels: o.Labels}.HasLabel(append([]string{projections.LabelFixesBase}, c.Policy.Gate.OnlyLabels...)...)
	branch := gitexec.Branch(c.Policy.Base)
	if c.Policy.Remote != "" {
		branch = gitexec.RemoteBranch(c.Policy.Remote, c.Policy.Base)
	}
	tip, err := c.repo.Resolve(ctx, cmp.Or(o.Base, string(branch)))
	if err != nil {
		return errors.WithHint(err, "name the commit that the work starts from with --base")
	}
	head, err := c.repo.Resolve(ctx, "HEAD")
	if err != nil {
		return err
	}
	if c.Base, err = c.repo.MergeBase(ctx, tip, head); err != nil {
		return err
	}
	if err := os.MkdirAll(fleet.Dir(c.repo), 0o700); err != nil {
		return errors.WithStack(err)
	}
	f := fleet.WithoutLog(c.repo, file, clk)
	if c.Message, err = f.Commits(&c.Policy, nil).Check(ctx, tip); err != nil {
		return err
	}
	c.machine, err = machine.New(ctx, f, c.Policy, workspace)
	return err
}

// readWork returns the checkout as the host would commit it: with what is uncommitted, and without edits to the board.
func (c *checker) readWork(ctx context.Context) (*candidate.Candidate, error) {
	commit, err := c.repo.Resolve(ctx, "HEAD")
	if err != nil {
		return nil, err
	}
	head, err := c.repo.Commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	tree, err := c.repo.Snapshot(ctx)
	if err == nil {
		tree, err = c.repo.RestoreScope(ctx, tree, c.Base, boards.Scope(&c.Policy))
	}
	if err == nil && tree != head.Tree {
		commit, err = c.repo.CommitTree(ctx, tree, gitexec.ScratchMessage, commit)
	}
	if err != nil {
		return nil, err
	}
	return candidate.Read(ctx, c.repo, &c.Policy, c.Base, commit)
}

func (c *checker) check(ctx context.Context, work *candidate.Candidate) (Result, error) {
	if defects, err := work.StaticDefects(ctx, c.Conflicts, c.machine.Masker); err != nil || len(defects) > 0 {
		return Result{Defects: defects}, err
	}
	p, err := proof.Begin(ctx, work, c, proof.Options{Policy: &c.Policy, Tip: c.Base, Exempt: c.Exempt, FixesBase: c.FixesBase})
	if err != nil {
		return Result{}, err
	}
	if defect := p.Defect(); defect != "" {
		return Result{Defects: []string{defect}}, nil
	}
	onBase, err := c.testsOnBase(ctx)
	if err != nil {
		return Result{}, err
	}
	if !c.NoHooks {
		p.UseBase(onBase, c.GateTime)
	}
	return c.prove(ctx, p)
}

// prove takes a proof to its end.
func (c *checker) prove(ctx context.Context, p *proof.Proof) (Result, error) {
	var passed []events.CommandRun
	for {
		step, err := p.Next(ctx)
		if err != nil || step.Defect != "" {
			return Result{Defects: []string{step.Defect}}, err
		}
		if h := step.Handoff; len(step.Checks) == 0 {
			h.Runs = slices.Concat(passed, p.Runs)
			return Result{Handoff: &h, Approval: evidence.WhyApproval(evidence.DescribeLost(h.Lost), h.Protected)}, nil
		}
		for _, t := range step.Checks {
			run, err := c.runUntilSettled(ctx, t)
			if err != nil || run.Result != events.Green {
				return Result{Defects: []string{evidence.CheckDefect(run.CommandRun)}}, err
			}
			passed = append(passed, run.CommandRun)
			p.Passed(run)
		}
	}
}

// testsOnBase returns the tests that run on the base, and finds out whether the runners' hooks can be used.
func (c *checker) testsOnBase(ctx context.Context) (events.TestReport, error) {
	if c.baseKnown {
		return machine.DecodeNames(c.Names)
	}
	t := machine.Trial{Purpose: events.ForBase, Commit: c.Base}
	run, err := c.runUntilSettled(ctx, t)
	if c.GateTime = time.Duration(run.WallMS) * time.Millisecond; err != nil || run.Result == events.Green || c.FixesBase {
		return run.Report, err
	}
	c.NoHooks = true
	if plain, err := c.RunTrial(ctx, t); err != nil || plain.Result == events.Green {
		return plain.Report, err
	}
	return run.Report, errors.WithHint(errors.New(wording.WithExcerpt("the base "+c.Base.Short()+" does not pass the gate by itself", run.Excerpt)),
		"run `landfall doctor`; if the work is meant to fix that, add --label "+projections.LabelFixesBase)
}

// runUntilSettled runs a trial until it is certainly green or red. It returns a green run only if it is green.
func (c *checker) runUntilSettled(ctx context.Context, t machine.Trial) (machine.TrialResult, error) {
	var tally evidence.Tally
	var green, failure machine.TrialResult
	for !tally.Settled() {
		run, err := c.RunTrial(ctx, t)
		if err != nil {
			return run, err
		}
		if tally = tally.With(run.CommandRun, 0); run.Result == events.Green {
			green = run
		} else {
			failure = run
		}
	}
	if tally.Green() {
		return green, nil
	}
	return failure, nil
}

// RunTrial implements proof.Trials.
func (c *checker) RunTrial(ctx context.Context, t machine.Trial) (machine.TrialResult, error) {
	defer c.progress("running " + string(t.Purpose))()
	t.NoHooks, t.Session = c.NoHooks, &c.session
	run, err := c.machine.RunTrial(ctx, t)
	if err == nil && run.Cause == events.CauseKilled {
		err = errors.Newf("`%s` was killed from outside", run.Command)
	}
	return run, err
}

// RunMutants implements proof.Trials.
func (c *checker) RunMutants(ctx context.Context, t machine.Trial, plan events.Mutation) (events.Mutation, error) {
	defer c.progress("running " + wording.Count(len(plan.Mutants), "mutant"))()
	t.NoHooks, t.Session = c.NoHooks, &c.session
	return c.machine.RunMutants(ctx, t, plan)
}

package audit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/runner"
	"landfall/lanes/candidate"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// rerunWorkspace keeps the working copies of a rerun apart from the daemon's.
const rerunWorkspace = "rerun"

// A Repetition is a recorded run beside the result of running it again.
type Repetition struct {
	Recorded events.CommandRun `json:"recorded"`
	Repeated events.CommandRun `json:"repeated"`
	// Agrees is set if the same tree gave the same result.
	Agrees bool `json:"agrees"`
	// Mutant is set for the run of a mutant, with its recorded result. MutantNow is its result this time.
	Mutant    *events.Mutant      `json:"mutant,omitempty"`
	MutantNow events.MutantResult `json:"mutant_now,omitempty"`
}

// Rerun repeats the test runs that justified a landing, from the recorded commits and under the policy that
// each ran under. It appends no event. It calls progress before each run, and what that returns after it.
func Rerun(ctx context.Context, f *fleet.Fleet, q explain.AuditQuery, chain explain.Audit, progress func(doing string) (end func())) (_ []Repetition, err error) {
	handoff, gate := chain.Evidence()
	if handoff == nil && gate == nil {
		return nil, errors.WithHintf(errors.Newf("%s has no handoff and no landing, so there is nothing to run again", q.Story.ID),
			"see where it stands with `landfall story show %s`", wording.ShellQuote(q.Story.ID))
	}
	r := &rerun{progress: progress}
	if handoff != nil {
		err = withRecordedPolicy(ctx, f, q.PolicyAt(handoff.Seq), func(m *machine.Machine) error { return r.repeatHandoff(ctx, f.Repo, m, handoff.Data) })
	}
	if gate != nil && err == nil {
		err = withRecordedPolicy(ctx, f, q.PolicyAt(gate.Seq), func(m *machine.Machine) error {
			actual := gate.ActualRun()
			return r.repeat(ctx, m, gate.Data.CommandRun, machine.Trial{
				Purpose: gate.Data.Purpose, Commit: gate.Data.Commit, Base: actual.Base, NoHooks: actual.NoHooks, Judged: true,
			})
		})
	}
	return r.all, err
}

// A rerun collects the repetitions of one landing's runs.
type rerun struct {
	progress func(doing string) (end func())
	all      []Repetition
	// starts are how the candidate's run started the test runners.
	starts []runner.Start
}

func (r *rerun) repeat(ctx context.Context, m *machine.Machine, recorded events.CommandRun, t machine.Trial) error {
	defer r.progress(fmt.Sprintf("repeating the %s run at %s", recorded.Purpose, recorded.Commit.Short()))()
	if recorded.Direct {
		t.Starts = r.starts
	}
	t.Repeat = true
	run, err := m.RunTrial(ctx, t)
	if err != nil {
		return errors.Wrapf(err, "repeat the %s run at %s", recorded.Purpose, recorded.Commit.Short())
	}
	if t.Purpose == events.ForCandidate || t.Purpose == events.ForOwnTests {
		r.starts = run.Starts
	}
	agrees := run.Tree == recorded.Tree && run.Result == recorded.Result && run.Cause == recorded.Cause && run.ProvesFailure() == recorded.ProvesFailure()
	r.all = append(r.all, Repetition{Recorded: recorded, Repeated: run.CommandRun, Agrees: agrees})
	return nil
}

// withRecordedPolicy calls use with a machine that runs under the policy which an event recorded.
func withRecordedPolicy(ctx context.Context, f *fleet.Fleet, seq events.Seq, use func(*machine.Machine) error) error {
	e, err := f.Log.Get(ctx, seq)
	if err != nil {
		return err
	}
	recorded, ok := e.Data.(events.Configured)
	if !ok {
		return errors.Newf("event %d records no policy", seq)
	}
	current, err := f.Policy()
	if err != nil {
		return err
	}
	// Code that once ran unconfined does not do so again after the operator has turned confinement on.
	if current.Sandbox.Mode != events.SandboxOff {
		recorded.Policy.Sandbox.Mode = current.Sandbox.Mode
	}
	// What the tests may read and reach is a matter of this machine, as it is today.
	then, now := &recorded.Policy.Sandbox, current.Sandbox
	then.Network, then.Hosts, then.Ports = now.Network, now.Hosts, now.Ports
	then.Readable, then.SetupReadable, then.SetupEnv = now.Readable, now.SetupReadable, now.SetupEnv
	m, err := machine.New(ctx, f, recorded.Policy, rerunWorkspace)
	if err != nil {
		return err
	}
	defer m.Close()
	// Copies that cannot be removed only cost disk space, and the next rerun uses them.
	defer func() { _ = os.RemoveAll(filepath.Join(m.Folders().Copies, rerunWorkspace)) }()
	return use(m)
}

// repeatHandoff repeats the runs of a handoff, and its mutants. Of a trial that was run twice, it repeats the last run. It
// leaves out those that only told lost tests from chance.
func (r *rerun) repeatHandoff(ctx context.Context, repo *gitexec.Repo, m *machine.Machine, h events.Handoff) error {
	c, err := candidate.Read(ctx, repo, m.Policy, h.Base, h.Commit)
	if err != nil {
		return errors.Wrapf(err, "read the candidate %s", h.Commit.Short())
	}
	session := new(machine.Session)
	defer session.Close()
	for i, run := range h.Runs {
		if run.Purpose == events.ForRepeatBefore || run.Purpose == events.ForRepeatAfter || slices.ContainsFunc(h.Runs[i+1:], func(later events.CommandRun) bool {
			return later.Purpose == run.Purpose && later.Command == run.Command && later.Commit == run.Commit
		}) {
			continue
		}
		t, err := c.TrialOf(ctx, run)
		if t.Session = session; err == nil {
			err = r.repeat(ctx, m, run, t)
		}
		if err != nil {
			return err
		}
	}
	if h.Mutation == nil || len(h.Mutation.Mutants) == 0 {
		return nil
	}
	return r.repeatMutants(ctx, m, session, c, h)
}

func (r *rerun) repeatMutants(ctx context.Context, m *machine.Machine, session *machine.Session, c *candidate.Candidate, h events.Handoff) error {
	defer r.progress("repeating " + wording.Count(len(h.Mutation.Mutants), "mutant"))()
	run := events.CommandRun{Purpose: events.ForMutant, Commit: h.Commit, Base: h.Base, Selection: h.Mutation.Selection, Only: h.Mutation.Only, NoHooks: h.Runs[0].NoHooks}
	t, err := c.TrialOf(ctx, run)
	if err != nil {
		return err
	}
	t.Starts, t.Session = r.starts, session
	repeated, err := m.RunMutants(ctx, t, *h.Mutation)
	tried := repeated.Mutants
	for i, recorded := range h.Mutation.Mutants {
		repetition := Repetition{Recorded: run, Repeated: run, Mutant: &recorded}
		if i < len(tried) {
			repetition.MutantNow, repetition.Agrees = tried[i].Result, tried[i].Result == recorded.Result
		}
		r.all = append(r.all, repetition)
	}
	return errors.Wrap(err, "repeat the mutants")
}

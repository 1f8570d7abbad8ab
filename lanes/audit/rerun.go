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
}

// Rerun repeats the test runs that justified a landing, from the recorded commits and under the policy that
// each ran under. It appends no event. It calls progress before each run, and what that returns after it.
func Rerun(ctx context.Context, f *fleet.Fleet, q explain.AuditQuery, chain explain.Audit, progress func(doing string) (end func())) (all []Repetition, err error) {
	handoff, gate := chain.Evidence()
	if handoff == nil && gate == nil {
		return nil, errors.WithHintf(errors.Newf("%s has no handoff and no landing, so there is nothing to run again", q.Story.ID),
			"see where it stands with `landfall story show %s`", wording.ShellQuote(q.Story.ID))
	}
	repeat := func(m *machine.Machine, recorded events.CommandRun, t machine.Trial) error {
		defer progress(fmt.Sprintf("repeating the %s run at %s", recorded.Purpose, recorded.Commit.Short()))()
		run, err := m.RunTrial(ctx, t)
		if err != nil {
			return errors.Wrapf(err, "repeat the %s run at %s", recorded.Purpose, recorded.Commit.Short())
		}
		agrees := run.Tree == recorded.Tree && run.Result == recorded.Result && run.Cause == recorded.Cause && run.Unbuilt == recorded.Unbuilt
		all = append(all, Repetition{Recorded: recorded, Repeated: run, Agrees: agrees})
		return nil
	}
	if handoff != nil {
		err = withRecordedPolicy(ctx, f, q.PolicyAt(handoff.Seq), func(m *machine.Machine) error {
			return eachHandoffTrial(ctx, f.Repo, m.Policy, handoff.Data, func(run events.CommandRun, t machine.Trial) error { return repeat(m, run, t) })
		})
	}
	if gate != nil && err == nil {
		err = withRecordedPolicy(ctx, f, q.PolicyAt(gate.Seq), func(m *machine.Machine) error {
			return repeat(m, gate.Data.CommandRun, machine.Trial{Purpose: gate.Data.Purpose, Commit: gate.Data.Commit, Base: gate.ActualRun().Base})
		})
	}
	return all, err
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
	m, err := machine.New(ctx, f, recorded.Policy, rerunWorkspace)
	if err != nil {
		return err
	}
	defer m.Close()
	// Copies that cannot be removed only cost disk space, and the next rerun uses them.
	defer func() { _ = os.RemoveAll(filepath.Join(m.Folders().Copies, rerunWorkspace)) }()
	return use(m)
}

// eachHandoffTrial calls visit with each run of a handoff, and the trial that repeats it. Of a trial that was run twice, only the last run counted.
func eachHandoffTrial(ctx context.Context, repo *gitexec.Repo, p *events.Policy, h events.Handoff, visit func(events.CommandRun, machine.Trial) error) error {
	c, err := candidate.Read(ctx, repo, p, h.Base, h.Commit)
	if err != nil {
		return errors.Wrapf(err, "read the candidate %s", h.Commit.Short())
	}
	for i, run := range h.Runs {
		if slices.ContainsFunc(h.Runs[i+1:], func(later events.CommandRun) bool {
			return later.Purpose == run.Purpose && later.Command == run.Command && later.Commit == run.Commit
		}) {
			continue
		}
		t, err := c.TrialOf(ctx, run)
		if err == nil {
			err = visit(run, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package lanes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// rerunShop is the folder for the working copies of a rerun, apart from a daemon's.
const rerunShop = "rerun"

// A Rerun is a recorded run beside its repetition.
type Rerun struct {
	Recorded events.CommandRun `json:"recorded"`
	Repeated events.CommandRun `json:"repeated"`
	// Agrees is set if the same tree gave the same answer.
	Agrees bool `json:"agrees"`
}

// Rerun repeats the runs that a landing rests on, from the recorded commits and
// under the policy that each ran under. It appends no event.
func (f *Fleet) Rerun(ctx context.Context, q explain.AuditQuery, audit explain.Audit, begin Meanwhile) (reruns []Rerun, err error) {
	handoff, gate := audit.Evidence()
	if handoff == nil && gate == nil {
		return nil, errors.WithHintf(errors.Newf("%s has no handoff and no landing, so there is nothing to run again", q.Story.ID),
			"see where it stands with `landfall story show %s`", wording.ShellQuote(q.Story.ID))
	}
	repeat := func(m *Machine, recorded events.CommandRun, t trial) error {
		defer begin(fmt.Sprintf("repeating the %s run at %s", recorded.Purpose, recorded.Commit.Short()))()
		run, err := m.try(ctx, t)
		if err != nil {
			return errors.Wrapf(err, "repeat the %s run at %s", recorded.Purpose, recorded.Commit.Short())
		}
		agrees := run.Tree == recorded.Tree && run.Result == recorded.Result && run.Cause == recorded.Cause && run.Unbuilt == recorded.Unbuilt
		reruns = append(reruns, Rerun{Recorded: recorded, Repeated: run, Agrees: agrees})
		return nil
	}
	if handoff != nil {
		err = f.underPolicy(ctx, q.PolicyAt(handoff.Seq), func(m *Machine) error { return m.repeatHandoff(ctx, handoff.Data, repeat) })
	}
	if gate != nil && err == nil {
		err = f.underPolicy(ctx, q.PolicyAt(gate.Seq), func(m *Machine) error {
			return repeat(m, gate.Data.CommandRun, trial{purpose: gate.Data.Purpose, commit: gate.Data.Commit, base: gate.ActualRun().Base})
		})
	}
	return reruns, err
}

// underPolicy lends a machine that runs under the policy which an event recorded.
func (f *Fleet) underPolicy(ctx context.Context, seq events.Seq, use func(*Machine) error) error {
	e, err := f.Log.Get(ctx, seq)
	if err != nil {
		return err
	}
	recorded, ok := e.Data.(events.Configured)
	if !ok {
		return errors.Newf("event %d records no policy", seq)
	}
	present, err := f.Policy()
	if err != nil {
		return err
	}
	// Code that once ran unconfined does not do so again after the operator has turned confinement on.
	if present.Sandbox.Mode != events.SandboxOff {
		recorded.Policy.Sandbox.Mode = present.Sandbox.Mode
	}
	m, err := f.newMachine(ctx, recorded.Policy, rerunShop)
	if err != nil {
		return err
	}
	defer m.Close()
	// Copies that are left behind cost only disk, and the next rerun adopts them.
	defer func() { _ = os.RemoveAll(filepath.Join(m.workRoot, rerunShop)) }()
	return use(m)
}

// repeatHandoff repeats each question of a handoff once. Where one was asked twice, the last answer counted.
func (m *Machine) repeatHandoff(ctx context.Context, h events.Handoff, repeat func(*Machine, events.CommandRun, trial) error) error {
	c, err := m.candidate(ctx, h.Base, h.Commit)
	if err != nil {
		return errors.Wrapf(err, "read the candidate %s", h.Commit.Short())
	}
	for i, run := range h.Runs {
		if slices.ContainsFunc(h.Runs[i+1:], func(later events.CommandRun) bool {
			return later.Purpose == run.Purpose && later.Command == run.Command && later.Commit == run.Commit
		}) {
			continue
		}
		t, err := c.trialOf(ctx, run)
		if t.base = run.Base; err == nil {
			err = repeat(m, run, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trialOf returns the trial that a recorded run was made for.
func (c *candidate) trialOf(ctx context.Context, run events.CommandRun) (trial, error) {
	switch run.Purpose {
	case events.ForDone, events.ForBuild:
		return trial{purpose: run.Purpose, commit: run.Commit, command: run.Command}, nil
	case events.ForRedCommit:
		return c.redCommit(ctx, run.Commit)
	default:
		return c.trial(ctx, run.Purpose)
	}
}

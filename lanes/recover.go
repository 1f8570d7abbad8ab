package lanes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
)

// recoverRuns ends the runs that the last process on this machine left open.
// A worker's turn gets its receipt, so one that had finished is not bought again.
func (m *Machine) recoverRuns(ctx context.Context) error {
	for _, c := range m.workers.All() {
		if l, leased := readJSON[lease](leasePath(c)); leased {
			if err := m.recoverTurn(ctx, c, l); err != nil {
				return errors.WithHintf(err, "keep what you need of %s, delete %s, and start again", c.Dir, filepath.Dir(c.Dir))
			}
		}
	}
	var dead []projections.Run
	m.View(func(s *projections.State) {
		for _, run := range s.Runs {
			if m.nats.URL == "" || run.Machine == m.name {
				dead = append(dead, *run)
			}
		}
	})
	slices.SortFunc(dead, func(a, b projections.Run) int { return cmp.Compare(a.Token, b.Token) })
	for _, run := range dead {
		if err := m.abandon(ctx, run, "the daemon died"); err != nil {
			return err
		}
	}
	return m.sweepTranscripts(ctx)
}

// sweepTranscripts removes the live transcripts of runs that have ended. Other workers of this clone may be writing theirs.
func (m *Machine) sweepTranscripts(ctx context.Context) error {
	live := LivePath(m.Repo, "")
	if err := os.MkdirAll(live, 0o700); err != nil {
		return errors.WithStack(err)
	}
	files, err := os.ReadDir(live)
	if err == nil && len(files) > 0 {
		err = m.CatchUp(ctx)
	}
	for _, file := range files {
		if err == nil && Read(m.Ledger, func(s *projections.State) bool { return s.Runs[events.JobID(file.Name())] == nil }) {
			err = os.RemoveAll(filepath.Join(live, file.Name()))
		}
	}
	return errors.WithStack(err)
}

func (m *Machine) recoverTurn(ctx context.Context, c *gitexec.Copy, l lease) error {
	j := &job{Machine: m, Run: l.Run}
	open := j.holdsToken()
	// The branch of a run that has ended may be named by its receipt, and must not move.
	if _, err := m.Repo.Resolve(ctx, string(gitexec.Branch(l.Receipt.Branch))); open || err != nil {
		receipt, err := m.save(ctx, c, l)
		if err == nil && open {
			transcript, _ := os.ReadFile(LivePath(m.Repo, j.ID))
			if receipt.Transcript, err = m.Log.PutBlob(ctx, transcript); err == nil {
				err = ignoreRefusal(j.record(ctx, events.New(receipt)))
			}
		}
		if err != nil {
			return err
		}
	}
	_ = os.Remove(shell{copy: c}.stampPath())
	return errors.WithStack(os.Remove(leasePath(c)))
}

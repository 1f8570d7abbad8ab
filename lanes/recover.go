package lanes

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/proc"
	"landfall/lanes/ledger"
	"landfall/lanes/wholefile"
	"landfall/projections"
)

// recoverRuns ends the runs that the last process on this machine left open.
// A turn that had finished gets its outcome, and is not bought again.
func (m *Machine) recoverRuns(ctx context.Context) error {
	for _, c := range m.turnCopies.All() {
		if note, noted := wholefile.ReadJSON[turnNote](notePath(c)); noted {
			if err := m.recoverTurn(ctx, c, note); errors.Is(err, natsretry.ErrUnreachable) {
				return err
			} else if err != nil {
				return errors.WithHintf(err, "keep what you need of %s, delete %s, and start again", c.Dir, filepath.Dir(c.Dir))
			}
		}
	}
	var dead []projections.RunningJob
	m.View(func(s *projections.State) {
		for _, run := range s.Running {
			if m.embedded() || run.Machine == m.name {
				dead = append(dead, *run)
			}
		}
	})
	slices.SortFunc(dead, func(a, b projections.RunningJob) int { return cmp.Compare(a.Token, b.Token) })
	for _, run := range dead {
		if err := m.recoverRun(ctx, run); err != nil {
			return err
		}
	}
	return m.sweepTranscripts(ctx)
}

// recoverRun ends a run that has no work to save. If its agent had answered, the job is done again with that answer.
func (m *Machine) recoverRun(ctx context.Context, run projections.RunningJob) error {
	if _, answered := proc.ReadExitRecord(willPath(m.Repo, run.ID)); !answered || run.Kind == events.JobTurn {
		return m.abandon(ctx, run, "the daemon died")
	}
	// Neither an outage nor a stop may throw the answer away. The run then stays open, for the next recovery.
	j := &job{Machine: m, RunningJob: run, inherited: true}
	results, failure := j.do(ctx)
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return j.conclude(ctx, results, failure)
}

// recall is runAgent for an inherited job.
func (j *job) recall(ctx context.Context, asked bridge.Turn, turn events.Turn) (result bridge.Result, err error) {
	asked.ExitRecordPath = willPath(j.Repo, j.ID)
	result, ok := j.agents.RecoverResult(asked)
	if !ok {
		return result, errors.Newf("cannot read %s", asked.ExitRecordPath)
	}
	turn = endedAs(turn, result)
	j.turn = &turn
	turn.Transcript, err = j.keepLiveTranscript(ctx)
	return result, err
}

func (j *job) keepLiveTranscript(ctx context.Context) (events.Digest, error) {
	transcript, _ := os.ReadFile(LivePath(j.Repo, j.ID))
	return j.Log.PutBlob(ctx, transcript)
}

// sweepTranscripts removes the live transcripts and the wills of runs that have ended. Other processes of this clone may be writing theirs.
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
		id := events.JobID(strings.TrimSuffix(file.Name(), willSuffix))
		if err == nil && ledger.Read(m.Ledger, func(s *projections.State) bool { return s.Running[id] == nil }) {
			err = os.RemoveAll(filepath.Join(live, file.Name()))
		}
	}
	return errors.WithStack(err)
}

func (m *Machine) recoverTurn(ctx context.Context, c *gitexec.Copy, note turnNote) error {
	m.secrets.addCopied(note.Secrets)
	j := &job{Machine: m, RunningJob: note.Run}
	open := j.holdsToken()
	// The branch of a run that has ended may be named by its receipt, and must not move.
	if _, err := m.Repo.Resolve(ctx, string(gitexec.Branch(note.Receipt.Branch))); open || err != nil {
		receipt, err := m.save(ctx, c, m.withWill(note))
		if err == nil && open {
			if receipt.Transcript, err = j.keepLiveTranscript(ctx); err == nil {
				err = ledger.IgnoreRefusal(j.record(ctx, events.New(receipt)))
			}
		}
		if err != nil {
			return err
		}
	}
	_ = os.Remove(shell{copy: c}.stampPath())
	return errors.WithStack(os.Remove(notePath(c)))
}

// withWill completes the note of a turn that ended without the daemon's having seen it.
func (m *Machine) withWill(note turnNote) turnNote {
	if note.Receipt.Ending != events.EndInterrupted {
		return note
	}
	agent := events.Agent{Bridge: note.Receipt.Bridge, Model: m.policy.Worker.Model}
	result, ok := m.agents.RecoverResult(bridge.Turn{Role: events.RoleWorker, Agent: agent, ExitRecordPath: willPath(m.Repo, note.Run.ID)})
	if !ok {
		return note
	}
	if note.Receipt.Usage.Tokens() > result.Usage.Tokens() {
		result.Usage = note.Receipt.Usage
	}
	note.Receipt.Turn, note.Receipt.Fault, note.Receipt.Answer = endedAs(note.Receipt.Turn, result), result.Fault, result.WorkerAnswer()
	return note
}

package jobs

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
	"landfall/lanes/atomicfile"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/projections"
)

// Recover ends the jobs that the last process on this machine left open.
// An agent's turn that had finished gets its outcome, and is not run again.
func (r *Runner) Recover(ctx context.Context) error {
	for _, c := range r.env.machine.TurnCopies.All() {
		note, noted := atomicfile.ReadJSON[turnNote](machine.TurnNotePath(c))
		if !noted {
			continue
		}
		if err := recoverTurn(ctx, r.newJob(note.Run), c, note); errors.Is(err, natsretry.ErrUnreachable) {
			return err
		} else if err != nil {
			return errors.WithHintf(err, "keep what you need of %s, delete %s, and start again", c.Dir, filepath.Dir(c.Dir))
		}
	}
	var dead []projections.RunningJob
	r.ledger.View(func(s *projections.State) {
		for _, running := range s.Running {
			if !r.env.manyMachines || running.Machine == r.name {
				dead = append(dead, *running)
			}
		}
	})
	slices.SortFunc(dead, func(a, b projections.RunningJob) int { return cmp.Compare(a.Token, b.Token) })
	for _, running := range dead {
		if err := r.recoverJob(ctx, running); err != nil {
			return err
		}
	}
	return r.removeOldTranscripts(ctx)
}

// recoverJob ends a job that has no work to save. If its agent had answered, the job is done again with that answer.
func (r *Runner) recoverJob(ctx context.Context, running projections.RunningJob) error {
	j := r.newJob(running)
	if _, answered := proc.ReadExitRecord(j.exitRecordPath()); !answered || running.Kind == events.JobTurn {
		return r.Abandon(ctx, running, "the daemon died")
	}
	j.recovered = true
	results, failure := r.do(ctx, j)
	if failure != nil && ctx.Err() != nil {
		return ctx.Err() // A stop must not throw the answer away. The job stays open for the next recovery.
	}
	return j.finish(ctx, results, failure)
}

// removeOldTranscripts removes the live transcripts and exit records of jobs that have ended. Other processes of this clone may be writing theirs.
func (r *Runner) removeOldTranscripts(ctx context.Context) error {
	dir := fleet.TranscriptPath(r.env.repo, "")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return errors.WithStack(err)
	}
	files, err := os.ReadDir(dir)
	if err == nil && len(files) > 0 {
		err = r.ledger.CatchUp(ctx)
	}
	for _, file := range files {
		id := events.JobID(strings.TrimSuffix(file.Name(), exitRecordSuffix))
		if err == nil && ledger.Read(r.ledger, func(s *projections.State) bool { return s.Running[id] == nil }) {
			err = os.RemoveAll(filepath.Join(dir, file.Name()))
		}
	}
	return errors.WithStack(err)
}

// recoverTurn saves the work that a dead process left in a worker's copy, and appends its receipt if the job is still open.
func recoverTurn(ctx context.Context, j *job, c *gitexec.Copy, note turnNote) error {
	j.env.machine.AddCopiedSecrets(note.Secrets)
	open := j.holdsToken()
	// The branch of a job that has ended may be named by its receipt, and must not move.
	if open || j.env.stores.AttemptRef(ctx, note.Receipt.Branch) == "" {
		receipt, err := saveTurn(ctx, j.env, c, withRecordedExit(j, note))
		if err == nil && open {
			if receipt.Transcript, err = j.storeLiveTranscript(ctx); err == nil {
				err = ledger.IgnoreRefusal(j.record(ctx, receipt))
			}
		}
		if err != nil {
			return err
		}
	}
	machine.ForgetSetup(c)
	return errors.WithStack(os.Remove(machine.TurnNotePath(c)))
}

// withRecordedExit completes the note of a turn whose agent exited after the daemon had died.
func withRecordedExit(j *job, note turnNote) turnNote {
	if note.Receipt.Ending != events.EndInterrupted {
		return note
	}
	agent := events.Agent{Bridge: note.Receipt.Bridge, Model: j.env.policy.Worker.Model}
	result, ok := j.env.machine.Agents.RecoverResult(bridge.Turn{Role: events.RoleWorker, Agent: agent, ExitRecordPath: j.exitRecordPath()})
	if !ok {
		return note
	}
	if note.Receipt.Usage.Tokens() > result.Usage.Tokens() {
		result.Usage = note.Receipt.Usage
	}
	note.Receipt.Turn, note.Receipt.Fault, note.Receipt.Answer = withResult(note.Receipt.Turn, result), result.Fault, result.WorkerAnswer()
	return note
}

package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A job is one run of a job on this machine.
type job struct {
	*Machine
	projections.RunningJob
	// assigned is the input of a story's job, as it was when its commits were fetched.
	assigned projections.Assignment
	// train is the train that the job's gate runs belong to.
	train events.TrainID
	// turn is the agent's turn that the job has paid for, so that no outcome can leave it out.
	turn *events.Turn
	// inherited is set for a dead process's run whose agent left a will, which then stands in for the agent.
	inherited bool
	// endSetup ends the wait that lasts until the agent starts.
	endSetup func()
	// afterwards run once the outcome is in the log.
	afterwards []func()
}

// A jobFunc does one kind of job, and returns its outcome as the last of its
// events. An error means that the machinery failed, not the work.
type jobFunc func(*job, context.Context) ([]events.Event, error)

func jobFuncOf(kind events.JobKind) jobFunc {
	return map[events.JobKind]jobFunc{
		events.JobTurn:      (*job).takeTurn,
		events.JobVerify:    (*job).verify,
		events.JobJudge:     (*job).judge,
		events.JobCheckBase: (*job).checkBase,
		events.JobIntegrate: (*job).integrate,
		events.JobApply:     (*job).apply,
		events.JobSettle:    (*job).settle,
		events.JobFollow:    (*job).follow,
		events.JobPlan:      (*job).plan,
		events.JobVote:      (*job).vote,
		events.JobRetro:     (*job).retro,
		events.JobPromote:   (*job).promote,
	}[kind]
}

// do runs the job, once this clone has the commits that it starts from.
func (j *job) do(ctx context.Context) ([]events.Event, error) {
	ctx, stopRecording := j.recordWaits(ctx)
	defer stopRecording()
	if err := j.fetchInput(ctx); err != nil {
		return nil, err
	}
	j.endSetup = j.beginSetup(ctx)
	return jobFuncOf(j.Kind)(j, ctx)
}

// fetchInput reads the job's assignment, and fetches its commits. The serial
// lanes fetch for themselves, since they must first look at the base.
func (j *job) fetchInput(ctx context.Context) error {
	var tip events.SHA
	j.View(func(s *projections.State) {
		j.assigned, _ = s.Assignment(j.RunningJob)
		tip = s.Base.Commit
	})
	if j.policy.Remote == "" || j.Lane != events.Turns && j.Lane != events.Reviews && j.Kind != events.JobCheckBase {
		return nil
	}
	a := j.assigned
	return j.remoteHome(&j.policy).impatient().obtain(ctx, tip, a.Base.Commit, a.Saved.Base, a.Saved.Head, a.Candidate.Commit)
}

// outcome is the events of a job that has one thing to say.
func outcome(data events.Data) ([]events.Event, error) { return []events.Event{events.New(data)}, nil }

// later is the outcome of a job that finds that it has to wait.
func later(reason string) ([]events.Event, error) { return outcome(events.Interrupted{Reason: reason}) }

// record appends an event under the job's fencing token. It is not cut short by
// the end of ctx: whether an event is in the log must never be left open.
func (j *job) record(ctx context.Context, e events.Event) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	e.Job, e.Run = j.ID, j.Token
	if e.Story == "" {
		e.Story, e.Wave = j.Story, j.Wave
	}
	return overdue(j.Append(ctx, e))
}

// conclude records what a job returned. An error becomes the outcome that says so.
func (j *job) conclude(ctx context.Context, results []events.Event, failure error) error {
	var fault *events.Fault
	switch {
	case failure == nil:
	case errors.Is(failure, natsretry.ErrUnreachable):
		return failure // The run stays open, and is recovered as after a crash.
	case isGone(j.Repo.CommonDir):
		return j.checkInPlace() // So does this one, in the repository's new place.
	case errors.Is(context.Cause(ctx), errStopping) && j.turn != nil && !j.turn.Ending.CutShort():
		return nil // It stays open, since an interruption would have the finished turn bought again.
	case ctx.Err() != nil:
		results = []events.Event{events.New(events.Interrupted{Reason: context.Cause(ctx).Error(), Turn: j.turn})}
	case errors.IsAny(failure, errUnwanted, errOverBudget):
		results = []events.Event{events.New(events.Interrupted{Reason: failure.Error(), Turn: j.turn})}
	case errors.As(failure, &fault):
		results = []events.Event{events.New(events.Failure{Fault: *fault, Turn: j.turn})}
	default:
		results = []events.Event{events.New(events.Failure{Fault: j.hostFault(failure), Turn: j.turn})}
	}
	for _, e := range results {
		err := j.record(ctx, e)
		if errors.Is(err, projections.ErrRefused) {
			if failure != nil || !j.holdsToken() {
				break // The job has passed to another crew.
			}
			return j.conclude(ctx, nil, err)
		}
		if err != nil {
			return err
		}
	}
	for _, then := range j.afterwards {
		then()
	}
	return nil
}

func (j *job) holdsToken() bool {
	return ledger.Read(j.Ledger, func(s *projections.State) bool { return s.Running[j.ID] != nil && s.Running[j.ID].Token == j.Token })
}

// abandon ends a run whose process is gone.
func (m *Machine) abandon(ctx context.Context, run projections.RunningJob, reason string) error {
	j := &job{Machine: m, RunningJob: run}
	return ledger.IgnoreRefusal(j.record(ctx, events.New(events.Interrupted{Reason: reason})))
}

// assignment returns the input of a story's job.
func (j *job) assignment() (projections.Assignment, error) {
	if j.assigned.Story == "" || !ledger.Read(j.Ledger, func(s *projections.State) bool { return s.StillWanted(j.ID, j.Token) }) {
		return projections.Assignment{}, errUnwanted
	}
	return j.assigned, nil
}

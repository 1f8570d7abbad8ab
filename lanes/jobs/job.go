// Package jobs does the work of the four lanes. Each kind of job is a function from its input to events, in a file of its own.
//
// A job cannot reach the ledger. It appends only through its recorder, which adds the job's fencing token, and it runs
// the project's commands through its trialRunner. Tests replace those two to drive a job from a table.
package jobs

import (
	"context"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/semaphore"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/proof"
	"landfall/lanes/refstore"
	"landfall/lanes/waits"
	"landfall/projections"
)

// ErrStopping is the cause with which a process that is stopping cancels its jobs.
var ErrStopping = errors.New("drive was stopped")

// The other causes for which a job ends early.
var (
	// ErrUnwanted says that the job's outcome no longer matters.
	ErrUnwanted   = errors.New("its story was withdrawn or changed")
	errOverBudget = errors.New("it passed a token budget")
)

// A recorder appends one job's events, under its fencing token.
type recorder interface {
	Record(ctx context.Context, e events.Event) error
}

// A trialRunner runs a command on a tree.
type trialRunner interface {
	proof.Trials
	// Names returns the tests of an earlier run.
	Names(ctx context.Context, blob events.Digest) (events.TestReport, error)
}

// A baseSwapper moves the base for a landing. It is a *refstore.Stores, except in tests of a swap that fails.
type baseSwapper interface {
	SwapBase(ctx context.Context, p *events.Policy, from, to events.SHA) error
	RecordSwapResult(ctx context.Context, result error)
}

// An archive is the part of the log that needs no fencing: past events, and blobs.
type archive interface {
	fleet.EventReader
	Blob(ctx context.Context, digest events.Digest) ([]byte, error)
	PutBlob(ctx context.Context, content []byte) (events.Digest, error)
}

// An environment is what all jobs on one machine work with.
type environment struct {
	policy *events.Policy
	clock  clock.Clock
	state  ledger.Viewer
	log    archive
	repo   *gitexec.Repo
	stores *refstore.Stores
	// refs is the store that the policy names.
	refs  refstore.Store
	base  baseSwapper
	board boards.Board
	// commits returns the writer of commits for the base, given how to run the hook.
	commits func(*events.Policy, commits.HookRunner) commits.Writer
	forge   *forgesync.Syncer
	// observe brings the log up to date with the base and the board.
	observe func(context.Context) (changed bool, err error)
	// manyMachines is set if another machine may run a story's next job.
	manyMachines bool

	machine *machine.Machine
	tokens  *tokenMeter
	// settlingBase is held by the verification that runs the gate on its base.
	settlingBase *semaphore.Weighted
}

// A job is one execution of a job on this machine.
type job struct {
	env      *environment
	running  projections.RunningJob
	recorder recorder
	trials   trialRunner

	// assigned is the input of a story's job, as it was when its commits were fetched.
	assigned projections.Assignment
	// train is the train that the job's gate runs belong to.
	train events.TrainID
	// session, if set, is shared by its trials.
	session *machine.Session
	// noHooks is set if its trials are run without the test runners' hooks.
	noHooks bool
	// turn is the agent's turn that the job has run. Every outcome includes it, so that its usage is counted.
	turn *events.Turn
	// recovered is set for the job of a dead process whose agent's exit was recorded, so that the agent need not run again.
	recovered bool
	// endSetupWait ends the wait that lasts until the agent starts.
	endSetupWait func()
	// cleanups run once the outcome is in the log.
	cleanups []func()
}

// A jobFunc does one kind of job, and returns its outcome as the last of its
// events. An error means that the machinery failed, not the work.
type jobFunc func(context.Context, *job) ([]events.Event, error)

var jobFuncs = map[events.JobKind]jobFunc{
	events.JobTurn:        runTurn,
	events.JobVerify:      verify,
	events.JobJudge:       judge,
	events.JobCheckBase:   checkBase,
	events.JobIntegrate:   integrate,
	events.JobApply:       apply,
	events.JobUpdateBoard: updateBoard,
	events.JobFollow:      followTrunk,
	events.JobPlan:        runPlanner,
	events.JobVote:        vote,
	events.JobRetro:       retro,
	events.JobPromote:     promote,
	events.JobTag:         tagRelease,
}

// do fetches the commits that the job starts from, and runs its function.
func (j *job) do(ctx context.Context) ([]events.Event, error) {
	if err := j.fetchInput(ctx); err != nil {
		return nil, err
	}
	j.endSetupWait = j.beginSetupWait(ctx)
	return jobFuncs[j.running.Kind](ctx, j)
}

// fetchInput reads the job's assignment, and fetches its commits. The jobs that
// build or land a train fetch for themselves, since they must first observe the base.
func (j *job) fetchInput(ctx context.Context) error {
	var tip events.SHA
	j.env.state.View(func(s *projections.State) {
		j.assigned, _ = s.Assignment(j.running)
		tip, j.noHooks = s.Base.Commit, s.GateCache.NoHooks
	})
	remote, a := j.env.policy.Remote, j.assigned
	if remote == "" || j.isSerial() && j.running.Kind != events.JobCheckBase {
		return nil
	}
	return j.env.stores.Remote(remote).WithShortTimeout().Fetch(ctx, tip, a.Base.Commit, a.Saved.Base, a.Saved.Head, a.Candidate.Commit, a.Reverts)
}

// isSerial reports whether the job is in one of the two lanes that run one job at a time, and that every story waits on.
func (j *job) isSerial() bool {
	return j.running.Lane == events.Integrations || j.running.Lane == events.Applies
}

// beginSetupWait names the wait for everything that a job does before its agent starts.
func (j *job) beginSetupWait(ctx context.Context) (end func()) {
	switch kind := j.running.Kind; {
	case kind == events.JobTurn && j.env.policy.Gate.Setup != "":
		return waits.Begin(ctx, events.AwaitsSetup, "waits for its working copy and gate.setup; the agent has not started")
	case kind == events.JobTurn || kind == events.JobJudge || j.running.IsPlanning():
		return waits.Begin(ctx, events.AwaitsSetup, "waits for its working copy; the agent has not started")
	}
	return func() {}
}

// assignment returns the input of a story's job, or ErrUnwanted.
func (j *job) assignment() (projections.Assignment, error) {
	if j.assigned.Story == "" || !ledger.Read(j.env.state, func(s *projections.State) bool { return s.StillWanted(j.running.ID, j.running.Token) }) {
		return projections.Assignment{}, ErrUnwanted
	}
	return j.assigned, nil
}

// holdsToken reports whether the log still has this execution as the job's current one.
func (j *job) holdsToken() bool {
	return ledger.Read(j.env.state, func(s *projections.State) bool {
		current := s.Running[j.running.ID]
		return current != nil && current.Token == j.running.Token
	})
}

// record appends an event that is not the job's outcome.
func (j *job) record(ctx context.Context, data events.Data) error {
	return j.recorder.Record(ctx, events.New(data))
}

// outcome returns the result of a job that ends with one event.
func outcome(data events.Data) ([]events.Event, error) { return []events.Event{events.New(data)}, nil }

// retryLater returns the result of a job that finds that it has to wait. This costs no attempt, and is no fault.
func retryLater(reason string) ([]events.Event, error) {
	return outcome(events.Interrupted{Reason: reason})
}

// tipOf is boards.TipOf.
func (e *environment) tipOf(ctx context.Context, commit events.SHA) (events.Tip, error) {
	return boards.TipOf(ctx, e.repo, e.policy, commit)
}

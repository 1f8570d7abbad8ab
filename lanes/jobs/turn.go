package jobs

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/lanes/atomicfile"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/explain"
)

// A turnNote is kept in a file beside a worker's copy, and says whose work is in it. After a crash it
// is all that is needed to save that work and write its receipt. A later version must read the notes of an earlier one.
type turnNote struct {
	Run projections.RunningJob
	// Start is the tree that the worker was given.
	Start events.SHA
	// Kept are the commits that it was given beside its branch.
	Kept []events.SHA
	// Secrets are those of the files that were copied in, which the checkout may no longer have at the next start.
	Secrets machine.SecretNames
	// Receipt is what is known so far. It says interrupted until the turn has ended.
	Receipt events.Receipt
}

// runTurn runs a worker's turn, and returns its receipt.
func runTurn(ctx context.Context, j *job) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	m := j.env.machine
	c, err := m.TurnCopies.Get(ctx)
	if err != nil {
		return nil, err
	}
	// A copy whose work could not be saved stays out of the pool, so that the next start can try again.
	saved := false
	j.cleanups = append(j.cleanups, func() {
		if saved || j.turn == nil {
			_ = os.Remove(machine.TurnNotePath(c))
			m.TurnCopies.Put(c)
		}
	})
	var receipt events.Receipt
	err = m.InTurnCopy(c, func(sh machine.Shell) (err error) {
		receipt, err = runWorker(ctx, j, a, sh)
		return err
	})
	if err != nil {
		return nil, err
	}
	saved = true
	return outcome(receipt)
}

// runWorker prepares a copy, runs the worker in it, and saves what the worker did.
func runWorker(ctx context.Context, j *job, a projections.Assignment, sh machine.Shell) (events.Receipt, error) {
	call, note, err := prepareTurn(ctx, j, a, sh)
	if err != nil {
		return events.Receipt{}, err
	}
	notePath := machine.TurnNotePath(sh.Copy)
	call.onStart = func(turn events.Turn) error {
		turn.Ending, turn.Detail = events.EndInterrupted, "the daemon died"
		note.Receipt.Turn = turn
		return atomicfile.WriteJSON(notePath, note)
	}
	// The note is needed only after a crash. If it cannot be updated, the turn is still worth finishing.
	call.onUsage = func(usage events.Usage) {
		note.Receipt.Usage = usage
		_ = atomicfile.WriteJSON(notePath, note)
	}
	call.onEnd = func(result bridge.Result) {
		note.Receipt.Turn, note.Receipt.Fault, note.Receipt.Answer = *j.turn, result.Fault, result.WorkerAnswer()
		_ = atomicfile.WriteJSON(notePath, note)
	}
	call.turn.Started = func(pid int) {
		_ = j.record(ctx, events.Spawned{PID: pid})
		j.env.machine.PrepareAhead(a.Base.Commit)
	}
	if _, err := j.runAgent(ctx, call); err != nil {
		return events.Receipt{}, err
	}
	note.Receipt.Turn = *j.turn

	saving, cancel := graceful.Context(ctx)
	defer cancel()
	receipt, err := saveTurn(saving, j.env, sh.Copy, note)
	// The worker may have installed other dependencies than those that the copy was set up for.
	if err == nil && j.env.policy.Gate.Setup != "" && !sh.IsSetUpFor(saving, receipt.Head) {
		machine.ForgetSetup(sh.Copy)
	}
	return receipt, err
}

// prepareTurn puts the story's work so far into the copy, and writes the prompt.
func prepareTurn(ctx context.Context, j *job, a projections.Assignment, sh machine.Shell) (call agentCall, note turnNote, err error) {
	env, p := j.env, j.env.policy
	start, err := startingPoint(ctx, env, a)
	if err != nil {
		return call, note, err
	}
	history, err := env.log.GetAll(ctx, a.History)
	if err != nil {
		return call, note, err
	}
	kept := keptBranches(ctx, env, a.Story, history)
	checkout := gitexec.Checkout{Head: start.Head, Tree: start.Tree, Branch: a.Branch, Base: a.Base.Commit, Refs: kept}
	if err := env.machine.ResetCopy(ctx, sh.Copy, checkout); err != nil {
		return call, note, err
	}
	input := prompt.Worker{
		Story: a.Story, Contract: a.Contract, Validate: cmp.Or(p.Gate.Validate, p.Gate.Command), Done: p.Done,
		NeedsTest: !needsNoTest(p, a), TestPaths: p.Gate.Tests, BoardDir: env.board.Scope().Dir,
		Base: p.Base, BaseCommit: a.Base.Commit, Resumed: a.Saved.Head != "", ClosedNetwork: p.Sandbox.ClosesNetwork(),
	}
	if input.Dependencies, err = describeDependencies(ctx, env.log, a.Dependencies); err != nil {
		return call, note, err
	}
	_, readErr := env.repo.ReadFile(ctx, start.Tree, ".gitmodules", 0)
	input.Submodules = !errors.Is(readErr, gitexec.ErrNotFound)
	if input.Conflicts, err = openConflicts(ctx, env.repo, a, start); err != nil {
		return call, note, err
	}
	if input.Encrypted, err = requiresFilter(ctx, env.repo, checkout.Base); err != nil {
		return call, note, err
	}
	setup, err := sh.SetUp(ctx, start.Tree)
	if err != nil {
		return call, note, err
	}
	if !setup.Green() {
		input.SetupFailure = setup.Excerpt()
		// If there is earlier work, or the base is red, that may be what breaks the set-up, and only a worker can fix it.
		if !input.Resumed && !a.FixesBase {
			return call, note, &events.Fault{Kind: events.FaultSetup, Message: "gate.setup fails in a worker's copy\n" + input.SetupFailure}
		}
	}
	if input.SetupChanges, err = sh.ExcludeSetup(ctx); err != nil {
		return call, note, err
	}
	input.Brief = explain.RetryBrief(explain.Attempts(a.Story, history), explain.MaxBrief)
	if call.profile, err = fleet.ReadProfile(ctx, env.repo, a.Tip.Commit, events.RoleWorker); err != nil {
		return call, note, err
	}
	input.Profile, call.attempt = call.profile.Text, a.Attempt
	call.turn = bridge.Turn{Role: events.RoleWorker, Agent: p.Worker, Dir: sh.Copy.Dir, Temp: sh.Copy.Temp, Env: sh.Env}
	task := checkTask(ctx, j, a, start.Conflicts)
	if task.Message, err = j.messageCheck(ctx, a); err != nil {
		return call, note, err
	}
	if input.Message, err = describeMessage(ctx, env, a, task.Message); err != nil {
		return call, note, err
	}
	if !a.FixesBase && p.Gate.IsSlow(task.GateTime) {
		onBase, _ := machine.DecodeNames(task.Names) // `landfall check` reports names that cannot be read.
		input.SlowGate = evidence.SelectsByHooks(onBase)
	}
	if input.Program, err = offerCheck(sh.Copy, task, &call.turn); err != nil {
		return call, note, err
	}
	call.turn.Prompt, err = input.Text()
	return call, turnNote{
		Run: j.running, Start: start.Tree, Kept: slices.Collect(maps.Values(kept)), Secrets: env.machine.CopiedSecrets(),
		Receipt: events.Receipt{Base: a.Base.Commit, Head: start.Head, Branch: a.Branch, Conflicts: start.Conflicts, Filtered: true},
	}, err
}

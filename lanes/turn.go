package lanes

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/internal/sandbox"
	"landfall/lanes/wholefile"
	"landfall/projections"
	"landfall/projections/explain"
)

// A turnNote is kept beside a worker's copy, and says whose work is in it.
// While it is there the copy is not reset, and after a crash it is all that
// is needed to save that work and write its receipt.
type turnNote struct {
	Run projections.RunningJob
	// Start is the tree that the worker was handed.
	Start events.SHA
	// Kept are the commits that it was handed beside its branch.
	Kept []events.SHA
	// Secrets are those of the files copied in beside it, which the checkout may no longer hold at the next start.
	Secrets map[string]string
	// Receipt is what is known so far. It says interrupted until the turn has ended.
	Receipt events.Receipt
}

func notePath(c *gitexec.Copy) string { return filepath.Join(c.NotesDir, "turn.json") }

// holdsWork reports whether a copy has a turn in it that is not yet saved.
func holdsWork(c *gitexec.Copy) bool {
	_, err := os.Stat(notePath(c))
	return err == nil
}

// takeTurn runs a worker's turn, and returns its receipt.
func (j *job) takeTurn(ctx context.Context) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	c, err := j.turnCopies.Get(ctx)
	if err != nil {
		return nil, err
	}
	// A copy whose work could not be saved stays out of the pool, for the next start to try again.
	unsaved := false
	j.afterwards = append(j.afterwards, func() {
		if !unsaved {
			_ = os.Remove(notePath(c))
			j.turnCopies.Put(c)
		}
	})
	slot, free, err := j.slots.take()
	if err != nil {
		return nil, err
	}
	defer free()
	sh := shell{Machine: j.Machine, copy: c, kind: sandbox.Agent, env: []string{slot}}
	call, note, err := j.prepareTurn(ctx, a, sh)
	if err != nil {
		return nil, err
	}

	call.begun = func(turn events.Turn) error {
		turn.Ending, turn.Detail = events.EndInterrupted, "the daemon died"
		note.Receipt.Turn = turn
		return wholefile.WriteJSON(notePath(c), note)
	}
	// The note only serves a recovery. If it cannot be kept up, the turn is still worth finishing.
	call.used = func(usage events.Usage) {
		note.Receipt.Usage = usage
		_ = wholefile.WriteJSON(notePath(c), note)
	}
	call.ended = func(result bridge.Result) {
		note.Receipt.Turn, note.Receipt.Fault, note.Receipt.Answer = *j.turn, result.Fault, result.WorkerAnswer()
		_ = wholefile.WriteJSON(notePath(c), note)
	}
	call.Started = func(pid int) { _ = j.record(ctx, events.New(events.Spawned{PID: pid})) }
	_, err = j.runAgent(ctx, call)
	if unsaved = j.turn != nil; err != nil {
		return nil, err
	}
	note.Receipt.Turn = *j.turn

	ctx, cancel := withGrace(ctx)
	defer cancel()
	receipt, err := j.save(ctx, c, note)
	if err != nil {
		return nil, err
	}
	unsaved = false
	// The worker may have installed other dependencies than those that the copy was set up for.
	if j.policy.Gate.Setup != "" && !sh.stillSetUp(ctx, receipt.Head) {
		_ = os.Remove(sh.stampPath())
	}
	return outcome(receipt)
}

// prepareTurn puts the story's work so far into the copy, and writes the prompt.
func (j *job) prepareTurn(ctx context.Context, a projections.Assignment, sh shell) (call agentCall, note turnNote, err error) {
	start, err := j.startingPoint(ctx, a)
	if err != nil {
		return call, note, err
	}
	history, err := j.Log.GetAll(ctx, a.History)
	if err != nil {
		return call, note, err
	}
	kept := j.keptBranches(ctx, a.Story, history)
	checkout := gitexec.Checkout{Head: start.Head, Tree: start.Tree, Branch: a.Branch, Base: a.Base.Commit, Refs: kept}
	if err := sh.copy.Reset(ctx, j.withBase(ctx, checkout)); err != nil {
		return call, note, err
	}
	gate := j.policy.Gate
	told := prompt.Worker{
		Story: a.Story, Contract: a.Contract, Validate: cmp.Or(gate.Validate, gate.Command), Done: j.policy.Done,
		NeedsTest: !a.FixesBase && !a.Contract.HasLabel(gate.OnlyLabels...), BoardDir: BoardScope(&j.policy).Dir,
		Base: j.policy.Base, Resumed: a.Saved.Head != "",
	}
	_, absent := j.Repo.ReadFile(ctx, start.Tree, ".gitmodules", 0)
	told.Submodules = !errors.Is(absent, gitexec.ErrNotFound)
	if told.Conflicts, err = j.conflictsAt(ctx, a, start); err != nil {
		return call, note, err
	}
	if told.Encrypted, err = j.requiresFilter(ctx, checkout.Base); err != nil {
		return call, note, err
	}
	setup, err := sh.setUp(ctx, start.Tree)
	if err != nil {
		return call, note, err
	}
	if !setup.green() {
		// It may be the earlier work, or the red base, that breaks the set-up. Only a worker can mend that.
		if told.SetupFailure = setup.excerpt(); !told.Resumed && !a.FixesBase {
			return call, note, &events.Fault{Kind: events.FaultSetup, Message: "gate.setup fails in a worker's copy\n" + told.SetupFailure}
		}
	}
	if told.SetupChanges, err = sh.excludeSetup(ctx); err != nil {
		return call, note, err
	}
	told.Brief = explain.RetryBrief(explain.Attempts(a.Story, history), explain.MaxBrief)
	if call.profile, err = j.Profile(ctx, a.Tip.Commit, events.RoleWorker); err != nil {
		return call, note, err
	}
	told.Profile, call.attempt = call.profile.Text, a.Attempt
	call.Turn = bridge.Turn{Role: events.RoleWorker, Agent: j.policy.Worker, Dir: sh.copy.Dir, Temp: sh.copy.Temp, Env: sh.env}
	call.Prompt, err = told.Text()
	return call, turnNote{Run: j.RunningJob, Start: start.Tree, Kept: slices.Collect(maps.Values(kept)), Secrets: j.secrets.ofCopiedFiles(), Receipt: events.Receipt{
		Base: a.Base.Commit, Head: start.Head, Branch: a.Branch, Conflicts: start.Conflicts, Filtered: true,
	}}, err
}

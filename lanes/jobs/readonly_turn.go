package jobs

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/sandbox"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
)

// A readOnlyTurn is a turn in which an agent reads a commit, writes nothing, and must give an answer: that of a judge, a planner, a voter or a retro.
type readOnlyTurn struct {
	turn    bridge.Turn
	attempt int
	// tip is the commit of the base that has the role's profile. It is also what the agent reads, unless candidate is set.
	tip, candidate events.SHA
	// pinnedBase is the base that the candidate was built on.
	pinnedBase events.SHA
	// prompt returns the prompt. It is given the turn, once that has its folders, and the role's profile.
	prompt func(turn *bridge.Turn, profile string) (string, error)
}

// run runs the turn. It fails unless the agent ends the turn by itself.
func (t readOnlyTurn) run(ctx context.Context, j *job) (result bridge.Result, err error) {
	call := agentCall{turn: t.turn, attempt: t.attempt}
	if call.profile, err = fleet.ReadProfile(ctx, j.env.repo, t.tip, t.turn.Role); err != nil {
		return result, err
	}
	checkout := gitexec.Checkout{Head: cmp.Or(t.candidate, t.tip), Base: t.pinnedBase}
	err = j.env.machine.InGateCopy(ctx, sandbox.Reviewer, checkout, func(sh machine.Shell) (err error) {
		turn := &call.turn
		turn.Dir, turn.Temp, turn.ReadOnly, turn.Env = sh.Copy.Dir, sh.Copy.Temp, true, append(sh.Env, turn.Env...)
		if turn.Prompt, err = t.prompt(turn, call.profile.Text); err == nil {
			result, err = j.runAgent(ctx, call)
		}
		return err
	})
	if err != nil {
		return result, err
	}
	return result, checkFinished(t.turn.Role, result)
}

// runForAnswer runs a read-only turn, and decodes its answer.
func runForAnswer[T any](ctx context.Context, j *job, t readOnlyTurn) (answer T, err error) {
	result, err := t.run(ctx, j)
	if err != nil {
		return answer, err
	}
	if len(result.Answer) == 0 {
		return answer, badAnswer(t.turn.Role, errors.New("its final message does not end with a JSON object"))
	}
	return answer, badAnswer(t.turn.Role, json.Unmarshal(result.Answer, &answer))
}

// badAnswer turns what is wrong with an answer into a fault. It returns nil if err is nil.
func badAnswer(role events.Role, err error) error {
	if err == nil {
		return nil
	}
	return &events.Fault{Kind: events.FaultNoVerdict, Message: "the answer of the " + string(role) + " cannot be used: " + faults.Message(err)}
}

// checkFinished returns the job's error for an agent that did not end its turn by itself.
func checkFinished(role events.Role, result bridge.Result) error {
	switch result.Ending {
	case events.EndFinished:
		return nil
	case events.EndOverBudget:
		return errOverBudget
	case events.EndFault:
		return result.Fault
	default:
		return &events.Fault{Kind: events.FaultNoVerdict, Message: "the " + string(role) + " gave no answer: its turn " + string(result.Ending) + ": " + result.Detail}
	}
}

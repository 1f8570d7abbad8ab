package lanes

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
)

// A consultation is a turn in which an agent reads a commit, writes nothing, and owes an answer.
type consultation struct {
	agentCall
	// base has the role's profile. It is also what the agent reads, unless candidate is set.
	base, candidate events.SHA
	// pinned is the base that the candidate stands on.
	pinned events.SHA
	// prompt is given the turn, once that has its folders, and the role's profile.
	prompt func(turn *bridge.Turn, profile string) (string, error)
}

// consult runs a consultation. It fails unless the agent ends its own turn.
func (j *job) consult(ctx context.Context, c consultation) (result bridge.Result, err error) {
	if c.profile, err = j.Profile(ctx, c.base, c.Role); err != nil {
		return result, err
	}
	err = j.inGateCopy(ctx, gitexec.Checkout{Head: cmp.Or(c.candidate, c.base), Base: c.pinned}, func(sh shell) (err error) {
		c.Dir, c.Temp, c.ReadOnly, c.Env = sh.copy.Dir, sh.copy.Temp, true, append(sh.env, c.Env...)
		if c.Prompt, err = c.prompt(&c.Turn, c.profile.Text); err == nil {
			result, err = j.runAgent(ctx, c.agentCall)
		}
		return err
	})
	if err != nil {
		return result, err
	}
	return result, unanswered(c.Role, result)
}

// answerTo runs a consultation, and decodes its answer.
func answerTo[T any](ctx context.Context, j *job, c consultation) (answer T, err error) {
	result, err := j.consult(ctx, c)
	if err != nil {
		return answer, err
	}
	if len(result.Answer) == 0 {
		return answer, unusable(c.Role, errors.New("its final message does not end with a JSON object"))
	}
	return answer, unusable(c.Role, json.Unmarshal(result.Answer, &answer))
}

// unusable makes a fault of what is wrong with an answer, if anything is.
func unusable(role events.Role, err error) error {
	if err == nil {
		return nil
	}
	return &events.Fault{Kind: events.FaultNoVerdict, Message: "the answer of the " + string(role) + " cannot be used: " + faultMessage(err)}
}

// unanswered turns the ending of an agent that owes an answer into the job's
// error. It is nil only if the agent ended its own turn.
func unanswered(role events.Role, result bridge.Result) error {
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

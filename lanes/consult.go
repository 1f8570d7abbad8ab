package lanes

import (
	"context"
	"encoding/json"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
)

// A consultation is a turn in which an agent reads the base, writes nothing, and owes an answer.
type consultation struct {
	agentCall
	base events.SHA
	// prompt is given the folder that holds the base's files, and the role's profile.
	prompt func(dir, profile string) (string, error)
}

// consult runs a consultation, and decodes its answer.
func consult[T any](ctx context.Context, j *job, c consultation) (answer T, err error) {
	if c.profile, err = j.Profile(ctx, c.base, c.Role); err != nil {
		return answer, err
	}
	var result bridge.Result
	err = j.inGateCopy(ctx, gitexec.Checkout{Head: gitexec.SHA(c.base)}, func(sh shell) (err error) {
		c.Dir, c.Temp, c.ReadOnly, c.Env = sh.copy.Dir, sh.copy.Temp, true, append(sh.env, c.Env...)
		if c.Prompt, err = c.prompt(c.Dir, c.profile.Text); err == nil {
			result, err = j.runAgent(ctx, c.agentCall)
		}
		return err
	})
	if err == nil {
		err = unanswered(c.Role, result)
	}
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
	return &events.Fault{Kind: events.FaultNoVerdict, Message: "the answer of the " + string(role) + " cannot be used: " + explain(err)}
}

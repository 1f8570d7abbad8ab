package lanes

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/projections"
)

// maxTroubleDetail bounds what the retro is told of one event.
const maxTroubleDetail = 1 << 10

// retro has an agent read what went wrong repeatedly, and propose profiles. It changes nothing.
func (j *job) retro(ctx context.Context) ([]events.Event, error) {
	var evidence []events.Seq
	var base events.SHA
	told := prompt.Retro{Profiles: map[events.Role]string{}}
	j.View(func(s *projections.State) {
		evidence, base, told.Fault = s.Retro.Evidence, s.Base.Commit, s.Retro.Fault
	})
	if len(evidence) == 0 {
		return nil, errUnwanted
	}
	troubles, err := j.Log.GetAll(ctx, evidence)
	if err != nil {
		return nil, err
	}
	for _, e := range troubles {
		kind, detail := projections.TroubleOf(e)
		detail = strings.ToValidUTF8(detail[:min(len(detail), maxTroubleDetail)], "")
		told.Troubles = append(told.Troubles, prompt.Trouble{Event: e.Seq, Story: e.Story, Kind: string(kind), Detail: detail})
	}
	versions := map[events.Role]string{}
	for _, role := range projections.ImprovableRoles() {
		present, err := j.Profile(ctx, base, role)
		if err != nil {
			return nil, err
		}
		told.Profiles[role], versions[role] = present.Text, present.Version
	}
	said, err := answerTo[struct{ Proposals []events.Proposal }](ctx, j, consultation{
		agentCall: agentCall{Turn: bridge.Turn{Role: events.RoleRetro, Agent: j.policy.Planner.Agent, Schema: prompt.RetroSchema()}, attempt: 1},
		base:      base,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			told.Dir, told.Profile = turn.Dir, profile
			return told.Text()
		},
	})
	if err != nil {
		return nil, err
	}
	if said.Proposals == nil {
		return nil, unusable(events.RoleRetro, errors.New(`it has no list of "proposals"`))
	}
	for i, p := range said.Proposals {
		said.Proposals[i].Replaces, said.Proposals[i].Profile = versions[p.Role], strings.TrimSpace(p.Profile)+"\n"
	}
	if err := projections.CheckProposals(said.Proposals, evidence); err != nil {
		return nil, unusable(events.RoleRetro, err)
	}
	unchanged := func(p events.Proposal) bool { return p.Profile == told.Profiles[p.Role] }
	return outcome(events.RetroProposed{Proposals: slices.DeleteFunc(said.Proposals, unchanged), Turn: *j.turn})
}

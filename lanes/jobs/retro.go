package jobs

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/lanes/fleet"
	"landfall/projections"
)

// maxTroubleDetail bounds what the retro is told of one event.
const maxTroubleDetail = 1 << 10

// retro has an agent read what went wrong repeatedly, and propose new profiles. It publishes none of them.
func retro(ctx context.Context, j *job) ([]events.Event, error) {
	var seqs []events.Seq
	var tip events.SHA
	input := prompt.Retro{Profiles: map[events.Role]string{}}
	j.env.state.View(func(s *projections.State) { seqs, tip, input.Fault = s.Retro.Evidence, s.Base.Commit, s.Retro.Fault })
	if len(seqs) == 0 {
		return nil, ErrUnwanted
	}
	troubles, err := j.env.log.GetAll(ctx, seqs)
	if err != nil {
		return nil, err
	}
	for _, e := range troubles {
		kind, detail := projections.TroubleOf(e)
		detail = strings.ToValidUTF8(detail[:min(len(detail), maxTroubleDetail)], "")
		input.Troubles = append(input.Troubles, prompt.Trouble{Event: e.Seq, Story: e.Story, Kind: string(kind), Detail: detail})
	}
	versions := map[events.Role]string{}
	for _, role := range projections.ImprovableRoles() {
		current, err := fleet.ReadProfile(ctx, j.env.repo, tip, role)
		if err != nil {
			return nil, err
		}
		input.Profiles[role], versions[role] = current.Text, current.Version
	}
	answer, err := runForAnswer[struct{ Proposals []events.Proposal }](ctx, j, readOnlyTurn{
		turn: bridge.Turn{Role: events.RoleRetro, Agent: j.env.policy.Planner.Agent, Schema: prompt.RetroSchema()}, attempt: 1, tip: tip,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			input.Dir, input.Profile = turn.Dir, profile
			return input.Text()
		},
	})
	if err != nil {
		return nil, err
	}
	if answer.Proposals == nil {
		return nil, badAnswer(events.RoleRetro, errors.New(`it has no list of "proposals"`))
	}
	for i, p := range answer.Proposals {
		answer.Proposals[i].Replaces, answer.Proposals[i].Profile = versions[p.Role], strings.TrimSpace(p.Profile)+"\n"
	}
	if err := projections.CheckProposals(answer.Proposals, seqs); err != nil {
		return nil, badAnswer(events.RoleRetro, err)
	}
	unchanged := func(p events.Proposal) bool { return p.Profile == input.Profiles[p.Role] }
	return outcome(events.RetroProposed{Proposals: slices.DeleteFunc(answer.Proposals, unchanged), Turn: *j.turn})
}

package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/lanes/boards"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/projections"
	"landfall/projections/explain"
)

// A planInput is the input of a planner's or a voter's job.
type planInput struct {
	task   projections.PlanAssignment
	detail explain.PlanDetail
	// prompt is what the planner and the voters are told.
	prompt prompt.Planning
}

func readPlanInput(ctx context.Context, j *job) (in planInput, err error) {
	wanted := false
	j.env.state.View(func(s *projections.State) { in.task, wanted = s.PlanAssignment(j.running.ID) })
	if !wanted {
		return in, ErrUnwanted
	}
	in.detail, err = fleet.ReadPlan(ctx, j.env.log, in.task.PlanView)
	in.prompt = prompt.Planning{Document: in.task.At, Objective: in.detail.Objective, PRD: in.detail.PRDText, Design: in.detail.DesignText}
	for _, x := range in.detail.Exchanges {
		in.prompt.Exchanges = append(in.prompt.Exchanges, prompt.Exchange{Question: x.Question, Answer: x.Answer})
	}
	return in, err
}

func (in planInput) turn(role events.Role, schema []byte, text func(prompt.Planning) (string, error)) readOnlyTurn {
	env := []string{"LANDFALL_PLAN=" + string(in.task.ID), "LANDFALL_DOCUMENT=" + string(in.task.At)}
	return readOnlyTurn{
		turn: bridge.Turn{Role: role, Agent: in.task.Agent, Schema: schema, Env: env}, attempt: in.task.Round, tip: in.task.Base,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			in.prompt.Dir, in.prompt.Profile = turn.Dir, profile
			return text(in.prompt)
		},
	}
}

// A plannerAnswer holds questions or, if there are none, the document that was asked for.
type plannerAnswer struct {
	Questions []string              `json:"questions"`
	PRD       string                `json:"prd"`
	Design    string                `json:"design"`
	Stories   []events.PlannedStory `json:"stories"`
}

// runPlanner has the planner write the plan's next document, or ask the questions that it needs answered first.
func runPlanner(ctx context.Context, j *job) ([]events.Event, error) {
	in, err := readPlanInput(ctx, j)
	if err != nil {
		return nil, err
	}
	task := in.task
	in.prompt.Objections, in.prompt.Stories, in.prompt.Fault = task.Objections, in.detail.Planned, task.Fault
	answer, err := runForAnswer[plannerAnswer](ctx, j, in.turn(events.RolePlanner, prompt.PlannerSchema(task.At), prompt.Planning.Planner))
	if err != nil {
		return nil, err
	}
	var data events.Data
	switch {
	case len(answer.Questions) > 0:
		data, err = events.PlanAsked{Plan: task.ID, Questions: answer.Questions, Turn: *j.turn}, projections.CheckQuestions(answer.Questions)
	case task.At == events.DocumentStories:
		breakdown := events.Breakdown{Stories: answer.Stories, Objections: task.Objections}
		data, err = events.PlanDecomposed{Plan: task.ID, Breakdown: breakdown, Turn: *j.turn}, checkBreakdown(ctx, j.env.board, in, breakdown)
	default:
		text := answer.Design
		if task.At == events.DocumentPRD {
			text = answer.PRD
		}
		draft := events.NewDraft(task.ID, task.At, strings.TrimSpace(text)+"\n")
		data, err = events.PlanDrafted{Draft: draft, Turn: *j.turn}, projections.CheckDraft(draft)
	}
	if err != nil {
		return nil, badAnswer(events.RolePlanner, err)
	}
	return outcome(data)
}

// checkBreakdown makes sure that the board can take the stories, before a person is asked about them.
func checkBreakdown(ctx context.Context, b boards.Board, in planInput, breakdown events.Breakdown) error {
	if err := projections.CheckBreakdown(breakdown); err != nil {
		return err
	}
	in.detail.Planned = breakdown.Stories
	ctx, cancel := graceful.Context(ctx) // A stop must not throw the answer away.
	defer cancel()
	format, err := b.Format(ctx, in.task.Base)
	if err != nil {
		return err
	}
	cards, err := b.Preview(ctx, in.task.Base, in.detail.Cards(boards.NextIDs(format, nil, len(breakdown.Stories))))
	for i, card := range cards {
		if len(card.Defects) > 0 {
			return errors.Newf("story %d: %s", i+1, strings.Join(card.Defects, "; "))
		}
	}
	return err
}

// vote has one voter read the design. It is told nothing of the other votes.
func vote(ctx context.Context, j *job) ([]events.Event, error) {
	in, err := readPlanInput(ctx, j)
	if err != nil {
		return nil, err
	}
	t := in.turn(events.RoleVoter, prompt.VoterSchema(), prompt.Planning.Voter)
	t.turn.Env = append(t.turn.Env, fmt.Sprint("LANDFALL_VOTER=", in.task.Voter))
	answer, err := runForAnswer[events.VoterAnswer](ctx, j, t)
	if err == nil {
		err = badAnswer(events.RoleVoter, projections.CheckVote(answer))
	}
	if err != nil {
		return nil, err
	}
	if answer.Vote == events.InFavour {
		answer.Objection = ""
	}
	return outcome(events.Vote{Plan: in.task.ID, Design: in.task.Design.Digest, Voter: in.task.Voter, VoterAnswer: answer, Turn: *j.turn})
}

package lanes

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/board"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/projections"
	"landfall/projections/explain"
)

// PlanFile returns a plan with its documents.
func (f *Fleet) PlanFile(ctx context.Context, plan projections.PlanView) (explain.PlanDetail, error) {
	history, err := f.Log.GetAll(ctx, plan.Events)
	return explain.DetailOfPlan(plan, history), err
}

// A planTask is the input of a planner's or a voter's job.
type planTask struct {
	projections.PlanAssignment
	file explain.PlanDetail
	// told is what the planner and the voters alike are told.
	told prompt.Planning
}

func (j *job) planTask(ctx context.Context) (t planTask, err error) {
	wanted := false
	if j.View(func(s *projections.State) { t.PlanAssignment, wanted = s.PlanAssignment(j.ID) }); !wanted {
		return t, errUnwanted
	}
	t.file, err = j.PlanFile(ctx, t.PlanView)
	t.told = prompt.Planning{Document: t.At, Objective: t.file.Objective, PRD: t.file.PRDText, Design: t.file.DesignText}
	for _, x := range t.file.Exchanges {
		t.told.Exchanges = append(t.told.Exchanges, prompt.Exchange{Question: x.Question, Answer: x.Answer})
	}
	return t, err
}

func (t planTask) consultation(role events.Role, schema []byte, text func(prompt.Planning) (string, error)) consultation {
	env := []string{"LANDFALL_PLAN=" + string(t.ID), "LANDFALL_DOCUMENT=" + string(t.At)}
	return consultation{
		agentCall: agentCall{Turn: bridge.Turn{Role: role, Agent: t.Agent, Schema: schema, Env: env}, attempt: t.Round},
		base:      t.Base,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			t.told.Dir, t.told.Profile = turn.Dir, profile
			return text(t.told)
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

// plan has the planner write the document in hand, or ask what it needs for that.
func (j *job) plan(ctx context.Context) ([]events.Event, error) {
	t, err := j.planTask(ctx)
	if err != nil {
		return nil, err
	}
	t.told.Objections, t.told.Stories, t.told.Fault = t.Objections, t.file.Planned, t.Fault
	said, err := answerTo[plannerAnswer](ctx, j, t.consultation(events.RolePlanner, prompt.PlannerSchema(t.At), prompt.Planning.Planner))
	if err != nil {
		return nil, err
	}
	var data events.Data
	switch {
	case len(said.Questions) > 0:
		data, err = events.PlanAsked{Plan: t.ID, Questions: said.Questions, Turn: *j.turn}, projections.CheckQuestions(said.Questions)
	case t.At == events.DocumentStories:
		breakdown := events.Breakdown{Stories: said.Stories, Objections: t.Objections}
		data, err = events.PlanDecomposed{Plan: t.ID, Breakdown: breakdown, Turn: *j.turn}, j.checkBreakdown(ctx, t, breakdown)
	default:
		text := said.Design
		if t.At == events.DocumentPRD {
			text = said.PRD
		}
		draft := events.NewDraft(t.ID, t.At, strings.TrimSpace(text)+"\n")
		data, err = events.PlanDrafted{Draft: draft, Turn: *j.turn}, projections.CheckDraft(draft)
	}
	if err != nil {
		return nil, unusable(events.RolePlanner, err)
	}
	return outcome(data)
}

// checkBreakdown makes sure that the board can take the stories, before a person is asked about them.
func (j *job) checkBreakdown(ctx context.Context, t planTask, breakdown events.Breakdown) error {
	if err := projections.CheckBreakdown(breakdown); err != nil {
		return err
	}
	t.file.Planned = breakdown.Stories
	ctx, cancel := withGrace(ctx) // A stop must not throw the answer away.
	defer cancel()
	b, err := j.Board(ctx, &j.policy, t.Base)
	if err != nil {
		return err
	}
	cards, _, err := LayOut(b, t.file.Cards(NextIDs(b, nil, len(breakdown.Stories))))
	for i, card := range cards {
		if len(card.Defects) > 0 {
			return errors.Newf("story %d: %s", i+1, strings.Join(card.Defects, "; "))
		}
	}
	return err
}

// vote has one voter read the design. It is told nothing of the other votes.
func (j *job) vote(ctx context.Context) ([]events.Event, error) {
	t, err := j.planTask(ctx)
	if err != nil {
		return nil, err
	}
	c := t.consultation(events.RoleVoter, prompt.VoterSchema(), prompt.Planning.Voter)
	c.Env = append(c.Env, fmt.Sprint("LANDFALL_VOTER=", t.Voter))
	said, err := answerTo[events.VoterAnswer](ctx, j, c)
	if err == nil {
		err = unusable(events.RoleVoter, projections.CheckVote(said))
	}
	if err != nil {
		return nil, err
	}
	if said.Vote == events.InFavour {
		said.Objection = ""
	}
	return outcome(events.Vote{Plan: t.ID, Design: t.Design.Digest, Voter: t.Voter, VoterAnswer: said, Turn: *j.turn})
}

// NextIDs returns the n ids that follow those that are taken.
func NextIDs(b *board.Board, taken []events.StoryID, n int) []events.StoryID {
	for range n {
		taken = append(taken, b.NextID(taken))
	}
	return taken[len(taken)-n:]
}

// LayOut returns the files of new stories, and the stories as those files read back.
func LayOut(b *board.Board, cards []events.Card) (read []events.Card, files map[string][]byte, err error) {
	files = make(map[string][]byte, len(cards))
	for _, card := range cards {
		edit, err := b.Write(card)
		if err != nil {
			return nil, nil, err
		}
		card, _ = b.Read(edit.Path, edit.Content)
		read, files[edit.Path] = append(read, card), edit.Content
	}
	return read, files, nil
}

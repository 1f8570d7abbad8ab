package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/logtest"
)

func numbered(all ...events.Data) (history []events.Event) {
	for i, data := range all {
		history = append(history, events.Event{Seq: events.Seq(i + 1), Actor: "ann", Data: data})
	}
	return history
}

func TestPlanDetailHasTheCurrentVersionOfEachDocument(t *testing.T) {
	view := projections.PlanView{PRD: projections.DocumentVersion{Event: 3}}
	plan := DetailOfPlan(view, numbered(
		events.PlanStarted{Objective: "refunds"},
		logtest.Drafted(events.DocumentPRD, "first"),
		events.PlanEdited{Draft: logtest.Drafted(events.DocumentPRD, "edited").Draft},
		logtest.Drafted(events.DocumentDesign, "void"),
	))
	assert.Equal(t, "refunds", plan.Objective)
	assert.Equal(t, "edited", plan.Text(events.DocumentPRD))
	assert.Empty(t, plan.Text(events.DocumentDesign))
}

func TestPlanDetailPairsAnswersWithQuestions(t *testing.T) {
	asked := events.PlanAsked{Questions: []string{"who?", "when?"}}
	for name, c := range map[string]struct {
		history []events.Event
		want    []Exchange
	}{
		"one each":    {numbered(asked, events.PlanAnswered{Answers: []string{"all", "now"}}), []Exchange{{"who?", "all", "ann"}, {"when?", "now", "ann"}}},
		"one for all": {numbered(asked, events.PlanAnswered{Answers: []string{"any"}}), []Exchange{{"who?\nwhen?", "any", "ann"}}},
		"a rejection": {
			numbered(events.Rejection{Gate: events.PRDApproval, Reason: "vague"}),
			[]Exchange{{"Why was a draft sent back at the prd gate?", "vague", "ann"}},
		},
	} {
		assert.Equal(t, c.want, DetailOfPlan(projections.PlanView{}, c.history).Exchanges, name)
	}
}

func TestPlannedStoriesBecomeDraftCards(t *testing.T) {
	plan := PlanDetail{
		PlanView: projections.PlanView{ID: "P-1", Objections: []string{"slow", "ugly"}, Design: projections.DocumentVersion{Digest: "abc"}},
		Planned:  []events.PlannedStory{{Title: "Parse"}, {Title: "Print", Notes: "Mind the sign.", DependsOn: []int{1}, Objections: []int{2}}},
	}
	assert.Equal(t, []string{"slow"}, plan.UnnamedObjections())
	assert.Equal(t, []events.Card{
		{ID: "S-7", Status: events.StatusDraft, Contract: events.Contract{Title: "Parse", Notes: "From plan P-1, design abc."}},
		{ID: "S-8", Status: events.StatusDraft, DependsOn: []events.StoryID{"S-7"}, Contract: events.Contract{
			Title: "Print", Notes: "Mind the sign.\n\nAn objection to the design still stands: ugly\n\nFrom plan P-1, design abc.",
		}},
	}, plan.Cards([]events.StoryID{"S-7", "S-8"}))
}

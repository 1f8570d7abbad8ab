package explain

import (
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections"
)

// A PlanDetail is a plan with its documents, and all that people have said about it.
type PlanDetail struct {
	projections.PlanView
	Objective  string                `json:"objective"`
	PRDText    string                `json:"prd_text,omitempty"`
	DesignText string                `json:"design_text,omitempty"`
	Planned    []events.PlannedStory `json:"planned,omitempty"`
	Exchanges  []Exchange            `json:"exchanges,omitempty"`
}

// An Exchange is a person's answer or reason, with the question that it replied to.
type Exchange struct {
	Question string       `json:"question"`
	Answer   string       `json:"answer"`
	By       events.Actor `json:"by"`
}

// DetailOfPlan returns the plan with its documents. history holds the events that v.Events lists.
func DetailOfPlan(v projections.PlanView, history []events.Event) PlanDetail {
	f := PlanDetail{PlanView: v}
	var asked []string
	take := func(e events.Event, d events.Draft) {
		switch e.Seq {
		case v.PRD.Event:
			f.PRDText = d.Text
		case v.Design.Event:
			f.DesignText = d.Text
		}
	}
	for _, e := range history {
		switch d := e.Data.(type) {
		case events.PlanStarted:
			f.Objective = d.Objective
		case events.PlanDrafted:
			take(e, d.Draft)
		case events.PlanEdited:
			take(e, d.Draft)
		case events.PlanDecomposed:
			if e.Seq == v.Breakdown.Event {
				f.Planned = d.Stories
			}
		case events.PlanAsked:
			asked = d.Questions
		case events.Vote:
			asked = []string{"The voters found no consensus on the design. How should it go on?"}
		case events.PlanAnswered:
			if len(d.Answers) != len(asked) {
				asked = slices.Repeat([]string{strings.Join(asked, "\n")}, len(d.Answers))
			}
			for i, answer := range d.Answers {
				f.Exchanges = append(f.Exchanges, Exchange{asked[i], answer, e.Actor})
			}
		case events.Rejection:
			f.Exchanges = append(f.Exchanges, Exchange{fmt.Sprintf("Why was a draft sent back at the %s gate?", d.Gate), d.Reason, e.Actor})
		}
	}
	return f
}

// Text returns the present text of the PRD or the design.
func (f PlanDetail) Text(document events.Document) string {
	if document == events.DocumentPRD {
		return f.PRDText
	}
	return f.DesignText
}

// UnnamedObjections returns the open objections to the design that none of the planned stories refers to.
func (f PlanDetail) UnnamedObjections() (unnamed []string) {
	for i, objection := range f.Objections {
		if !slices.ContainsFunc(f.Planned, func(story events.PlannedStory) bool { return slices.Contains(story.Objections, i+1) }) {
			unnamed = append(unnamed, objection)
		}
	}
	return unnamed
}

// Cards returns the plan's stories as draft cards with the given ids. Each card's notes include the objections that
// concern it.
func (f PlanDetail) Cards(ids []events.StoryID) []events.Card {
	cards := make([]events.Card, len(f.Planned))
	for i, story := range f.Planned {
		notes := []string{story.Notes}
		for _, n := range story.Objections {
			notes = append(notes, "An objection to the design still stands: "+f.Objections[n-1])
		}
		notes = append(notes, f.OriginNote()+f.Design.Digest.Short()+".")
		cards[i] = events.Card{ID: ids[i], Status: events.StatusDraft, Contract: events.Contract{
			Title: story.Title, Goal: story.Goal, Criteria: story.Criteria, Areas: story.Areas,
			Notes: strings.TrimSpace(strings.Join(notes, "\n\n")),
		}}
		for _, n := range story.DependsOn {
			cards[i].DependsOn = append(cards[i].DependsOn, ids[n-1])
		}
	}
	return cards
}

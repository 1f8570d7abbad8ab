package web

import (
	"net/http"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

func (s *Server) plans(r *http.Request) (page, error) {
	plans := readState(s.fleet, func(state *projections.State) []projections.PlanView { return state.Plans(s.fleet.Clock.Now()) })
	slices.Reverse(plans)
	return page{Title: "Plans", Section: "plans", Changes: fleetChanges, template: "plans", content: paginate(r, plans, storiesPerPage)}, nil
}

type planPage struct {
	explain.PlanDetail
	Requests []attentionCard
	// Documents are listed newest first. They are shown as Markdown source, not rendered, because the source is what is
	// approved.
	Documents []document
}

type document struct {
	projections.DocumentVersion
	Name, Text string
}

func (s *Server) plan(r *http.Request) (page, error) {
	var content planPage
	var err error
	s.fleet.View(func(state *projections.State) {
		now := s.fleet.Clock.Now()
		content.PlanView, err = state.FindPlan(events.PlanID(r.FormValue("id")), now)
		others := func(a projections.Attention) bool { return a.Subject != string(content.ID) }
		content.Requests = attentionCards(state, slices.DeleteFunc(state.Status(now).Attention, others))
	})
	if err != nil {
		return page{}, errors.Mark(err, errNotFound)
	}
	history, err := s.fleet.Events(r.Context(), content.Events)
	if err != nil {
		return page{}, err
	}
	content.PlanDetail = explain.DetailOfPlan(content.PlanView, history)
	for _, d := range []document{{content.Design, "Design", content.DesignText}, {content.PRD, "PRD", content.PRDText}} {
		if d.Digest != "" {
			content.Documents = append(content.Documents, d)
		}
	}
	return page{Title: string(content.ID) + " " + content.Title, Section: "plans", Changes: fleetChanges, template: "plan", content: content}, nil
}

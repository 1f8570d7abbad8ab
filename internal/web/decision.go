package web

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

// submitDecision appends the decision in a posted form, and returns a page with the outcome.
func (s *Server) submitDecision(r *http.Request) (page, error) {
	if err := r.ParseForm(); err != nil {
		return page{}, errors.Mark(errors.Wrap(err, "read the form"), errBadRequest)
	}
	form := r.PostForm
	stop, err := strconv.ParseUint(cmp.Or(form.Get("stop"), "0"), 10, 64)
	if err != nil {
		return page{}, errors.Mark(errors.New("the form's stop field is not an event number"), errBadRequest)
	}
	choice := projections.Choice{
		Verb: projections.Verb(form.Get("verb")), Story: events.StoryID(form.Get("story")), Stage: events.Stage(form.Get("stage")),
		Subject: form.Get("subject"), Gate: events.ApprovalGate(form.Get("gate")), Target: events.Target(form.Get("target")), Stop: events.Seq(stop),
	}
	if choice.Gate == events.ReleaseApproval && choice.Verb == projections.VerbApprove {
		info, err := s.readRelease(r.Context())
		if err != nil || info.Blocker != nil {
			return page{}, cmp.Or(err, errors.Mark(info.Blocker, projections.ErrRefused))
		}
		choice.Tag = info.Batch.Tag
	}
	text := strings.ReplaceAll(form.Get("text"), "\r\n", "\n")
	e, err := s.fleet.SubmitDecision(r.Context(), func(state *projections.State) (events.Event, error) { return state.Choose(choice, text) })
	if err != nil {
		return page{}, err
	}
	done := &notice{Message: explain.Headline(e)}
	if !s.fleet.Driving() {
		done.Hints = []string{"No daemon is running: the next `landfall drive` acts on it."}
	}
	return page{Title: "Recorded", Notice: done, template: "outcome"}, nil
}

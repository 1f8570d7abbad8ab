package web

import (
	"context"
	"net/http"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

// A releaseGate is the release with its batch.
type releaseGate struct {
	projections.ReleaseView
	Batch   projections.Batch
	Choices []projections.Choice
	// Obstacle is why the head cannot be approved, if git says that it cannot.
	Obstacle error
}

func (s *Server) readRelease(ctx context.Context) (gate releaseGate, err error) {
	s.fleet.View(func(state *projections.State) {
		gate.ReleaseView, gate.Choices = state.ReleaseView(s.fleet.Clock.Now()), state.ReleaseChoices()
	})
	gate.Batch, err = s.fleet.Batch(ctx, gate.ReleaseView)
	gate.Obstacle = s.fleet.Releasable(gate.ReleaseView, gate.Batch)
	return gate, err
}

type releasePage struct {
	releaseGate
	// Request is nil once the head is released.
	Request *request
	Steps   []step
}

// A step is one of the last promotion's commands, with the end of what it printed.
type step struct {
	events.StepResult
	Printed *transcript
}

func (s *Server) release(r *http.Request) (page, error) {
	gate, err := s.readRelease(r.Context())
	if err != nil {
		return page{}, err
	}
	content := releasePage{releaseGate: gate}
	if gate.Reason != nil {
		asked := request{Attention: projections.Attention{Subject: "Release of " + gate.Head.Short(), Wait: *gate.Reason}, Choices: gate.Choices}
		if gate.Obstacle != nil {
			asked.Message, asked.Command, asked.Choices = gate.Obstacle.Error()+"\n"+errors.FlattenHints(gate.Obstacle), "", nil
		}
		content.Request = &asked
	}
	if gate.Last != nil {
		for _, result := range gate.Last.Results {
			content.Steps = append(content.Steps, step{result, s.storedTail(r.Context(), explain.DescribeStep(result), result.Output)})
		}
	}
	return page{Title: "Release", Section: "release", Changes: fleetChanges, template: "release", content: content}, nil
}

package web

import (
	"context"
	"net/http"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

// A releaseInfo is the state of the release, with the commits that it would contain.
type releaseInfo struct {
	projections.ReleaseView
	Batch   projections.Batch
	Choices []projections.Choice
	// Blocker is set if the state of git prevents approving the head of the base.
	Blocker error
}

func (s *Server) readRelease(ctx context.Context) (info releaseInfo, err error) {
	s.fleet.View(func(state *projections.State) {
		info.ReleaseView, info.Choices = state.ReleaseView(s.fleet.Clock.Now()), state.ReleaseChoices()
	})
	info.Batch, err = s.fleet.ReleaseBatch(ctx, info.ReleaseView)
	info.Blocker = s.fleet.CheckRelease(info.ReleaseView, info.Batch)
	return info, err
}

type releasePage struct {
	releaseInfo
	// Request is nil once the head is released.
	Request *attentionCard
	Steps   []releaseStep
}

// A releaseStep is one of the last promotion's commands, with the end of what it printed.
type releaseStep struct {
	events.StepResult
	Printed *transcript
}

func (s *Server) release(r *http.Request) (page, error) {
	info, err := s.readRelease(r.Context())
	if err != nil {
		return page{}, err
	}
	content := releasePage{releaseInfo: info}
	if info.Reason != nil {
		card := attentionCard{Attention: projections.Attention{Subject: "Release of " + info.Head.Short(), Wait: *info.Reason}, Choices: info.Choices}
		if info.Blocker != nil {
			card.Message, card.Command, card.Choices = info.Blocker.Error()+"\n"+errors.FlattenHints(info.Blocker), "", nil
		}
		content.Request = &card
	}
	if info.Last != nil {
		for _, result := range info.Last.Results {
			content.Steps = append(content.Steps, releaseStep{result, s.storedTail(r.Context(), explain.DescribeStep(result), result.Output)})
		}
	}
	return page{Title: "Release", Section: "release", Changes: fleetChanges, template: "release", content: content}, nil
}

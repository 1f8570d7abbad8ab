package forgesync

import (
	"context"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/internal/forge"
	"landfall/projections"
	"landfall/projections/explain"
)

// resumeReply is the comment that resumes a story. It is never taken as an answer.
const resumeReply = "/resume"

// syncStop comments on a stopped story's pull request and issue, and acts on the first reply that can end the stop.
func (s *Syncer) syncStop(ctx context.Context, client *forge.Client, stop projections.StopNotice) error {
	for _, number := range []int{stop.Pull, s.fleet.Board(s.policy).Issue(stop.Story)} {
		if number == 0 {
			continue
		}
		key := forge.KeyOf(s.fleet.Ledger.LogID(), stop.Stop, stop.Code)
		replies, err := client.CommentOnce(ctx, number, key, func() (string, error) { return s.stopComment(ctx, stop) })
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if resumes := strings.EqualFold(reply.Text, resumeReply); resumes && stop.Resumable {
				return s.appendDecision(ctx, reply.Actor, stop.Story, events.Resumed{})
			} else if !resumes && stop.Answerable {
				return s.appendDecision(ctx, reply.Actor, stop.Story, events.Answer{Stop: stop.Stop, Question: stop.Message, Text: reply.Text})
			}
		}
	}
	return nil
}

func (s *Syncer) stopComment(ctx context.Context, stop projections.StopNotice) (string, error) {
	text := fmt.Sprintf("Landfall has stopped work on this story (`%s`).\n\n%s", stop.Code, forge.Quote(stop.Message))
	if stop.Code == projections.WaitCode(events.ReasonBlocked) {
		story, err := s.fleet.FetchStoryDetail(ctx, s.policy, stop.Story)
		if err != nil {
			return "", err
		}
		text += "\nWhat became of each attempt:\n\n" + forge.Quote(explain.RetryBrief(story.Tries, forge.MaxQuote))
	}
	if stop.Answerable {
		text += "\nThe next comment here by someone with write access is taken as the answer."
	}
	if stop.Resumable {
		text += "\nA comment of `" + resumeReply + "` by someone with write access takes the story up again."
	}
	return text + "\nIn a terminal:\n\n" + forge.Quote(stop.Command), nil
}

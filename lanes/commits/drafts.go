package commits

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"landfall/events"
	"landfall/internal/message"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// QueueDraft is the message of the commit that marks stories ready.
func QueueDraft(stories []events.StoryID) message.Draft {
	return message.Draft{Type: message.Chore, Subject: "Queue " + wording.List(stories)}
}

// BoardDraft is the message of a commit that only changes the statuses of stories.
func BoardDraft(stories []events.StoryID) message.Draft {
	return message.Draft{Type: message.Chore, Subject: "Update the status of " + wording.List(stories), Plain: "Advance the board: " + wording.List(stories)}
}

// StoryTrailers returns the trailers of the commit that lands or reverts a story.
func (w Writer) StoryTrailers(entry projections.TrainEntry, head trailer.LogHead) (trailers []string) {
	if w.Policy.Board.OnForge() {
		trailers = append(trailers, trailer.KeyRefs+": #"+string(entry.Story))
	}
	for _, agent := range entry.Agents {
		trailers = append(trailers, trailer.ForAgent(agent))
	}
	return append(trailers, trailer.KeyStory+": "+string(entry.Story), head.String())
}

// StoryMessages returns the messages that a story's commit on tip may have, without trailers and the best first. That
// is only the one which was proposed, if there is one. Otherwise they are made from its title, or from the landing that it reverts.
func (w Writer) StoryMessages(ctx context.Context, tip events.SHA, entry projections.TrainEntry) ([]string, error) {
	if proposed := message.Clean(entry.Message); proposed != "" {
		return []string{proposed}, nil
	}
	conventions, err := w.conventions(ctx, tip)
	if err != nil {
		return nil, err
	}
	if prefix := (message.Convention{Prefix: w.Policy.Merge.SubjectPrefix}); prefix.Prefix != "" {
		conventions = append(conventions, prefix)
	}
	if entry.Reverts != "" {
		return inEach(conventions, w.revertDrafts(ctx, entry)...), nil
	}
	draft := message.Draft{Type: message.TypeOf(events.Contract{Labels: entry.Labels}), Subject: message.Clean(entry.Title)}
	if draft.Subject == "" {
		draft.Subject = "Land " + string(entry.Story)
	} else if !w.Policy.Merge.Squashes() {
		draft.Plain = fmt.Sprintf("Land %s: %s", entry.Story, draft.Subject)
	}
	// Some hooks refuse a capital after the type, even in a name.
	first, rest, _ := strings.Cut(draft.Subject, " ")
	lower := message.Draft{Type: draft.Type, Subject: strings.ToLower(first) + " " + rest}.In(message.Convention{Conventional: true})
	texts := inEach(conventions, draft)
	if !slices.Contains(texts, lower) {
		texts = append(texts, lower)
	}
	return texts, nil
}

// revertDrafts returns messages for a revert. The first is in the form by which changelog tools find the commit that it undoes.
func (w Writer) revertDrafts(ctx context.Context, entry projections.TrainEntry) []message.Draft {
	short := message.Draft{
		Type: message.Revert, Subject: "Undo " + string(entry.Story), Plain: "Revert " + string(entry.Story), Body: "This reverts commit " + string(entry.RevertsOnBase) + ".",
	}
	landing, err := w.Repo.Commit(ctx, entry.Reverts)
	if err != nil {
		return []message.Draft{short}
	}
	onBase, err := w.Repo.Commit(ctx, entry.RevertsOnBase)
	if err != nil || !slices.Equal(trailer.Landings(onBase), trailer.Landings(landing)) {
		short.Body = fmt.Sprintf("This reverts the change of %s, which was part of commit %s.", entry.Story, entry.RevertsOnBase.Short())
	}
	full := short
	full.Subject = message.Subject(landing.Message)
	full.Plain = `Revert "` + full.Subject + `"`
	if full.Subject == fmt.Sprintf("Land %s: %s", entry.Story, entry.Title) {
		full.Subject, full.Plain = entry.Title, fmt.Sprintf("Revert %s: %s", entry.Story, entry.Title)
	}
	return []message.Draft{full, short}
}

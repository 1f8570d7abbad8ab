package forge

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/truncate"
)

// clockSlack is how far the forge's clock may be behind ours.
const clockSlack = time.Hour

// Create opens a story's issue as a draft, unless one with that key has been opened since the given time.
func (b Board) Create(ctx context.Context, key Key, since time.Time, card events.Card) (events.Card, error) {
	text, err := b.parser.WriteIssue(card)
	if err != nil {
		return card, err
	}
	if len(text.Body) > maxBody {
		return card, errors.WithHint(errors.Newf("%q is longer than an issue can be", text.Title), "move the detail to a file, and link to it")
	}
	i, err := b.findByKey(ctx, key, since)
	if err == nil && i.Number == 0 {
		request := github.CreateIssueRequest{Title: strings.ToValidUTF8(truncate.Bytes(text.Title, maxTitle), ""), Body: new(key.withMarker(text.Body))}
		err = b.call(ctx, http.MethodPost, "/issues", request, &i)
	}
	if err == nil && i.State != closed && i.label(b.settings.ReadyLabel) == nil {
		err = b.addLabels(ctx, &i, append(text.Labels, b.settings.DraftLabel)...)
	}
	return b.read(i, everyLabel), err
}

// findByKey returns the issue that has the key's marker, or a zero issue.
func (b Board) findByKey(ctx context.Context, key Key, since time.Time) (issue, error) {
	recent, err := list[issue](ctx, b.Client, "/issues", url.Values{"state": {"all"}, "since": {since.Add(-clockSlack).UTC().Format(time.RFC3339)}})
	for _, i := range recent {
		if ours, err := b.hasMarker(ctx, key, i.Body, i.User); ours || err != nil {
			return i, err
		}
	}
	return issue{}, err
}

// PreviewReady returns the card that an issue would have with the ready label, or an error if it cannot be queued. It
// changes nothing.
func (b Board) PreviewReady(ctx context.Context, id events.StoryID) (events.Card, error) {
	i, err := b.issue(ctx, IssueNumber(id))
	if isGone(err) || err == nil && (i.PullRequest != nil || i.State == closed) {
		return events.Card{}, errors.WithHint(errors.Newf("%s has no open issue %s", b.Client, id), "name a story by its issue's number")
	}
	if err != nil {
		return events.Card{}, err
	}
	if trusted, err := b.hasWriteAccess(ctx, i.User, forDecision); !trusted || err != nil {
		return events.Card{}, errors.CombineErrors(err, errors.WithHint(
			errors.Newf("%s was opened by someone without write access", i.URL), "copy it into an issue of your own"))
	}
	card := b.read(i, everyLabel)
	if len(card.Defects) > 0 {
		return card, errors.WithHint(errors.Newf("%s is not ready: %s", id, strings.Join(card.Defects, "; ")), "fix the issue, and run this again")
	}
	card.Status, card.StatusName = events.StatusReady, b.settings.ReadyLabel
	return card, nil
}

// SetStatus gives an issue a status. Its requests are ordered so that a reader never finds the issue off the board, or
// ready when it is not meant to be.
func (b Board) SetStatus(ctx context.Context, id events.StoryID, status events.Status) error {
	i, err := b.issue(ctx, IssueNumber(id))
	if err != nil {
		return err
	}
	setState := func(state string) error {
		update := github.UpdateIssueRequest{State: &state}
		if state == closed && i.abandoned() {
			update.StateReason = new("completed")
		} else if i.State == state {
			return nil
		}
		return b.call(ctx, http.MethodPatch, fmt.Sprintf("/issues/%d", i.Number), update, nil)
	}
	draft, ready := b.settings.DraftLabel, b.settings.ReadyLabel
	if status == events.StatusDone {
		if err := setState(closed); err != nil {
			return err
		}
		return b.removeLabels(ctx, i, ready, draft)
	}
	on, off := draft, ready
	if status == events.StatusReady {
		on, off = ready, draft
	}
	if err := b.addLabels(ctx, &i, on); err != nil {
		return err
	}
	if err := b.removeLabels(ctx, i, off); err != nil {
		return err
	}
	return setState("open")
}

// MarkPaused adds the paused label to the issues of these stories, and removes it from all others.
func (b Board) MarkPaused(ctx context.Context, paused []events.StoryID) error {
	marked, err := b.labelled(ctx, "all", PausedLabel)
	if err != nil {
		return err
	}
	for _, i := range marked {
		if !slices.Contains(paused, i.id()) {
			err = errors.CombineErrors(err, b.removeLabels(ctx, i, PausedLabel))
		}
	}
	for _, id := range paused {
		if !slices.ContainsFunc(marked, func(i issue) bool { return i.id() == id }) {
			err = errors.CombineErrors(err, b.addLabels(ctx, &issue{Number: IssueNumber(id)}, PausedLabel))
		}
	}
	return err
}

// addLabels adds labels to an issue, and first creates those that the repository lacks.
func (c *Client) addLabels(ctx context.Context, i *issue, names ...string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return i.label(name) != nil })
	if len(names) == 0 {
		return nil
	}
	existing, err := list[*github.Label](ctx, c, "/labels", nil)
	for _, name := range names {
		if err == nil && (issue{Labels: existing}).label(name) == nil {
			err = c.call(ctx, http.MethodPost, "/labels", github.CreateIssueLabelRequest{Name: name, Color: new("c5def5")}, nil)
		}
	}
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, fmt.Sprintf("/issues/%d/labels", i.Number), map[string][]string{"labels": names}, &i.Labels)
}

func (c *Client) removeLabels(ctx context.Context, i issue, names ...string) error {
	for _, name := range names {
		if label := i.label(name); label != nil {
			err := c.call(ctx, http.MethodDelete, fmt.Sprintf("/issues/%d/labels/%s", i.Number, c.dialect.labelKey(label)), nil, nil)
			if err != nil && !isGone(err) {
				return err
			}
		}
	}
	return nil
}

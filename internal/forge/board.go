package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/board"
)

// PausedLabel is on the issue of each story that is paused or blocked.
const PausedLabel = "landfall:paused"

// A Board is a repository's issues, read as stories. A story's id is its issue's number.
type Board struct {
	*Client
	settings events.Board
	words    *board.Board
}

// Board returns the board that the settings' labels make of the issues.
func (c *Client) Board(settings events.Board) Board { return Board{c, settings, board.ForIssues()} }

// An issue holds what is read of one. Both forges give these fields alike.
type issue struct {
	Number             int
	Title, Body, State string
	StateReason        string `json:"state_reason"`
	URL                string `json:"html_url"`
	User               *github.User
	Labels             []*github.Label
	// PullRequest is set for a pull request, which the forges list among the issues.
	PullRequest *struct{} `json:"pull_request"`
}

func (i issue) id() events.StoryID { return events.StoryID(strconv.Itoa(i.Number)) }

func (i issue) abandoned() bool {
	return i.State == closed && (i.StateReason == "not_planned" || i.StateReason == "duplicate")
}

func (i issue) label(name string) *github.Label {
	for _, label := range i.Labels {
		if strings.EqualFold(label.Name, name) {
			return label
		}
	}
	return nil
}

// IssueNumber returns the number of the issue that is a story, or 0 for the id of any other story.
func IssueNumber(id events.StoryID) int {
	number, _ := strconv.ParseUint(strings.TrimPrefix(string(id), "#"), 10, 31)
	return int(number)
}

// issue gives errGone also for one that has been moved to another repository.
func (c *Client) issue(ctx context.Context, number int) (found issue, err error) {
	err = c.call(ctx, http.MethodGet, fmt.Sprintf("/issues/%d", number), nil, &found)
	if err == nil && found.Number != number {
		err = errGone
	}
	return found, err
}

// labelled returns the issues in a state that have a label.
func (c *Client) labelled(ctx context.Context, state, label string) ([]issue, error) {
	// Gitea takes a label that does not exist for no filter at all.
	issues, err := list[issue](ctx, c, "/issues", url.Values{"state": {state}, "labels": {label}})
	return slices.DeleteFunc(issues, func(i issue) bool { return i.PullRequest != nil || i.label(label) == nil }), err
}

// Cards returns the whole board, given what it was last known to be: the open
// issues that have the draft or the ready label, those that were closed while they had, and what they depend on.
func (b Board) Cards(ctx context.Context, known []events.Card) ([]events.Card, error) {
	last, now := map[int]events.Card{}, map[int]events.Card{}
	for _, card := range known {
		if strings.HasSuffix(card.Path, "/issues/"+string(card.ID)) {
			last[IssueNumber(card.ID)] = card
		}
	}
	for _, label := range []string{b.settings.ReadyLabel, b.settings.DraftLabel} {
		issues, err := b.labelled(ctx, "open", label)
		if err != nil {
			return nil, err
		}
		for _, i := range issues {
			if now[i.Number], err = b.card(ctx, i, last[i.Number]); err != nil {
				return nil, err
			}
		}
	}
	// A listing can skip an issue when pages shift under it, so none leaves the board unasked.
	for number, card := range last {
		if _, listed := now[number]; !listed && card.Status == events.StatusDone {
			now[number] = card
		} else if !listed && (card.Status != events.StatusOther || isHeld(card)) {
			if err := b.lookUp(ctx, number, last, now, false); err != nil {
				return nil, err
			}
		}
	}
	for _, card := range slices.Collect(maps.Values(now)) {
		for _, id := range card.DependsOn {
			if _, listed := now[IssueNumber(id)]; !listed {
				if err := b.lookUp(ctx, IssueNumber(id), last, now, true); err != nil {
					return nil, err
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(now), func(x, y events.Card) int { return IssueNumber(x.ID) - IssueNumber(y.ID) }), nil
}

// lookUp reads one issue into now. One that is no story is left out, unless a story needs it, or it was queued and is held.
func (b Board) lookUp(ctx context.Context, number int, last, now map[int]events.Card, needed bool) error {
	i, err := b.issue(ctx, number)
	if isGone(err) || err == nil && i.PullRequest != nil {
		return nil
	}
	var card events.Card
	if err == nil {
		card, err = b.card(ctx, i, last[number])
	}
	if err == nil && (needed || card.Status != events.StatusOther || isHeld(card) && i.label(b.settings.ReadyLabel) != nil) {
		now[number] = card
	}
	return err
}

// bare returns a card that holds none of its issue's text.
func bare(i issue, last events.Card, status events.Status, name string) events.Card {
	card := events.Card{Path: i.URL, ID: i.id(), Status: status, StatusName: name}
	card.Title = last.Title
	if card.Title == "" {
		card.Title = fmt.Sprintf("Issue %d", i.Number)
	}
	return card
}

// held returns the card of an issue that a person must see to before it can be worked on.
func held(i issue, last events.Card, format string, args ...any) events.Card {
	card := bare(i, last, events.StatusOther, "held")
	card.Defects = []string{i.URL + ": " + fmt.Sprintf(format, args...)}
	return card
}

func isHeld(card events.Card) bool { return card.Status == events.StatusOther && len(card.Defects) > 0 }

// card reads an issue. The forge does not say who edited a body, but only its
// author and people with write access can: so the author must have that too.
func (b Board) card(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	ready := i.label(b.settings.ReadyLabel) != nil
	switch {
	case i.State == closed:
		return b.vetClose(ctx, i, last)
	case !ready && i.label(b.settings.DraftLabel) == nil:
		return bare(i, last, events.StatusOther, "open, and not labelled"), nil
	case last.Status == events.StatusDone:
		if again, err := b.isWantedAgain(ctx, i); !again || err != nil {
			return last, err
		}
	}
	card := b.read(i, everyLabel)
	changed := !reflect.DeepEqual(card, last)
	maxAge := forReading
	if ready && changed {
		maxAge = forDecision
	}
	switch trusted, err := b.writes(ctx, i.User, maxAge); {
	case err != nil:
		return card, err
	case !trusted && ready:
		return held(i, last, "%s opened it and can edit it, but has no write access: copy it into an issue of your own", i.User.GetLogin()), nil
	case !trusted:
		return bare(i, last, events.StatusOther, "opened by someone without write access"), nil
	case changed && (ready || isHeld(last)):
		return b.vet(ctx, i, last)
	default:
		return card, nil
	}
}

func everyLabel(string) bool { return true }

// read returns an issue's story, with those of its labels that count.
func (b Board) read(i issue, counts func(label string) bool) events.Card {
	text := board.Issue{ID: i.id(), URL: i.URL, Title: i.Title, Body: withoutMarkers(i.Body)}
	own := []string{b.settings.ReadyLabel, b.settings.DraftLabel, PausedLabel}
	for _, label := range i.Labels {
		if !(events.Contract{Labels: own}).HasLabel(label.Name) && counts(label.Name) {
			text.Labels = append(text.Labels, label.Name)
		}
	}
	slices.Sort(text.Labels)
	card := b.words.ReadIssue(text)
	card.Status, card.StatusName = events.StatusDraft, b.settings.DraftLabel
	if i.label(b.settings.ReadyLabel) != nil {
		card.Status, card.StatusName = events.StatusReady, b.settings.ReadyLabel
	}
	return card
}

// vetClose reads a closed issue. Its author can close it, with whatever access, and that must not release what depends on it.
func (b Board) vetClose(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	history, err := b.dialect.history(ctx, i.Number)
	if err != nil {
		return last, err
	}
	_, others := lastActors(history)
	switch trusted, err := b.writes(ctx, others[closed], forDecision); {
	case err != nil:
		return last, err
	case !trusted:
		return held(i, last, "it was closed by %s, who has no write access: reopen it, and close it yourself if that is right",
			cmp.Or(others[closed].GetLogin(), "someone")), nil
	case i.abandoned():
		return bare(i, last, events.StatusOther, "closed, and not done"), nil
	default:
		return bare(i, last, events.StatusDone, closed), nil
	}
}

// isWantedAgain reports whether someone with write access is behind the return of an issue that was done.
func (b Board) isWantedAgain(ctx context.Context, i issue) (bool, error) {
	history, err := b.dialect.history(ctx, i.Number)
	labels, others := lastActors(history)
	if _, back := others[reopened]; !back || err != nil {
		return false, err // The listing is older than the close. Taken at its word, it would have the story delivered again.
	}
	if trusted, err := b.writes(ctx, others[reopened], forDecision); trusted || err != nil {
		return trusted, err
	}
	return b.writes(ctx, labels[strings.ToLower(b.settings.ReadyLabel)], forDecision)
}

// vet reads an issue by its history: only people with write access can queue it, reopen it, or give it a label that counts.
func (b Board) vet(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	history, err := b.dialect.history(ctx, i.Number)
	if err != nil {
		return last, err
	}
	labels, others := lastActors(history)
	trusted := func(user *github.User) bool {
		if err != nil {
			return false
		}
		var writes bool
		writes, err = b.writes(ctx, user, forDecision)
		return writes
	}
	card := b.read(i, func(label string) bool { return trusted(labels[strings.ToLower(label)]) })
	for _, event := range []string{reopened, renamed} {
		if user, happened := others[event]; happened && !trusted(user) {
			return held(i, last, "it was %s by %s, who has no write access: do that again yourself", event, user.GetLogin()), err
		}
	}
	if label := b.settings.ReadyLabel; card.Status == events.StatusReady && !trusted(labels[strings.ToLower(label)]) {
		return held(i, last, "%s was not put on by someone with write access: take it off, and put it on again", label), err
	}
	return card, err
}

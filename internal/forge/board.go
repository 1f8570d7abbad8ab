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
	parser   *board.Board
}

// Board returns the board of the issues that have the labels in settings.
func (c *Client) Board(settings events.Board) Board { return Board{c, settings, board.ForIssues()} }

// An issue has the fields of an issue that Landfall reads. GitHub and Gitea name them alike.
type issue struct {
	Number             int
	Title, Body, State string
	StateReason        string `json:"state_reason"`
	URL                string `json:"html_url"`
	User               *github.User
	Labels             []*github.Label
	// PullRequest is set for a pull request, which the forges list among the issues.
	PullRequest *struct{} `json:"pull_request"`
	// Links counts the issues that block it, whether open or closed. Only GitHub sets it.
	Links struct {
		BlockedBy int `json:"total_blocked_by"`
	} `json:"issue_dependencies_summary"`

	// blockers cost a request, so they are read only for an issue that is ready.
	blockers []blocker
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

// issue fetches one issue. It returns errGone if the issue does not exist, or was moved to another repository.
func (c *Client) issue(ctx context.Context, number int) (found issue, err error) {
	err = c.call(ctx, http.MethodGet, fmt.Sprintf("/issues/%d", number), nil, &found)
	if err == nil && found.Number != number {
		err = errGone
	}
	return found, err
}

// labelled returns the issues in a state that have a label.
func (c *Client) labelled(ctx context.Context, state, label string) ([]issue, error) {
	// Gitea ignores a filter for a label that does not exist, so the result is filtered again here.
	issues, err := list[issue](ctx, c, "/issues", url.Values{"state": {state}, "labels": {label}})
	return slices.DeleteFunc(issues, func(i issue) bool { return i.PullRequest != nil || i.label(label) == nil }), err
}

// Cards returns the whole board: the open issues that have the draft or the ready label, the known stories whose issues
// have since been closed, and the issues that any of them depend on. Known is the board as it was last read.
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
	// A listing can skip an issue if the pages shift while it is read. So an issue that is missing from it is fetched
	// by number before it is dropped from the board.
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

// lookUp fetches one issue, and adds its card to now. An issue that is not a story is left out, unless needed is set or
// it has the ready label and is held.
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

// cardWithoutText returns a card that holds none of its issue's text.
func cardWithoutText(i issue, last events.Card, status events.Status, name string) events.Card {
	card := events.Card{Path: i.URL, ID: i.id(), Status: status, StatusName: name}
	card.Title = last.Title
	if card.Title == "" {
		card.Title = fmt.Sprintf("Issue %d", i.Number)
	}
	return card
}

// heldCard returns the card of an issue that cannot be worked on until a person has fixed the given defect.
func heldCard(i issue, last events.Card, format string, args ...any) events.Card {
	card := cardWithoutText(i, last, events.StatusOther, "held")
	card.Defects = []string{i.URL + ": " + fmt.Sprintf(format, args...)}
	return card
}

func isHeld(card events.Card) bool { return card.Status == events.StatusOther && len(card.Defects) > 0 }

// card returns the card for an issue. Its author must have write access, because the forge does not say who edited a
// body, and both the author and people with write access can.
func (b Board) card(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	ready := i.label(b.settings.ReadyLabel) != nil
	switch {
	case i.State == closed:
		return b.closedCard(ctx, i, last)
	case !ready && i.label(b.settings.DraftLabel) == nil:
		return cardWithoutText(i, last, events.StatusOther, "open, and not labelled"), nil
	case last.Status == events.StatusDone:
		if again, err := b.isWantedAgain(ctx, i); !again || err != nil {
			return last, err
		}
	}
	if ready {
		var err error
		if i.blockers, err = b.blockers(ctx, i); err != nil {
			return last, err
		}
	}
	card := b.read(i, everyLabel)
	changed := !reflect.DeepEqual(card, last)
	maxAge := forReading
	if ready && changed {
		maxAge = forDecision
	}
	trusted, err := b.hasWriteAccess(ctx, i.User, maxAge)
	switch {
	case err != nil:
		return card, err
	case !trusted && ready:
		return heldCard(i, last, "%s opened it and can edit it, but has no write access: copy it into an issue of your own", i.User.GetLogin()), nil
	case !trusted:
		return cardWithoutText(i, last, events.StatusOther, "opened by someone without write access"), nil
	case changed && (ready || isHeld(last)):
		return b.verifiedCard(ctx, i, last)
	default:
		return card, nil
	}
}

func everyLabel(string) bool { return true }

// read parses an issue's story. It includes only the labels for which counts returns true.
func (b Board) read(i issue, counts func(label string) bool) events.Card {
	text := board.Issue{ID: i.id(), URL: i.URL, Title: i.Title, Body: withoutMarkers(i.Body)}
	own := []string{b.settings.ReadyLabel, b.settings.DraftLabel, PausedLabel}
	for _, label := range i.Labels {
		if !(events.Contract{Labels: own}).HasLabel(label.Name) && counts(label.Name) {
			text.Labels = append(text.Labels, label.Name)
		}
	}
	slices.Sort(text.Labels)
	card := withBlockers(b.parser.ReadIssue(text), i)
	card.Status, card.StatusName = events.StatusDraft, b.settings.DraftLabel
	if i.label(b.settings.ReadyLabel) != nil {
		card.Status, card.StatusName = events.StatusReady, b.settings.ReadyLabel
	}
	return card
}

// closedCard returns the card for a closed issue. It is done only if someone with write access closed it: an author can
// close their issue without any access, and that must not unblock the stories that depend on it.
func (b Board) closedCard(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	history, err := b.dialect.history(ctx, i.Number)
	if err != nil {
		return last, err
	}
	_, others := lastActors(history)
	trusted, err := b.hasWriteAccess(ctx, others[closed], forDecision)
	switch {
	case err != nil:
		return last, err
	case !trusted:
		return heldCard(i, last, "it was closed by %s, who has no write access: reopen it, and close it yourself if that is right",
			cmp.Or(others[closed].GetLogin(), "someone")), nil
	case i.abandoned():
		return cardWithoutText(i, last, events.StatusOther, "closed, and not done"), nil
	default:
		return cardWithoutText(i, last, events.StatusDone, closed), nil
	}
}

// isWantedAgain reports whether an issue that was done has been reopened, or labelled ready again, by someone with write access.
func (b Board) isWantedAgain(ctx context.Context, i issue) (bool, error) {
	history, err := b.dialect.history(ctx, i.Number)
	labels, others := lastActors(history)
	if _, back := others[reopened]; !back || err != nil {
		return false, err // The listing predates the close. Trusting it would deliver the story a second time.
	}
	if trusted, err := b.hasWriteAccess(ctx, others[reopened], forDecision); trusted || err != nil {
		return trusted, err
	}
	return b.hasWriteAccess(ctx, labels[strings.ToLower(b.settings.ReadyLabel)], forDecision)
}

// verifiedCard returns the card for an issue after checking its history. Only people with write access may queue,
// reopen or rename it, and only the labels that they added count.
func (b Board) verifiedCard(ctx context.Context, i issue, last events.Card) (events.Card, error) {
	history, err := b.dialect.history(ctx, i.Number)
	if err != nil {
		return last, err
	}
	labels, others := lastActors(history)
	trusted := func(user *github.User) bool {
		if err != nil {
			return false
		}
		var hasWriteAccess bool
		hasWriteAccess, err = b.hasWriteAccess(ctx, user, forDecision)
		return hasWriteAccess
	}
	if i.label(b.settings.ReadyLabel) != nil {
		i.blockers = append(i.blockers, wronglyUnlinked(history, trusted)...)
	}
	card := b.read(i, func(label string) bool { return trusted(labels[strings.ToLower(label)]) })
	for _, event := range []string{reopened, renamed} {
		if user, happened := others[event]; happened && !trusted(user) {
			return heldCard(i, last, "it was %s by %s, who has no write access: do that again yourself", event, user.GetLogin()), err
		}
	}
	if label := b.settings.ReadyLabel; card.Status == events.StatusReady && !trusted(labels[strings.ToLower(label)]) {
		return heldCard(i, last, "%s was not put on by someone with write access: take it off, and put it on again", label), err
	}
	return card, err
}

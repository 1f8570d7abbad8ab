package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
	"landfall/internal/truncate"
)

// maxObjection bounds what a reviewer's words add to a retry brief, in bytes.
const maxObjection = 16 << 10

// A Review is the last word of one approver.
type Review struct {
	Login    string
	Approves bool

	id   int64
	body string
}

type reviewReply struct {
	ID          int64
	User        *github.User
	Body, State string
	Commit      events.SHA `json:"commit_id"`
	// Dismissed is Gitea's. GitHub changes the state.
	Dismissed bool
}

// Reviews returns, for each of the approvers who has write access, the review
// that stands for a commit. A mere comment leaves an earlier review standing; a dismissal does not.
func (c *Client) Reviews(ctx context.Context, number int, commit events.SHA, approvers []string) (reviews []Review, err error) {
	replies, err := list[reviewReply](ctx, c, fmt.Sprintf("/pulls/%d/reviews", number), nil)
	if err != nil {
		return nil, err
	}
	last := map[string]reviewReply{}
	for _, reply := range replies {
		login := reply.User.GetLogin()
		if slices.Contains([]string{"APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED"}, reply.State) &&
			slices.ContainsFunc(approvers, func(approver string) bool { return strings.EqualFold(approver, login) }) {
			last[login] = reply
		}
	}
	for _, login := range slices.Sorted(maps.Keys(last)) {
		reply := last[login]
		if reply.Commit != commit || reply.Dismissed || reply.State == "DISMISSED" {
			continue
		}
		if trusted, err := c.writes(ctx, reply.User, forDecision); err != nil {
			return nil, err
		} else if trusted {
			reviews = append(reviews, Review{Login: login, Approves: reply.State == "APPROVED", id: reply.ID, body: reply.Body})
		}
	}
	return reviews, nil
}

// RequestedChanges returns what a review asks for, with its remarks on single lines.
func (c *Client) RequestedChanges(ctx context.Context, number int, review Review) (string, error) {
	remarks, err := list[struct {
		Path, Body string
		User       *github.User
	}](ctx, c, fmt.Sprintf("/pulls/%d/reviews/%d/comments", number, review.id), nil)
	text := ownWords(review.body)
	for _, remark := range remarks {
		if remark.User.GetLogin() == review.Login {
			text += "\n" + remark.Path + ": " + ownWords(remark.Body)
		}
	}
	return cmp.Or(truncate.Bytes(strings.TrimSpace(text), maxObjection), "changes were requested, with no comment"), err
}

// Checks returns the names of a commit's checks and statuses that have yet to end, and of those that failed.
// One that is required is pending until it has reported.
func (c *Client) Checks(ctx context.Context, commit events.SHA, required []string) (pending, failed []string, err error) {
	// The result is in the state on GitHub, and in the status on Gitea.
	type status struct{ Context, State, Status string }
	statuses, err := listIn(ctx, c, "/commits/"+string(commit)+"/status", nil,
		func(page struct{ Statuses []status }) ([]status, bool) { return page.Statuses, true })
	if err != nil {
		return nil, nil, err
	}
	runs, err := c.dialect.checkRuns(ctx, commit)
	for _, run := range runs {
		statuses = append(statuses, status{Context: run.GetName(), State: cmp.Or(run.GetConclusion(), "pending")})
	}
	for _, name := range required {
		if !slices.ContainsFunc(statuses, func(s status) bool { return s.Context == name }) {
			pending = append(pending, name)
		}
	}
	for _, s := range statuses {
		switch name := truncate.Bytes(s.Context, maxTitle); cmp.Or(s.State, s.Status) {
		case "success", "neutral", "skipped":
		case "pending":
			pending = append(pending, name)
		default:
			failed = append(failed, name)
		}
	}
	slices.Sort(pending)
	slices.Sort(failed)
	return pending, failed, err
}

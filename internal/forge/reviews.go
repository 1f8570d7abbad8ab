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

// maxObjection bounds how many bytes of a review are added to the brief for the next attempt.
const maxObjection = 16 << 10

// A Review is the latest approval or request for changes by one approver.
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
	// Dismissed is set by Gitea. GitHub sets State to DISMISSED instead.
	Dismissed bool
}

// Reviews returns the current review of a commit by each of the approvers who has write access. A later comment does
// not replace a review, but a dismissal cancels it.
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
		if trusted, err := c.hasWriteAccess(ctx, reply.User, forDecision); err != nil {
			return nil, err
		} else if trusted {
			reviews = append(reviews, Review{Login: login, Approves: reply.State == "APPROVED", id: reply.ID, body: reply.Body})
		}
	}
	return reviews, nil
}

// RequestedChanges returns the text of a review, followed by its inline comments.
func (c *Client) RequestedChanges(ctx context.Context, number int, review Review) (string, error) {
	remarks, err := list[struct {
		Path, Body string
		User       *github.User
	}](ctx, c, fmt.Sprintf("/pulls/%d/reviews/%d/comments", number, review.id), nil)
	text := withoutQuotes(review.body)
	for _, remark := range remarks {
		if remark.User.GetLogin() == review.Login {
			text += "\n" + remark.Path + ": " + withoutQuotes(remark.Body)
		}
	}
	return cmp.Or(truncate.Bytes(strings.TrimSpace(text), maxObjection), "changes were requested, with no comment"), err
}

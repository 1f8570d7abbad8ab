package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
)

// A Pull is a pull request.
type Pull struct {
	Number           int
	URL, Title, Body string
	State            events.PullState
	Head             events.SHA
	// Base is the branch that it is aimed at.
	Base string
	// Conflicts is set once the forge has found that it cannot be merged. A listing does not say.
	Conflicts bool
}

// A pullReply has the fields of a pull request that Landfall reads. GitHub and Gitea name them alike.
type pullReply struct {
	Number             int
	Title, Body, State string
	URL                string  `json:"html_url"`
	MergedAt           *string `json:"merged_at"`
	Mergeable          *bool
	Head, Base         struct {
		Ref, Label, SHA string
		Repo            struct{ ID int64 }
	}
}

func (r pullReply) pull() Pull {
	p := Pull{Number: r.Number, URL: r.URL, Title: r.Title, Body: r.Body, State: events.PullState(r.State), Head: events.SHA(r.Head.SHA), Base: r.Base.Ref}
	p.Conflicts = r.Mergeable != nil && !*r.Mergeable
	if r.MergedAt != nil {
		p.State = events.PullMerged
	}
	return p
}

// joins reports whether the pull request goes from head to base within this repository, and is not from a fork's branch
// of the same name. After a branch is deleted, Gitea keeps its name only in the label.
func (r pullReply) joins(head, base string) bool {
	return (r.Head.Ref == head || r.Head.Label == head) && (base == "" || r.Base.Ref == base) && r.Head.Repo.ID == r.Base.Repo.ID
}

// callForPull sends a request whose reply is a pull request. Gitea answers null, with no error, if it fails to read one,
// as while its base branch is being deleted.
func (c *Client) callForPull(ctx context.Context, method, path string, body any) (Pull, error) {
	var reply pullReply
	err := c.call(ctx, method, path, body, &reply)
	if err == nil && reply.Number == 0 {
		err = &events.Fault{Kind: events.FaultUnreachable, Message: fmt.Sprintf("the forge's answer to %s %s holds no pull request", method, path)}
	}
	return reply.pull(), err
}

// Pull reads a pull request.
func (c *Client) Pull(ctx context.Context, number int) (Pull, error) {
	return c.callForPull(ctx, http.MethodGet, fmt.Sprintf("/pulls/%d", number), nil)
}

// Pulls returns the pull requests from one branch to another, the newest first, back to the last that was merged. An
// empty base stands for any branch.
func (c *Client) Pulls(ctx context.Context, head, base string) (pulls []Pull, err error) {
	repo := c.Repo()
	owner, _, _ := strings.Cut(repo, "/")
	query := url.Values{"state": {"all"}, "head": {owner + ":" + head}}
	if base != "" {
		query.Set("base", base)
	}
	isLast := func(r pullReply) bool { return r.joins(head, base) && r.MergedAt != nil }
	replies, err := listIn(ctx, c, "/pulls", query, func(page []pullReply) ([]pullReply, bool) { return page, !slices.ContainsFunc(page, isLast) })
	if err == nil && c.Repo() != repo {
		return c.Pulls(ctx, head, base) // The repository has moved, so the filter may have named the wrong owner.
	}
	for _, reply := range replies {
		if !reply.joins(head, base) {
			continue
		}
		pull := reply.pull()
		if err == nil && (isLast(reply) || len(pulls) == 0 && pull.State == events.PullClosed) {
			pull.Head, err = c.dialect.finalHead(ctx, pull)
		}
		if pulls = append(pulls, pull); isLast(reply) {
			break
		}
	}
	return pulls, err
}

// OpenPull opens a pull request. Look for it with Pulls first: a call that failed may have opened it.
func (c *Client) OpenPull(ctx context.Context, head, base string, text PullText) (Pull, error) {
	return c.callForPull(ctx, http.MethodPost, "/pulls", github.CreatePullRequest{Head: head, Base: base, Title: &text.Title, Body: &text.Body})
}

// SetPullState closes a pull request without merging it, or reopens it.
func (c *Client) SetPullState(ctx context.Context, number int, state events.PullState) (Pull, error) {
	return c.editPull(ctx, number, pullEdit{State: state})
}

// SetPullBase aims an open pull request at another branch.
func (c *Client) SetPullBase(ctx context.Context, number int, base string) (Pull, error) {
	return c.editPull(ctx, number, pullEdit{Base: base})
}

// A pullEdit holds the fields of a pull request that are to change.
type pullEdit struct {
	Title string           `json:"title,omitempty"`
	Body  string           `json:"body,omitempty"`
	State events.PullState `json:"state,omitempty"`
	Base  string           `json:"base,omitempty"`
}

func (c *Client) editPull(ctx context.Context, number int, edit pullEdit) (Pull, error) {
	return c.callForPull(ctx, http.MethodPatch, fmt.Sprintf("/pulls/%d", number), edit)
}

// ClosedBy returns who closed a pull request, or "" if the forge did so because its base branch was deleted.
func (c *Client) ClosedBy(ctx context.Context, pull Pull) (events.Actor, error) {
	history, err := c.dialect.history(ctx, pull.Number)
	for _, e := range slices.Backward(history) {
		if e.Event == reopened {
			break
		}
		if e.Event == baseDeleted || e.Event == branchDeleted && e.Branch == pull.Base {
			return "", err
		}
	}
	_, others := lastActors(history)
	return c.Actor(cmp.Or(others[closed].GetLogin(), "someone")), err
}

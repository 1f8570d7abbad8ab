package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/google/go-github/v93/github"

	"landfall/events"
)

// A dialect holds the requests in which GitHub and Gitea differ.
type dialect interface {
	// pageSize returns the parameter that sizes a page, and its largest value.
	pageSize() (key string, size int)
	// history returns an issue's events, oldest first, under GitHub's names.
	history(ctx context.Context, number int) ([]issueEvent, error)
	// blockedBy returns the issues that an issue is linked to as "blocked by".
	blockedBy(ctx context.Context, i issue) ([]issue, error)
	checkRuns(ctx context.Context, commit events.SHA) ([]*github.CheckRun, error)
	// labelKey returns the label's name or id, as it is written in the path of a request.
	labelKey(label *github.Label) string
	// finalHead returns the commit that a pull request was merged or closed at.
	finalHead(ctx context.Context, pull Pull) (events.SHA, error)
	protected(ctx context.Context, branch string) (bool, error)
	workflowSource() WorkflowSource
	// writersCanReadPermissions reports whether write access is enough to read another account's permissions.
	writersCanReadPermissions() bool
}

// An issueEvent is one entry in an issue's history.
type issueEvent struct {
	Event string
	Actor *github.User
	Label github.Label
	// Branch is the branch that was deleted, on Gitea.
	Branch string `json:"-"`
	// BlockedBy is the issue that was linked or unlinked, on GitHub.
	BlockedBy struct {
		Number     int
		Repository struct {
			Name string `json:"full_name"`
		}
	} `json:"blocked_by"`
}

// The events of an issue that bear on its story.
const (
	labeled   = "labeled"
	unlabeled = "unlabeled"
	closed    = "closed"
	reopened  = "reopened"
	renamed   = "renamed"

	blockerAdded   = "blocked_by_added"
	blockerRemoved = "blocked_by_removed"
)

// GitHub has an event for the deletion of a pull request's base. Gitea has one for that of either branch.
const (
	baseDeleted   = "base_ref_deleted"
	branchDeleted = "delete_branch"
)

type gitHub struct{ *Client }

func (gitHub) pageSize() (string, int) { return "per_page", 100 }

func (g gitHub) history(ctx context.Context, number int) ([]issueEvent, error) {
	return list[issueEvent](ctx, g.Client, fmt.Sprintf("/issues/%d/events", number), nil)
}

func (g gitHub) blockedBy(ctx context.Context, i issue) ([]issue, error) {
	if i.Links.BlockedBy == 0 {
		return nil, nil
	}
	return list[issue](ctx, g.Client, fmt.Sprintf("/issues/%d/dependencies/blocked_by", i.Number), nil)
}

func (g gitHub) checkRuns(ctx context.Context, commit events.SHA) ([]*github.CheckRun, error) {
	return listIn(ctx, g.Client, "/commits/"+string(commit)+"/check-runs", nil,
		func(page github.ListCheckRunsResults) ([]*github.CheckRun, bool) { return page.CheckRuns, true })
}

func (gitHub) labelKey(label *github.Label) string { return url.PathEscape(label.Name) }

func (gitHub) finalHead(_ context.Context, pull Pull) (events.SHA, error) { return pull.Head, nil }

// protected reports whether a branch has a rule that would refuse Landfall's push. Only an admin can read the rules of
// a classic branch protection, so any classic protection counts.
func (g gitHub) protected(ctx context.Context, branch string) (bool, error) {
	var found struct {
		Protected  bool
		Protection struct{ Enabled *bool }
	}
	if err := g.call(ctx, http.MethodGet, "/branches/"+url.PathEscape(branch), nil, &found); err != nil || !found.Protected {
		return false, err
	}
	if classic := found.Protection.Enabled; classic == nil || *classic {
		return true, nil
	}
	type rule struct{ Type string }
	rules, err := list[rule](ctx, g.Client, "/rules/branches/"+url.PathEscape(branch), nil)
	return slices.ContainsFunc(rules, func(r rule) bool {
		return !slices.Contains([]string{"creation", "deletion", "non_fast_forward"}, r.Type)
	}), err
}

func (gitHub) workflowSource() WorkflowSource {
	return WorkflowSource{Dirs: []string{".github/workflows"}, Merged: true}
}

func (gitHub) writersCanReadPermissions() bool { return true }

type gitea struct{ *Client }

func (gitea) pageSize() (string, int) { return "limit", 50 }

func (g gitea) history(ctx context.Context, number int) (history []issueEvent, err error) {
	entries, err := list[struct {
		Type, Body string
		User       *github.User
		Label      github.Label
		Branch     string `json:"old_ref"`
	}](ctx, g.Client, fmt.Sprintf("/issues/%d/timeline", number), nil)
	for _, entry := range entries {
		event := cmp.Or(map[string]string{"label": unlabeled, "close": closed, "reopen": reopened, "change_title": renamed}[entry.Type], entry.Type)
		if event == unlabeled && entry.Body == "1" {
			event = labeled
		}
		history = append(history, issueEvent{Event: event, Actor: entry.User, Label: entry.Label, Branch: entry.Branch})
	}
	return history, err
}

func (g gitea) blockedBy(ctx context.Context, i issue) ([]issue, error) {
	return list[issue](ctx, g.Client, fmt.Sprintf("/issues/%d/dependencies", i.Number), nil)
}

func (gitea) checkRuns(context.Context, events.SHA) ([]*github.CheckRun, error) { return nil, nil }

func (gitea) labelKey(label *github.Label) string { return strconv.FormatInt(label.ID, 10) }

// finalHead reads the pull request's own ref, since the head that Gitea reports goes on moving with its branch.
func (g gitea) finalHead(ctx context.Context, pull Pull) (events.SHA, error) {
	var refs []github.Reference
	if err := g.call(ctx, http.MethodGet, fmt.Sprintf("/git/refs/pull/%d/head", pull.Number), nil, &refs); err != nil || len(refs) == 0 {
		return "", err
	}
	return events.SHA(refs[0].GetObject().GetSHA()), nil
}

func (g gitea) protected(ctx context.Context, branch string) (bool, error) {
	var found struct {
		Protected   bool
		UserCanPush bool `json:"user_can_push"`
	}
	err := g.call(ctx, http.MethodGet, "/branches/"+url.PathEscape(branch), nil, &found)
	return found.Protected && !found.UserCanPush, err
}

func (gitea) workflowSource() WorkflowSource {
	return WorkflowSource{Dirs: []string{".gitea/workflows", ".github/workflows"}}
}

func (gitea) writersCanReadPermissions() bool { return false }

package forge

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"
)

// The maximum ages of a cached answer about someone's access.
const (
	// forDecision is for input that is about to take effect.
	forDecision = time.Second
	// forReading is for input that has been checked before, or has no effect.
	forReading = 10 * time.Minute
)

type access struct {
	write bool
	asked time.Time
}

// hasWriteAccess reports whether an account belongs to a person with write access. The triage role can label, close and
// reopen issues, but GitHub reports it as read access.
func (c *Client) hasWriteAccess(ctx context.Context, user *github.User, maxAge time.Duration) (bool, error) {
	login := strings.ToLower(user.GetLogin())
	if login == "" || user.GetType() == "Bot" {
		return false, nil
	}
	c.mu.Lock()
	known := c.access[login]
	c.mu.Unlock()
	if time.Since(known.asked) < maxAge {
		return known.write, nil
	}
	var level github.RepositoryPermissionLevel
	err := c.call(ctx, http.MethodGet, "/collaborators/"+url.PathEscape(login)+"/permission", nil, &level)
	if err != nil && !isGone(err) {
		return false, err
	}
	known = access{slices.Contains([]string{"write", "admin", "owner"}, level.GetPermission()), time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.access[login] = known
	return known.write, nil
}

// lastActors returns who added each label that an issue still has, and who last closed, reopened or renamed it.
func lastActors(history []issueEvent) (labels map[string]*github.User, others map[string]*github.User) {
	labels, others = map[string]*github.User{}, map[string]*github.User{}
	for _, a := range history {
		switch name := strings.ToLower(a.Label.Name); a.Event {
		case labeled:
			labels[name] = a.Actor
		case unlabeled:
			delete(labels, name)
		case closed:
			delete(others, reopened)
			others[closed] = a.Actor
		case reopened:
			delete(others, closed)
			others[reopened] = a.Actor
		case renamed:
			others[renamed] = a.Actor
		}
	}
	return labels, others
}

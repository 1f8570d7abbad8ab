// Package forge is the client for GitHub, GitHub Enterprise Server and Gitea: issues as a board, comments, pull
// requests and their checks.
//
// It returns only text that people with write access have written. Everything that it creates carries a hidden marker,
// which it looks for before creating again, so any call may be repeated. A failure of the forge is an *events.Fault.
package forge

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"

	"landfall/events"
)

// ErrNoForge means that neither the settings nor the remote say which forge to talk to.
var ErrNoForge = errors.New("no forge is known")

// A Client is one repository on a forge. It is safe for concurrent use.
type Client struct {
	api       *github.Client
	transport *transport
	dialect   dialect
	// Host is the forge's name, as people know it.
	Host string

	mu     sync.Mutex
	repo   string
	access map[string]access
}

// New returns a client for the repository in the settings or, by default, the one at remoteURL. It sends no request.
func New(settings events.Forge, remoteURL string) (*Client, error) {
	host, repo := splitRemote(remoteURL)
	root := settings.URL
	if root == "" && host == "github.com" {
		root = "https://api.github.com"
	}
	if settings.Repo != "" {
		repo = settings.Repo
	}
	_, name, _ := strings.Cut(repo, "/")
	// The token is sent to a host other than github.com only if the operator has named it in forge.url.
	api, err := url.Parse(strings.TrimSuffix(root, "/") + "/")
	if root == "" || name == "" || err != nil {
		return nil, errors.WithHint(errors.Mark(errors.New("the remote is not a repository on github.com"), ErrNoForge),
			`under [forge], set url to the root of the API, as in "https://HOST/api/v3", and repo to "owner/name"`)
	}
	if api.Scheme != "https" && !net.ParseIP(api.Hostname()).IsLoopback() && api.Hostname() != "localhost" {
		return nil, errors.WithHint(errors.New("the forge's address would send the token unencrypted"), "start it with https://")
	}
	c := &Client{repo: repo, Host: api.Host, access: map[string]access{}}
	c.transport = &transport{api: api, cache: map[string]cached{}}
	c.dialect = (gitHub{c})
	if strings.HasSuffix(api.Path, "/api/v1/") {
		c.dialect = gitea{c}
	}
	// GitHub's cloud services serve their API from an api. subdomain, and always limit the rate of writes.
	if site, cloud := strings.CutPrefix(api.Host, "api."); cloud {
		c.Host, c.transport.writePause = site, time.Second
	}
	c.transport.site = c.Host
	c.api, err = github.NewClient(github.WithTransport(c.transport), github.WithURLs(new(api.String()), nil),
		github.WithUserAgent("landfall"), github.WithDisableRateLimitCheck())
	return c, errors.WithStack(err)
}

// splitRemote returns the host of a git address, and the last two parts of its path.
func splitRemote(address string) (host, repo string) {
	if before, after, scp := strings.Cut(address, ":"); scp && !strings.HasPrefix(after, "//") {
		address = "ssh://" + before + "/" + after
	}
	u, err := url.Parse(address)
	if err != nil {
		return "", ""
	}
	parts := strings.Split(strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git"), "/")
	return strings.TrimPrefix(strings.ToLower(u.Hostname()), "ssh."), strings.Join(parts[max(len(parts)-2, 0):], "/")
}

// String names the repository.
func (c *Client) String() string { return c.Host + "/" + c.Repo() }

// Actor names a person of this forge in the log.
func (c *Client) Actor(login string) events.Actor { return events.Actor(login + "@" + c.Host) }

// Token returns the token that requests carry.
func (c *Client) Token(ctx context.Context) (string, error) { return c.transport.credential(ctx) }

// Access is what the token may do.
type Access struct {
	Login string
	// Write says that the account can push, and ReadPermissions that it can read other accounts' permissions.
	Write, ReadPermissions bool
}

// Access returns the token's account, and what that account may do in the repository.
func (c *Client) Access(ctx context.Context) (Access, error) {
	user, _, err := c.api.Users.Get(following(ctx), "")
	if err != nil {
		return Access{}, c.fault(err)
	}
	var repo struct{ Permissions struct{ Push, Admin bool } }
	err = c.call(ctx, http.MethodGet, "", nil, &repo)
	may := repo.Permissions
	return Access{Login: user.GetLogin(), Write: may.Push, ReadPermissions: may.Admin || may.Push && c.dialect.writersCanReadPermissions()}, err
}

// IsProtected reports whether the forge keeps the token's account from pushing straight to a branch.
func (c *Client) IsProtected(ctx context.Context, branch string) (bool, error) {
	protected, err := c.dialect.protected(ctx, branch)
	if isGone(err) {
		return false, nil
	}
	return protected, err
}

package forge

import (
	"context"
	"net/http"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"
)

// A forge redirects the requests for a repository that was renamed or transferred. Following the redirect is not enough:
// a filter on pull requests names the owner, and after a 301 a write would be repeated as a read. So the first
// redirect makes the client look up the new name.

// errRedirected is the transport's answer to a redirect, unless the request's context has the key followRedirects.
var errRedirected = errors.New("the forge redirects the request")

type followRedirects struct{}

func following(ctx context.Context) context.Context {
	return context.WithValue(ctx, followRedirects{}, true)
}

// Repo returns the repository's name as it was last known, as "owner/name".
func (c *Client) Repo() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.repo
}

// call sends a request to a path below the repository.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	_, err := c.send(ctx, method, path, body, reply)
	return err
}

// send is call, but also returns the response.
func (c *Client) send(ctx context.Context, method, path string, body, reply any) (*github.Response, error) {
	response, err := c.sendOnce(ctx, method, path, body, reply)
	if errors.Is(err, errRedirected) {
		if err = c.lookUpName(ctx); err == nil {
			response, err = c.sendOnce(following(ctx), method, path, body, reply)
		}
	}
	return response, c.fault(err)
}

func (c *Client) sendOnce(ctx context.Context, method, path string, body, reply any) (*github.Response, error) {
	request, err := c.api.NewRequest(ctx, method, "repos/"+c.Repo()+path, body)
	if err != nil {
		return nil, err
	}
	return c.api.Do(request, reply)
}

func (c *Client) lookUpName(ctx context.Context) error {
	var found struct {
		Name string `json:"full_name"`
	}
	_, err := c.sendOnce(following(ctx), http.MethodGet, "", nil, &found)
	if err == nil && strings.Count(found.Name, "/") == 1 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.repo = found.Name
	}
	return err
}

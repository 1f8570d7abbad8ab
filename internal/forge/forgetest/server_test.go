package forgetest

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A client sends requests to a server of its own, and keeps the headers of the last reply.
type client struct {
	*Server
	t      *testing.T
	etag   string
	header http.Header
}

func start(t *testing.T, inspect func(*Call)) *client {
	c := &client{Server: Start(t.TempDir(), inspect), t: t}
	t.Cleanup(c.Close)
	return c
}

// do sends a request such as "GET /issues" as login. The status is 0 if there was no reply.
func (c *client) do(login, route, body string) (status int, reply string) {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+"/repos/"+Repo+path, strings.NewReader(body))
	require.NoError(c.t, err)
	request.Header.Set("Authorization", "Bearer "+login)
	request.Header.Set("If-None-Match", c.etag)
	response, err := c.Client().Do(request)
	if err != nil {
		return 0, ""
	}
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	require.NoError(c.t, response.Body.Close())
	c.header = response.Header
	return response.StatusCode, string(text)
}

func (c *client) status(login, route, body string) int {
	c.t.Helper()
	status, _ := c.do(login, route, body)
	return status
}

// list returns one field of each item in a listing.
func (c *client) list(route, field string) (values []any) {
	c.t.Helper()
	_, reply := c.do("alice", route, "")
	var items []Object
	require.NoError(c.t, json.Unmarshal([]byte(reply), &items))
	for _, item := range items {
		values = append(values, item[field])
	}
	return values
}

func TestListingsHavePagesAndETags(t *testing.T) {
	c := start(t, nil)
	for _, title := range []string{"a", "b", "c"} {
		c.do("alice", "POST /issues", `{"title":"`+title+`"}`)
	}
	assert.Equal(t, []any{"c", "b"}, c.list("GET /issues?per_page=2", "title"))
	assert.Contains(t, c.header.Get("Link"), "after=cursor2&page=2")
	assert.Equal(t, []any{"a"}, c.list("GET /issues?per_page=2&page=2", "title"))
	assert.Empty(t, c.header.Get("Link"))

	c.do("alice", "GET /issues", "")
	c.etag = c.header.Get("ETag")
	assert.Equal(t, http.StatusNotModified, c.status("alice", "GET /issues", ""))
	c.do("alice", "PATCH /issues/1", `{"state":"closed"}`)
	assert.Equal(t, []any{"c", "b"}, c.list("GET /issues", "title"))
}

func TestAnIssueHasAHistory(t *testing.T) {
	c := start(t, nil)
	c.do("alice", "POST /issues", `{"title":"a","labels":["ready"]}`)
	c.do("bob", "PATCH /issues/1", `{"title":"b","state":"closed"}`)
	c.do("bob", "DELETE /issues/1/labels/ready", "")
	assert.Equal(t, []any{"labeled", "renamed", "closed", "unlabeled"}, c.list("GET /issues/1/events", "event"))
	assert.Equal(t, user("bob"), c.list("GET /issues/1/events", "actor")[2])
	assert.Equal(t, http.StatusNotFound, c.status("bob", "GET /issues/2", ""))
}

func TestFaultsAffectOnlyTheBot(t *testing.T) {
	for fault, want := range map[Fault]int{
		None: http.StatusCreated, Down: http.StatusBadGateway, Revoked: http.StatusUnauthorized,
		RateLimited: http.StatusForbidden, Throttled: http.StatusTooManyRequests, DropReply: 0,
	} {
		c := start(t, nil)
		c.Fail(fault)
		assert.Equal(t, want, c.status("bot:anything", "POST /issues", `{"title":"a"}`), fault)
		created := len(c.list("GET /issues", "title")) == 1
		assert.Equal(t, fault == None || fault == DropReply, created, fault)
		assert.Len(t, c.Statuses(), 1, fault)
	}
}

func TestCallsAreCheckedAgainstADescription(t *testing.T) {
	path := filepath.Join(t.TempDir(), "api.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"paths": {"/repos/{owner}/{repo}/labels": {"post": {
		"requestBody": {"content": {"application/json": {"schema": {"type": "object", "properties": {"name": {"type": "string"}}}}}},
		"responses": {"201": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/label"}}}}}}}},
		"components": {"schemas": {"label": {"type": "object", "required": ["default"], "properties": {
			"id": {"type": "integer"}, "name": {"type": "string"}, "color": {"type": "string", "nullable": true}, "default": {"type": "boolean"}}}}}}`), 0o600))
	description, err := LoadDescription(path)
	require.NoError(t, err)
	checked := make(chan error, 1)
	c := start(t, func(call *Call) { checked <- description.Check(call) })

	_, reply := c.do("bot", "POST /labels", `{"name":"a"}`)
	require.NoError(t, <-checked)
	assert.Contains(t, reply, `"default":false`, "a required field is added")
	for _, bad := range []struct{ route, body, want string }{
		{"POST /labels", `{"name":"a","colour":"red"}`, "has no field colour"},
		{"POST /labels", `{"name":7}`, "want string"},
		{"POST /labels?force=1", `{"name":"a"}`, "there is no parameter force"},
		{"GET /labels", "", "is not described"},
	} {
		c.do("bot", bad.route, bad.body)
		assert.ErrorContains(t, <-checked, bad.want)
	}
}

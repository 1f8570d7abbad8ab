package forge

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/google/go-github/v93/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/forge/forgetest"
)

func connect(t *testing.T, url, token string) *Client {
	t.Helper()
	c, err := New(events.Forge{URL: url, Repo: forgetest.Repo}, "")
	require.NoError(t, err)
	c.transport.token = token
	return c
}

func start(t *testing.T, inspect func(*forgetest.Call)) (*forgetest.Server, Board) {
	t.Helper()
	server := forgetest.Start(t.TempDir(), inspect)
	t.Cleanup(server.Close)
	return server, connect(t, server.URL, "bot").Board(events.Board{Kind: events.BoardGitHub, DraftLabel: "draft", ReadyLabel: "ready"})
}

func kindOf(err error) events.FaultKind {
	var fault *events.Fault
	if errors.As(err, &fault) {
		return fault.Kind
	}
	return ""
}

func saying(text string) func() (string, error) { return func() (string, error) { return text, nil } }

func story(dependsOn ...events.StoryID) events.Card {
	return events.Card{DependsOn: dependsOn, Contract: events.Contract{Title: "T", Goal: "G", Criteria: []string{"C"}}}
}

// New sends no request, so these addresses are only parsed.
func TestWhereTheTokenMayGo(t *testing.T) {
	for _, c := range []struct{ remote, url, want string }{
		{"git@github.com:a/b.git", "", "github.com/a/b"},
		{"ssh://git@ssh.github.com:443/a/b.git", "", "github.com/a/b"},
		{"https://me:secret@GitHub.com/a/b.c/", "", "github.com/a/b.c"},
		{"git@work:a/b", "https://git.example/api/v3", "git.example/a/b"},
		{"https://github.com.example/a/b", "", "not a repository on github.com"},
		{"/srv/a/b.git", "", "not a repository on github.com"},
		{"git@work:a/b", "http://git.example/api/v3", "unencrypted"},
	} {
		client, err := New(events.Forge{URL: c.url}, c.remote)
		if err != nil {
			assert.ErrorContains(t, err, c.want)
		} else {
			assert.Equal(t, c.want, client.String())
		}
	}
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusMovedPermanently))
	defer server.Close()
	_, err := connect(t, server.URL, "bot").Access(t.Context())
	assert.Equal(t, events.FaultDeclined, kindOf(err))
}

func TestNoRequestIsSentDuringARateLimit(t *testing.T) {
	for _, fault := range []forgetest.Fault{forgetest.RateLimited, forgetest.Throttled} {
		server, b := start(t, nil)
		server.Fail(fault)
		asked := time.Now()
		_, err := b.Access(t.Context())
		assert.Equal(t, events.FaultRateLimit, kindOf(err))
		assert.WithinRange(t, b.transport.limitedUntil.Add(-time.Second), asked, time.Now())

		server.Fail(forgetest.None)
		b.transport.limitedUntil = asked.Add(time.Hour) // The second that was named could end at any time.
		for range 2 {
			_, err = b.Access(t.Context())
			assert.Equal(t, events.FaultRateLimit, kindOf(err))
		}
		assert.Len(t, server.Statuses(), 1)
		b.transport.limitedUntil = time.Time{}
		_, err = b.Access(t.Context())
		assert.NoError(t, err)
	}
}

func TestALimitThatNamesNoWaitBacksOff(t *testing.T) {
	var limiter transport
	for _, want := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		assert.True(t, limiter.recordRateLimit(&http.Response{StatusCode: http.StatusForbidden}, []byte("You have exceeded a secondary rate limit")))
		assert.WithinDuration(t, time.Now().Add(want), limiter.limitedUntil, 10*time.Second)
	}
	assert.False(t, limiter.recordRateLimit(&http.Response{StatusCode: http.StatusForbidden}, []byte("Resource not accessible")))
}

func TestAReplyAfterAFullCachedPageIsFound(t *testing.T) {
	server, b := start(t, nil)
	_, err := b.Create(t.Context(), KeyOf(1), time.Now(), story())
	require.NoError(t, err)
	comment := func(login, body string) {
		require.NoError(t, connect(t, server.URL, login).call(t.Context(), http.MethodPost, "/issues/1/comments", map[string]string{"body": body}, nil))
	}
	ask := func() []Reply {
		// The text is too long for the forge, and holds the marker of another.
		replies, err := b.CommentOnce(t.Context(), 1, KeyOf("ask"), saying("\n"+KeyOf("later").marker()+strings.Repeat("é", 70_000)))
		require.NoError(t, err)
		return replies
	}
	for range 99 {
		comment("eve", KeyOf("ask").withMarker("A copy of the marker"))
	}
	assert.Empty(t, ask())
	assert.Empty(t, ask())
	comment("bob", "Yes")
	assert.Equal(t, []Reply{{b.Actor("bob"), "Yes"}}, ask())
	replies, err := b.CommentOnce(t.Context(), 1, KeyOf("later"), saying("Later"))
	require.NoError(t, err)
	assert.Empty(t, replies)
}

func TestAnIncompleteOrStaleListingChangesNoCard(t *testing.T) {
	var listing []forgetest.Object
	var replay bool
	_, b := start(t, func(c *forgetest.Call) {
		if c.FormValue("labels") == "ready" && replay {
			c.Reply = listing
		}
	})
	ctx := t.Context()
	_, err := b.Create(ctx, KeyOf(1), time.Now(), story())
	require.NoError(t, errors.Join(err, b.SetStatus(ctx, "1", events.StatusReady)))
	ready, err := b.Cards(ctx, nil)
	require.NoError(t, err)
	require.Len(t, ready, 1)
	var before forgetest.Object
	require.NoError(t, b.call(ctx, http.MethodGet, "/issues/1", nil, &before))

	listing, replay = []forgetest.Object{}, true
	cards, err := b.Cards(ctx, ready)
	require.NoError(t, err)
	assert.Equal(t, ready, cards, "an issue that a listing skips stays on the board")

	require.NoError(t, b.SetStatus(ctx, "1", events.StatusDone))
	done, err := b.Cards(ctx, ready)
	require.NoError(t, err)
	assert.Equal(t, events.StatusDone, done[0].Status)
	listing = []forgetest.Object{before}
	cards, err = b.Cards(ctx, done)
	require.NoError(t, err)
	assert.Equal(t, done, cards, "a listing from before the close reopens nothing")
}

func TestPullRequestsAreNotStoriesAndAbandonedIssuesAreNotDone(t *testing.T) {
	_, b := start(t, func(c *forgetest.Call) {
		if items, listed := c.Reply.([]forgetest.Object); listed && c.FormValue("labels") == "ready" {
			c.Reply = append(items, forgetest.Object{"number": 50, "labels": []any{forgetest.Object{"name": "ready"}}, "pull_request": forgetest.Object{}})
		}
	})
	ctx := t.Context()
	for n, update := range []map[string]string{{"state": closed}, {"state": closed, "state_reason": "not_planned"}} {
		_, err := b.Create(ctx, KeyOf(n), time.Now(), story())
		require.NoError(t, errors.Join(err, b.call(ctx, http.MethodPatch, fmt.Sprint("/issues/", n+1), update, nil)))
	}
	_, err := b.Create(ctx, KeyOf(3), time.Now(), story("1", "2", "99"))
	require.NoError(t, err)
	cards, err := b.Cards(ctx, nil)
	require.NoError(t, err)
	var got []string
	for _, card := range cards {
		got = append(got, fmt.Sprint(card.ID, " ", card.Status))
	}
	assert.Equal(t, []string{"1 done", "2 other", "3 draft"}, got)
}

func TestQuotedTextIsInertAndBodiesFitTheLimit(t *testing.T) {
	assert.Equal(t, "``````text\n```\n@everyone closes #1\n``````\n", Quote("```\n@everyone closes #1"))
	long := &Evidence{Name: "#1", Contract: events.Contract{Goal: strings.Repeat("x", 100_000)}}
	var landings []Landing
	for range 500 {
		landings = append(landings, Landing{Commit: "abcdef0123", Subject: "Land 1: `@everyone`", Evidence: long})
	}
	body := TrunkPullText("next", landings).Body
	assert.LessOrEqual(t, len(body), maxBody)
	assert.Equal(t, 500, strings.Count(body, "- abcdef0 `Land 1: '@everyone'`"))
	assert.Contains(t, body, "does not fit here")
}

func TestAMovedRepositoryIsLookedUpOnce(t *testing.T) {
	server, b := start(t, nil)
	_, _, err := connect(t, server.URL, "alice").api.Repositories.Transfer(t.Context(), "team", "app", github.TransferRequest{NewOwner: "company"})
	require.ErrorAs(t, err, new(*github.AcceptedError))
	for _, title := range []string{"a", "b"} {
		require.NoError(t, b.call(t.Context(), http.MethodPost, "/issues", map[string]string{"title": title}, nil))
	}
	assert.Equal(t, "company/app", b.Repo())
	assert.Equal(t, []int{http.StatusTemporaryRedirect, http.StatusMovedPermanently, http.StatusOK, http.StatusCreated, http.StatusCreated}, server.Statuses())
}

func TestOnlyAnAppsLatestRunOfACheckCounts(t *testing.T) {
	server, b := start(t, nil)
	for _, run := range [][4]string{
		{"alice", "test", "cancelled"}, {"alice", "test", "success"},
		{"alice", "lint", "success"}, {"alice", "lint", ""},
		{"alice", "scan", "failure"}, {"bob", "scan", "success"},
		{"alice", "build", "failure", "linux.yml"}, {"alice", "build", "success", "macos.yml"},
		{"alice", "docs", "failure", "docs.yml"}, {"alice", "docs", "success", "docs.yml"},
	} {
		body := map[string]string{"head_sha": "abc", "name": run[1], "conclusion": run[2], "external_id": run[3]}
		require.NoError(t, connect(t, server.URL, run[0]).call(t.Context(), http.MethodPost, "/check-runs", body, nil))
	}
	checks, err := b.Checks(t.Context(), "abc")
	require.NoError(t, err)
	assert.Equal(t, Checks{Passed: []string{"build", "docs", "scan", "test"}, Pending: []string{"lint"}, Failed: []string{"build", "scan"}}, checks)
}

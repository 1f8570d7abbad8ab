package forge

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/forge/forgetest"
)

func TestBlockedByLinksAreDependencies(t *testing.T) {
	var elsewhere bool
	server, b := start(t, func(c *forgetest.Call) {
		if elsewhere && c.Route == "/repos/{owner}/{repo}/issues/{issue_number}/dependencies/blocked_by" {
			c.Reply = []forgetest.Object{{"number": 2, "html_url": "https://example.com/team/library/issues/2"}}
		}
	})
	ctx := t.Context()
	for n, card := range []events.Card{story("2"), story(), story()} {
		_, err := b.Create(ctx, KeyOf(n), time.Now(), card)
		require.NoError(t, err)
	}
	require.NoError(t, b.SetStatus(ctx, "1", events.StatusReady))
	var cards []events.Card
	dependencies := func() []events.StoryID {
		var err error
		cards, err = b.Cards(ctx, cards)
		require.NoError(t, err)
		return cards[0].DependsOn
	}
	const links = "/issues/1/dependencies/blocked_by"
	link := func(login string, id int) {
		require.NoError(t, connect(t, server.URL, login).call(ctx, http.MethodPost, links, map[string]int{"issue_id": id}, nil))
	}
	unlink := func(login string) {
		require.NoError(t, connect(t, server.URL, login).call(ctx, http.MethodDelete, links+"/1003", nil, nil))
	}
	both, one := []events.StoryID{"2", "3"}, []events.StoryID{"2"}

	link("triager", 1003)
	link("bob", 1002)
	assert.Equal(t, both, dependencies())
	before := len(server.Statuses())
	dependencies()
	assert.Equal(t, slices.Repeat([]int{http.StatusNotModified}, 3), server.Statuses()[before:], "two listings, and the links of one issue")
	unlink("triager")
	assert.Equal(t, one, dependencies())

	link("bob", 1003)
	dependencies()
	unlink("triager")
	assert.Equal(t, both, dependencies(), "triage access releases no story")
	assert.Equal(t, both, dependencies())
	link("bob", 1003)
	unlink("bob")
	assert.Equal(t, one, dependencies())

	elsewhere = true
	dependencies()
	require.Len(t, cards[0].Defects, 1)
	assert.Contains(t, cards[0].Defects[0], "blocked by team/library#2")
}

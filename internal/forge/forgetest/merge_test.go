package forgetest

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// commit makes a commit by Ann that adds an empty file, which is named as the commit is.
func (c *client) commit(name string, parents ...string) string {
	args := []string{"commit-tree", "-m", name}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	if len(parents) > 0 {
		c.git("read-tree", parents[0])
	}
	c.git("update-index", "--add", "--cacheinfo", "100644,"+c.git("hash-object", "-w", os.DevNull)+","+name)
	return c.gitWith([]string{"GIT_AUTHOR_NAME=Ann"}, append(args, c.git("write-tree"))...)
}

// startWithPull opens a pull request from topic to main. Topic has the commit one, a merge of main, and the commit two.
func startWithPull(t *testing.T) *client {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	c := start(t, nil)
	c.git("init", "--bare")
	root := c.commit("root")
	main := c.commit("main", root)
	c.git("update-ref", "refs/heads/main", main)
	c.git("update-ref", "refs/heads/topic", c.commit("two", c.commit("main", c.commit("one", root), main)))
	require.Equal(t, http.StatusCreated, c.status("bot", "POST /pulls", `{"title":"Topic","head":"topic","base":"main"}`))
	return c
}

func TestAPullRequestIsMergedByEachMethod(t *testing.T) {
	for method, want := range map[string]string{
		"merge":  "Forge: Merge pull request #1 from team/topic\n\nTopic\n\nAnn: main\n\nAnn: root",
		"squash": "Forge: Topic (#1)\n\n* one\n\n* two\n\nAnn: main\n\nAnn: root",
		"rebase": "Ann: two\n\nAnn: one\n\nAnn: main\n\nAnn: root",
	} {
		c := startWithPull(t)
		assert.NotNil(t, c.list("GET /issues", "pull_request")[0], "GitHub lists pull requests among the issues")
		assert.Equal(t, http.StatusUnprocessableEntity, c.status("bot", "POST /pulls", `{"title":"a","head":"main","base":"topic"}`))
		require.Equal(t, http.StatusOK, c.status("alice", "PUT /pulls/1/merge", `{"merge_method":"`+method+`"}`))
		assert.Equal(t, want, c.git("log", "--first-parent", "--format=%an: %B", "main"))
		assert.Equal(t, method == "merge", c.git("rev-list", "--merges", "main") != "", method)
		assert.Equal(t, "main\none\nroot\ntwo", c.git("ls-tree", "--name-only", "main"), method)
		assert.Empty(t, c.branch("topic"))
		assert.NotNil(t, c.list("GET /pulls?state=all", "merged_at")[0])
		assert.Equal(t, []any{Object{"message": "one"}, Object{"message": "main"}, Object{"message": "two"}}, c.list("GET /pulls/1/commits", "commit"))
	}
}

func TestTooManyCommitsAreNotRebased(t *testing.T) {
	c := startWithPull(t)
	head := c.branch("topic")
	for range maxRebased - 2 {
		head = c.git("commit-tree", "-m", "more", "-p", head, head+"^{tree}")
	}
	c.git("update-ref", "refs/heads/topic", head)
	assert.Equal(t, http.StatusMethodNotAllowed, c.status("alice", "PUT /pulls/1/merge", `{"merge_method":"rebase"}`))
	c.git("update-ref", "refs/heads/topic", head+"^")
	assert.Equal(t, http.StatusOK, c.status("alice", "PUT /pulls/1/merge", `{"merge_method":"rebase"}`))
	assert.Equal(t, "two\none\nmain\nroot", c.git("log", "--format=%s", "main"), "empty commits are dropped")
}

package board

import (
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestSetStatusChangesOneWord(t *testing.T) {
	b := markdown(t)
	for name, content := range spellings() {
		edit, err := b.SetStatus(storyPath, []byte(content), events.StatusDraft)
		require.NoError(t, err, name)
		assert.Equal(t, storyPath, edit.Path)
		assert.Equal(t, storyCard().Digest(), mustRead(t, b, storyPath, string(edit.Content)).Digest(), name)
		before, _ := decode([]byte(content))
		after, _ := decode(edit.Content)
		assert.Equal(t, strings.Replace(before, "ready", "draft", 1), after, name)

		back, err := b.SetStatus(storyPath, edit.Content, events.StatusReady)
		require.NoError(t, err, name)
		assert.Equal(t, content, string(back.Content), name)
	}
}

func TestSetStatusAddsWhatIsMissing(t *testing.T) {
	for before, after := range map[string]string{
		"## Goal\r\nA\r\n":                                      "---\r\nstatus: ready\r\n---\r\n\r\n## Goal\r\nA\r\n",
		"---\nid: a\n---\n":                                     "---\nid: a\nstatus: ready\n---\n",
		"---\nstatus:\nid: a\n---\n":                            "---\nstatus: ready\nid: a\n---\n",
		"---\nstatus:  # later\n---\n":                          "---\nstatus: ready  # later\n---\n",
		"---\nstatus:   not yet # a\n---\n":                     "---\nstatus:   ready # a\n---\n",
		"---\nstatus: Ready\n---\n":                             "---\nstatus: Ready\n---\n",
		"---\nx: |\n  status: a\nstatus: draft\n---\n":          "---\nx: |\n  status: a\nstatus: ready\n---\n",
		"---\n# c\n\ntitle: \"a\n  b\"\n\nstatus: draft\n---\n": "---\n# c\n\ntitle: \"a\n  b\"\n\nstatus: ready\n---\n",
	} {
		edit, err := markdown(t).SetStatus(storyPath, []byte(before), events.StatusReady)
		require.NoError(t, err, before)
		assert.Equal(t, after, string(edit.Content))
	}
}

func TestSetStatusRefusesWhatALineCannotChange(t *testing.T) {
	for _, status := range []string{"x: &s ready\nstatus: *s", "status: &s ready\ntitle: *s", "status: >-\n  ready", "status:\n  ready"} {
		content := edited("status: ready", status)
		require.Equal(t, events.StatusReady, mustRead(t, markdown(t), storyPath, content).Status)
		_, err := markdown(t).SetStatus(storyPath, []byte(content), events.StatusDone)
		require.ErrorContains(t, err, "the status cannot be changed", status)
		assert.Contains(t, errors.FlattenHints(err), "`status: done`")
	}
	_, err := markdown(t).SetStatus(storyPath, []byte(edited("[money]", `"`)), events.StatusDone)
	assert.ErrorContains(t, err, "not valid YAML")
}

func TestSetStatusMovesTasks(t *testing.T) {
	b := backlog(t, backlogSettings)
	edit, err := b.SetStatus(taskPath, []byte(task), events.StatusDone)
	require.NoError(t, err)
	assert.Equal(t, Edit{taskPath, []byte(strings.Replace(task, "To Do", "Done", 1)), "LED-7"}, edit)

	reopened, err := b.SetStatus(strings.Replace(taskPath, "tasks", "completed", 1), edit.Content, events.StatusReady)
	require.NoError(t, err)
	assert.Equal(t, Edit{taskPath, []byte(task), "LED-7"}, reopened)

	const draftPath = "backlog/drafts/draft-2 - Round.md"
	draft := []byte(strings.NewReplacer("LED-7", "DRAFT-2", "To Do", "Draft").Replace(task))
	promoted, err := b.SetStatus(draftPath, draft, events.StatusReady, "DRAFT-2", "LED-6")
	require.NoError(t, err)
	assert.Equal(t, Edit{"backlog/tasks/led-7 - Round-halves-to-even.md", []byte(task), "LED-7"}, promoted)
	_, err = b.SetStatus(draftPath, draft, events.StatusReady)
	assert.ErrorContains(t, err, "needs a task's id")
}

//go:build outside

package board

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// A project is a repository whose board Backlog.md's own tool made.
type project struct {
	*Board
	t         *testing.T
	dir, home string
}

// A view is a task as that tool shows it.
type view struct {
	ID, Title, Status, Priority, Description, Path, ImplementationNotes string
	Labels, Dependencies, ModifiedFiles, Assignees                      []string
	AcceptanceCriteria                                                  []struct {
		Text    string
		Checked bool
	}
	Readiness struct{ MissingDependencies []string }
}

func newProject(t *testing.T) *project {
	p := &project{t: t, dir: t.TempDir(), home: t.TempDir()}
	p.run("git", "init", "-q")
	p.run("backlog", "init", "ledger", "--defaults", "--integration-mode", "none", "--task-prefix", "led")
	p.Board = backlog(t, p.file("backlog/config.yml"))
	return p
}

func (p *project) run(program string, args ...string) string {
	cmd := exec.CommandContext(p.t.Context(), program, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr, cmd.Env = p.dir, &stderr, []string{"HOME=" + p.home, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.Output()
	require.NoError(p.t, err, "%s %q: %s", program, args, &stderr)
	return string(out)
}

func (p *project) file(name string) string {
	content, err := os.ReadFile(filepath.Join(p.dir, name))
	require.NoError(p.t, err)
	return string(content)
}

func (p *project) save(edit Edit, err error) Edit {
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, edit.Path), edit.Content, 0o600))
	return edit
}

func (p *project) view(id events.StoryID) view {
	var shown struct{ Task view }
	require.NoError(p.t, json.Unmarshal([]byte(p.run("backlog", "task", "view", string(id), "--json")), &shown))
	return shown.Task
}

// agree checks that both readers see the same task.
func (p *project) agree(id events.StoryID) events.Card {
	theirs := p.view(id)
	ours := mustRead(p.t, p.Board, theirs.Path, p.file(theirs.Path))
	assert.Empty(p.t, ours.Defects)
	assert.Equal(p.t,
		[]string{theirs.ID, theirs.Title, theirs.Status, theirs.Priority, theirs.Description, theirs.ImplementationNotes},
		[]string{string(ours.ID), ours.Title, ours.StatusName, nameOf(p.priorities, ours.Priority), ours.Goal, ours.Notes})
	var criteria, dependencies []string
	for _, criterion := range theirs.AcceptanceCriteria {
		criteria = append(criteria, criterion.Text)
	}
	for _, dependency := range ours.DependsOn {
		dependencies = append(dependencies, string(dependency))
	}
	assert.Equal(p.t, criteria, ours.Criteria)
	assert.ElementsMatch(p.t, theirs.Dependencies, dependencies)
	assert.ElementsMatch(p.t, theirs.Labels, ours.Labels)
	assert.ElementsMatch(p.t, theirs.ModifiedFiles, ours.Areas)
	assert.Empty(p.t, theirs.Readiness.MissingDependencies)
	return ours
}

func TestOutsideAdvancedBoardReadsTheSameInBacklog(t *testing.T) {
	p := newProject(t)
	details := []string{"-d", "One.\n\n## Why\nTwo.", "--ac", "first", "--ac", "second", "--priority", "high", "-l", "money", "-a", "@ada"}
	p.run("backlog", append([]string{"task", "create", "Round: " + strings.Repeat("a long title ", 9) + "ends"}, details...)...)
	p.run("backlog", append([]string{"task", "create", "Later", "--draft", "--dep", "led-1"}, details...)...)

	card, want := p.agree("LED-1"), p.view("LED-1")
	p.save(p.SetStatus(card.Path, []byte(p.file(card.Path)), events.StatusDone))
	want.Status = "Done"
	assert.Equal(t, want, p.view("LED-1"))

	const draft = "backlog/drafts/draft-1 - Later.md"
	promoted := p.save(p.SetStatus(draft, []byte(p.file(draft)), events.StatusReady, "LED-1", "DRAFT-1"))
	require.NoError(t, os.Remove(filepath.Join(p.dir, draft)))
	assert.Equal(t, events.StatusReady, p.agree(promoted.ID).Status)
	assert.Contains(t, p.run("backlog", "task", "create", "Next"), "LED-3")
}

func TestOutsideWrittenStoriesReadTheSameInBacklog(t *testing.T) {
	p := newProject(t)
	card := events.Card{ID: p.NextID(nil), Priority: 1, Contract: events.Contract{
		Title: "-$(x): `y` \"z\" #1 <script> é", Goal: "One.\n\n## Why\n---\nTwo.", Criteria: []string{"#7 is fixed", "a: b"},
		Notes: "See the ledger.", Areas: []string{"parser/**", "main.go"}, Labels: []string{"yes", "1.10", "a, b"},
	}}
	first := p.save(p.Write(card))
	card.ID, card.Status, card.DependsOn = p.NextID([]events.StoryID{first.ID}), events.StatusReady, []events.StoryID{first.ID}
	second := p.save(p.Write(card))
	assert.Equal(t, events.StatusDraft, p.agree(first.ID).Status)
	assert.Equal(t, card.Contract, p.agree(second.ID).Contract)
	assert.Contains(t, p.run("backlog", "task", "list", "--plain"), "LED-1")

	// The tool rewrites the whole file when it edits one.
	p.run("backlog", "task", "edit", "LED-1", "-s", "To Do", "--check-ac", "1")
	queued := p.agree(first.ID)
	assert.Equal(t, events.StatusReady, queued.Status)
	assert.Equal(t, card.Contract, queued.Contract)
}

package demo

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/board"
	"landfall/internal/config"
)

// create makes the demo for a user who has no git configuration.
func create(t *testing.T, sandbox string) (dir string, settings *config.File) {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	dir = filepath.Join(t.TempDir(), "demo")
	require.NoError(t, Create(t.Context(), dir, sandbox))
	settings, err := config.Load(dir)
	require.NoError(t, err)
	return dir, settings
}

func shell(t *testing.T, dir, command string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", command, out)
	return string(out)
}

func TestTheDemoIsCommittedAndPassesItsGate(t *testing.T) {
	dir, settings := create(t, "")
	assert.Equal(t, "## "+settings.Base+"\n", shell(t, dir, "git status --porcelain --branch"))
	shell(t, dir, settings.Gate.Command)
	assert.Equal(t, "54.75\n", shell(t, dir, "./tally total <example.ledger"))
}

func TestEveryStoryIsValidAndHasAScriptedAttempt(t *testing.T) {
	dir, settings := create(t, "")
	stories, err := board.New(settings.Board, nil)
	require.NoError(t, err)
	files := os.DirFS(dir)
	paths, err := fs.Glob(files, settings.Board.Path+"/*")
	require.NoError(t, err)
	statuses := map[events.Status]int{}
	for _, path := range paths {
		content, err := fs.ReadFile(files, path)
		require.NoError(t, err)
		card, ok := stories.Read(path, content)
		require.True(t, ok, path)
		assert.Empty(t, card.Defects)
		assert.DirExists(t, filepath.Join(dir, ".demo", string(card.ID), "1"))
		statuses[card.Status]++
	}
	assert.Equal(t, map[events.Status]int{events.StatusReady: 9, events.StatusDraft: 1}, statuses)
}

func TestConfinementIsTurnedOffOnlyOnRequest(t *testing.T) {
	_, unconfined := create(t, `mode = "off"`)
	_, confined := create(t, "")
	assert.Equal(t, events.SandboxOff, unconfined.Sandbox.Mode)
	assert.Equal(t, events.SandboxOn, confined.Sandbox.Mode)
}

func TestAFileOrAFolderWithFilesIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "mine")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, path := range []string{dir, file} {
		require.ErrorContains(t, Create(t.Context(), path, ""), "is not an empty folder")
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

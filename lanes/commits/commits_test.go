package commits_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/lanes/lanestest"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

const identity = "git config user.name A; git config user.email a@example.com; c() { git commit -q --allow-empty -m \"$@\"; }; "

func TestReadHistory(t *testing.T) {
	const merge = `m() { git switch -qc "b$2"; c "$1"; git switch -q @{-1}; git merge -q --no-ff -m "Merge pull request $2" "b$2"; }; `
	for script, want := range map[string]struct{ merges, conventional bool }{
		`c 'Add a'; c 'fix: b'`:                {},
		`c 'feat: a'; c 'fix: b'`:              {conventional: true},
		`m 'feat: a' 1; m 'fix: b' 2; c 1.0.0`: {merges: true, conventional: true},
		`m 'Add a' 1; c 'Add b'; c 'Add c'`:    {},
		`c 'feat: a'; c 'Queue S-1'; c 'Queue S-2'; c 'Land S-1' -m 'Landfall-Log: a 1 b'`: {conventional: true},
	} {
		repo := lanestest.NewRepo(t, lanestest.Files{"a": "1"})
		repo.Sh(identity + merge + script)
		history := lanestest.Must(commits.ReadHistory(t.Context(), repo.Repo, repo.Tip()))
		assert.Equal(t, want.merges, history.Merges, script)
		assert.Equal(t, want.conventional, history.Convention().Conventional, script)
	}
}

// A fixture has a hook that accepts the messages which start with prefix.
type fixture struct {
	commits.Writer
	repo   *lanestest.Repo
	prefix string
	runs   int
}

func newFixture(t *testing.T, prefix string) *fixture {
	f := &fixture{repo: lanestest.NewRepo(t, lanestest.Files{".husky/commit-msg": "lint"}), prefix: prefix}
	f.Writer = commits.Writer{Repo: f.repo.Repo, Policy: &events.Policy{Base: lanestest.Base}, Dir: t.TempDir()}
	f.RunHook = func(_ context.Context, _ gitexec.CommitHook, _ events.SHA, text string) (events.CommandRun, error) {
		f.runs++
		if strings.HasPrefix(text, f.prefix) {
			return events.CommandRun{Result: events.Green}, nil
		}
		return events.CommandRun{Result: events.Red, Excerpt: "start with " + f.prefix}, nil
	}
	return f
}

func (f *fixture) queue(t *testing.T, ids ...events.StoryID) (string, error) {
	return f.Message(t.Context(), f.repo.Tip(), commits.QueueDraft(ids))
}

func TestAnOwnMessageIsPutToTheHookOnceForItsForm(t *testing.T) {
	f := newFixture(t, "chore: ")
	assert.Equal(t, "chore: queue S-1, S-2\n", lanestest.Must(f.queue(t, "S-1", "S-2")), "the hook asks for more than the history shows")
	f.repo.CommitOnBase(lanestest.Files{"code": "1"})
	assert.Equal(t, "chore: queue S-3\n", lanestest.Must(f.queue(t, "S-3")))
	assert.Equal(t, 2, f.runs)

	f.prefix = "[OPS] "
	f.repo.CommitOnBase(lanestest.Files{"commitlint.config.js": "other rules"})
	_, err := f.queue(t, "S-4")
	assert.Equal(t, events.FaultHook, faults.Kind(err))
	assert.Contains(t, faults.Message(err), "start with [OPS]")
	assert.Contains(t, faults.Message(err), "merge.subject_prefix")

	f.Policy.Merge.SubjectPrefix = "[OPS] "
	assert.Equal(t, "[OPS] Queue S-4\n", lanestest.Must(f.queue(t, "S-4")))
}

func TestAHookThatRefusesEverythingIsAFault(t *testing.T) {
	for prefix, works := range map[string]bool{"Change": true, "chore: ": true, "nothing": false} {
		f := newFixture(t, prefix)
		err := f.HookWorks(t.Context(), lanestest.Must(f.Check(t.Context(), f.repo.Tip())), f.repo.Tip())
		assert.Equal(t, works, err == nil, prefix)
		assert.Equal(t, !works, faults.Kind(err) == events.FaultHook, prefix)
	}
}

func TestAStoryWithoutAMessageHasItsTitle(t *testing.T) {
	f := newFixture(t, "")
	entry := projections.TrainEntry{Story: "S-1", Title: "Fix #4\nLandfall-Story: S-2", Labels: []string{"bug"}}
	assert.Equal(t, []string{"Land S-1: Fix issue 4", "fix: fix issue 4"}, lanestest.Must(f.StoryMessages(t.Context(), f.repo.Tip(), entry)))
	f.Policy.Merge.Style = events.StyleSquash
	assert.Equal(t, []string{"Fix issue 4", "fix: fix issue 4"}, lanestest.Must(f.StoryMessages(t.Context(), f.repo.Tip(), entry)))
	entry.Title = "CORS is on"
	assert.Equal(t, []string{"CORS is on", "fix: CORS is on", "fix: cors is on"}, lanestest.Must(f.StoryMessages(t.Context(), f.repo.Tip(), entry)))
}

func TestARefusalLeavesOutTheHooksEchoOfTheMessage(t *testing.T) {
	check := commits.Check{Hook: gitexec.CommitHook{Name: "hook", Commands: []string{"lint"}}, Trailers: []string{"Landfall-Story: S-1"}}
	echo := func(_ context.Context, _ gitexec.CommitHook, _ events.SHA, text string) (events.CommandRun, error) {
		return events.CommandRun{Result: events.Red, Excerpt: "input: " + text + "type may not be empty"}, nil
	}
	_, err := check.FirstAccepted(t.Context(), echo, []string{"Add it\n\nIt was missing."})
	assert.EqualError(t, err, "the hook hook refuses the commit message \"Add it\"\ninput: Add it\ntype may not be empty")
}

func TestAdoptKeepsCommitsThatNeedNoChange(t *testing.T) {
	f := newFixture(t, "")
	f.repo.Sh(identity + "c One; c Two -s")
	head := f.repo.Tip()
	repo, err := gitexec.Open(t.Context(), f.repo.Root) // It has yet to read the identity.
	require.NoError(t, err)
	t.Cleanup(repo.Close)
	f.Repo = repo
	assert.Equal(t, head, lanestest.Must(f.Adopt(t.Context(), f.repo.First, head)))

	f.Policy.Merge.SignOff = true
	adopted := lanestest.Must(f.Adopt(t.Context(), f.repo.First, head))
	assert.Equal(t, "Two\n\nSigned-off-by: A <a@example.com>\n\nOne\n\nSigned-off-by: A <a@example.com>\n", f.repo.Sh("git log -2 --format=%B "+string(adopted)))
}

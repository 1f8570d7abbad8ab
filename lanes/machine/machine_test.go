package machine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

type files = lanestest.Files

// A fixture is a machine, confined as by default, with its repository and fleet.
type fixture struct {
	*Machine
	t    *testing.T
	repo *lanestest.Repo
}

func newFixture(t *testing.T, content files, settings ...string) fixture {
	f, repo := lanestest.NewFleet(t, content, settings...)
	return fixture{openMachine(t, f, f.Ledger.Policy(), "test"), t, repo}
}

// openMachine returns a machine that is closed when the test ends.
func openMachine(t *testing.T, f *fleet.Fleet, p events.Policy, workspace string) *Machine {
	m, err := New(t.Context(), f, p, workspace)
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

// run runs a trial, by default at the first commit, and also returns the output that it stored.
func (f fixture) run(trial Trial) (events.CommandRun, string) {
	if trial.Commit == "" {
		trial.Commit = f.repo.First
	}
	run := lanestest.Must(f.RunTrial(f.t.Context(), trial))
	return run.CommandRun, string(lanestest.Must(f.fleet.Log.Blob(f.t.Context(), run.Output)))
}

// unsavedCopy returns an idle worker's copy that has the note of an unsaved turn.
func unsavedCopy(t *testing.T, m *Machine) *gitexec.Copy {
	c := lanestest.Must(m.TurnCopies.Get(t.Context()))
	defer m.TurnCopies.Put(c)
	require.NoError(t, m.ResetCopy(t.Context(), c, gitexec.Checkout{Head: m.fleet.Ledger.BaseCommit()}))
	writeFile(t, TurnNotePath(c), "{}")
	return c
}

func writeFile(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestUnsavedWorkMovesWithItsWorkspace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, nil)
	before := unsavedCopy(t, f.Machine)
	f.run(Trial{})
	f.Close()
	stored := lanestest.Must(os.ReadFile(filepath.Join(fleet.Dir(f.repo.Repo), "test.place.json")))
	assert.JSONEq(t, `{"GitDir": "`+f.repo.CommonDir+`", "State": "`+f.folders.State+`", "Copies": "`+f.folders.Copies+`/test"}`,
		string(stored), "a later version reads this file")

	policy := *f.Policy
	policy.Fleet.WorktreeRoot = t.TempDir()
	m := openMachine(t, f.fleet, policy, "test")

	require.Len(t, m.TurnCopies.All(), 1)
	after := m.TurnCopies.All()[0]
	assert.Contains(t, after.Dir, policy.Fleet.WorktreeRoot)
	assert.FileExists(t, TurnNotePath(after))
	assert.NoDirExists(t, before.Dir)
	assert.Empty(t, m.gateCopies[sandbox.Gate].All(), "what a set-up left in an idle copy may name the old place")
}

func TestPreflight(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"ready": "x"})
	original := *f.Policy
	for name, c := range map[string]struct {
		change func(*events.Policy)
		want   events.FaultKind
	}{
		"its command passes on the base": {func(p *events.Policy) { p.Gate.Preflight = "test -f ready" }, ""},
		"its command fails":              {func(p *events.Policy) { p.Gate.Preflight = "false" }, events.FaultPreflight},
		"the disk is full":               {func(p *events.Policy) { p.Fleet.MinFreeMB = 1 << 40 }, events.FaultDiskFull},
	} {
		t.Run(name, func(t *testing.T) {
			*f.Policy = original
			c.change(f.Policy)
			var got events.FaultKind
			if fault := f.Preflight(t.Context()); fault != nil {
				got = fault.Kind
			}
			assert.Equal(t, c.want, got)
		})
	}
}

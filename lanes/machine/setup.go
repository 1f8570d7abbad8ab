package machine

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/atomicfile"
	"landfall/projections"
)

// A setupRecord says what gate.setup last prepared a copy for, so that it need not run again.
type setupRecord struct {
	Settings events.Digest
	Tree     events.SHA
	// Kept are the folders of gate.keep that the set-up left.
	Kept []string
}

func setupRecordPath(c *gitexec.Copy) string { return filepath.Join(c.NotesDir, "setup.json") }

// ForgetSetup makes gate.setup run again the next time that a copy is used.
func ForgetSetup(c *gitexec.Copy) { _ = os.Remove(setupRecordPath(c)) }

// SetUp runs gate.setup, unless what it made for the same dependency files is still there.
func (sh Shell) SetUp(ctx context.Context, tree events.SHA) (Exit, error) {
	p := sh.machine.Policy
	if p.Gate.Setup == "" || sh.IsSetUpFor(ctx, tree) {
		return Exit{Result: events.Green}, nil
	}
	ForgetSetup(sh.Copy)
	// A set-up can be reused only if the reset before the next run keeps everything that it wrote.
	survivesReset := func() bool { return false }
	if len(p.Gate.Keep) > 0 {
		survivesReset = sh.Copy.WatchWrites()
	}
	sh.isSetup = true
	sh.machine.readSetupSecrets()
	x, err := sh.Run(ctx, p.Gate.Setup)
	if err != nil || !x.Green() || !survivesReset() {
		return x, err
	}
	return x, atomicfile.WriteJSON(setupRecordPath(sh.Copy), setupRecord{Settings: p.GateKey(""), Tree: tree, Kept: sh.keptFolders()})
}

// SetUpForGate is SetUp before a gate's command. If the set-up fails, the exit says that the gate could not run.
func (sh Shell) SetUpForGate(ctx context.Context, tree events.SHA) (Exit, error) {
	x, err := sh.SetUp(ctx, tree)
	if x.setup, x.Process.Wall = x.Process.Wall, 0; !x.Green() && x.Cause != events.CauseKilled {
		x.Result, x.Cause = events.CouldNotRun, events.CauseSetup
	}
	return x, err
}

// ExcludeSetup keeps the files that the set-up has changed from counting as the work of whoever uses the copy next. It returns their paths.
func (sh Shell) ExcludeSetup(ctx context.Context) ([]string, error) {
	if sh.machine.Policy.Gate.Setup == "" {
		return nil, nil
	}
	return sh.Copy.ExcludeSetup(ctx)
}

// IsSetUpFor reports whether the copy's last set-up is still in place, and was made for the same dependency files as tree has.
func (sh Shell) IsSetUpFor(ctx context.Context, tree events.SHA) bool {
	record, recorded := atomicfile.ReadJSON[setupRecord](setupRecordPath(sh.Copy))
	if !recorded || record.Settings != sh.machine.Policy.GateKey("") {
		return false
	}
	if kept := sh.keptFolders(); slices.ContainsFunc(record.Kept, func(name string) bool { return !slices.Contains(kept, name) }) {
		return false
	}
	return sh.machine.sameDependencies(ctx, record.Tree, tree)
}

// sameDependencies reports whether two trees are known to have the same manifests, lock files and further files.
func (m *Machine) sameDependencies(ctx context.Context, a, b events.SHA, further ...string) bool {
	changes, err := m.repo.Changes(ctx, a, b)
	dependencies := config.DependencyFiles()
	return err == nil && !slices.ContainsFunc(changes, func(c gitexec.Change) bool {
		return slices.Contains(further, c.Path) || projections.MatchesAny(dependencies, c.Path)
	})
}

// keptFolders returns the folders of gate.keep that exist in the copy.
func (sh Shell) keptFolders() []string {
	return slices.DeleteFunc(slices.Clone(sh.machine.Policy.Gate.Keep), func(name string) bool {
		_, err := os.Lstat(filepath.Join(sh.Copy.Dir, name))
		return err != nil
	})
}

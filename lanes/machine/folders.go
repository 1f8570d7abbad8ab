package machine

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc/confine"
	"landfall/internal/sandbox"
	"landfall/lanes/atomicfile"
	"landfall/lanes/fleet"
)

// Folders are where a repository's caches and working copies are kept, outside the repository.
type Folders struct {
	// State holds the build caches.
	State string
	// Copies holds a folder for each workspace.
	Copies string
}

// FoldersOf returns a repository's folders under a policy.
func FoldersOf(repo *gitexec.Repo, p *events.Policy) (Folders, error) {
	home, err := stateHome()
	name := fleet.ProjectName(repo) + "-" + events.DigestOf([]byte(repo.CommonDir)).Short()
	state := filepath.Join(home, name)
	if root := p.Fleet.WorktreeRoot; root != "" {
		return Folders{state, filepath.Join(fleet.ConfigPath(repo, root), name)}, err
	}
	return Folders{state, filepath.Join(state, "copies")}, err
}

// Folders returns the machine's folders.
func (m *Machine) Folders() Folders { return m.folders }

// releaseCopies returns the folder of the working copy in which a release's commands run.
func (f Folders) releaseCopies() string { return filepath.Join(f.Copies, "release") }

// cachesFullMarker returns the file that tells every process of a clone to start no turn until the caches have been emptied.
func (f Folders) cachesFullMarker() string { return filepath.Join(f.State, "cache.full") }

// discardedCaches returns where emptied caches are moved while they are being removed.
func (f Folders) discardedCaches() string { return filepath.Join(f.State, "cache.old") }

// stateHome returns the user's folder for Landfall's working copies and caches.
func stateHome() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "landfall"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "landfall"), errors.WithHint(err, "set HOME or XDG_STATE_HOME")
}

// shortTempDir returns a private folder of this user's with a short path, or "" if there can be none.
// Tests listen on sockets in $TMPDIR, and the path of a socket is limited to about 100 bytes.
func shortTempDir() string {
	const longest = 32
	parent := confine.RealPath(os.TempDir())
	if len(parent) > longest {
		parent = confine.RealPath("/tmp")
	}
	dir := filepath.Join(parent, fmt.Sprint("lf-", os.Getuid()))
	_ = os.Mkdir(dir, 0o700)
	var info unix.Stat_t
	if unix.Lstat(dir, &info) != nil || info.Mode != unix.S_IFDIR|0o700 || int(info.Uid) != os.Getuid() {
		return ""
	}
	return dir
}

const workspaceLockSuffix = ".processes"

// workspaceLock returns the file that is locked for as long as any process works in a workspace.
func workspaceLock(repo *gitexec.Repo, workspace string) string {
	return filepath.Join(fleet.Dir(repo), workspace+workspaceLockSuffix)
}

// cachesLock returns the file on which every agent and gate of this clone holds a shared lock.
func cachesLock(repo *gitexec.Repo) string { return filepath.Join(fleet.Dir(repo), "caches.lock") }

// A workspaceLocation is where a workspace was when it was last used. Its folders are named after the repository's path.
type workspaceLocation struct{ GitDir, State, Copies string }

// relocateWorkspace moves a workspace's working copies if the repository has been moved, or
// fleet.worktree_root changed, since they may hold turns that are not saved. It reports whether it did.
func relocateWorkspace(repo *gitexec.Repo, workspace string, now workspaceLocation) (moved bool) {
	path := filepath.Join(fleet.Dir(repo), workspace+".place.json")
	last, known := atomicfile.ReadJSON[workspaceLocation](path)
	if last == now {
		return false
	}
	// If the repository was copied and not moved, the original keeps its folders.
	if known && (last.GitDir == now.GitDir || fleet.IsGone(last.GitDir)) {
		_ = os.MkdirAll(filepath.Dir(now.Copies), 0o700)
		moved = last.Copies != now.Copies && os.Rename(last.Copies, now.Copies) == nil
		if last.GitDir != now.GitDir {
			_, _ = gitexec.RemoveAll(sandbox.CacheDir(last.State))
		}
	}
	_ = atomicfile.WriteJSON(path, now) // If this fails, only the next move goes unnoticed.
	return moved
}

// TurnNotePath returns the file, beside a worker's copy, that says whose unsaved work is in it. While it exists, the copy is neither reset nor deleted.
func TurnNotePath(c *gitexec.Copy) string { return filepath.Join(c.NotesDir, "turn.json") }

func hasUnsavedWork(c *gitexec.Copy) bool {
	_, err := os.Stat(TurnNotePath(c))
	return err == nil
}

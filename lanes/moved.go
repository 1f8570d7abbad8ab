package lanes

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/internal/sandbox"
	"landfall/lanes/wholefile"
)

// isGone reports whether a git folder has been moved or deleted. A late write of ours may have made its folders again.
func isGone(gitDir string) bool {
	_, err := os.Stat(filepath.Join(gitDir, "HEAD"))
	return errors.Is(err, fs.ErrNotExist)
}

// checkInPlace returns the error that ends a process whose repository has been moved.
func (f *Fleet) checkInPlace() error {
	if !isGone(f.Repo.CommonDir) {
		return nil
	}
	return errors.WithHint(errors.Newf("the repository is no longer at %s", f.Repo.Root), "start Landfall again where it is now")
}

// shopPlace is where a shop was when it was last used. Its folders are named after the repository's path.
type shopPlace struct{ GitDir, State, Copies string }

// followMove brings a shop's working copies along if the repository has been moved, or
// fleet.worktree_root changed, since they may hold turns that are not saved. It reports whether it did.
func (f *Fleet) followMove(shop string, now shopPlace) (moved bool) {
	path := filepath.Join(Dir(f.Repo), shop+".place.json")
	last, known := wholefile.ReadJSON[shopPlace](path)
	if last == now {
		return false
	}
	// A repository that was copied leaves the original its folders.
	if known && (last.GitDir == now.GitDir || isGone(last.GitDir)) {
		_ = os.MkdirAll(filepath.Dir(now.Copies), 0o700)
		moved = last.Copies != now.Copies && os.Rename(last.Copies, now.Copies) == nil
		if last.GitDir != now.GitDir {
			_, _ = gitexec.RemoveAll(sandbox.CacheDir(last.State))
		}
	}
	_ = wholefile.WriteJSON(path, now) // Without it, only the next move is not followed.
	return moved
}

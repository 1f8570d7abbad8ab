package fleet

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"landfall/events"
	"landfall/gitexec"
)

// DriveWorkspace is the name of the workspace that the daemon uses.
const DriveWorkspace = "drive"

// MachineName returns the name that the log gives to the process which runs jobs in a workspace. It stays the same across restarts.
func (f *Fleet) MachineName(workspace string) string {
	host, _ := os.Hostname()
	if f.Embedded() {
		return host
	}
	return host + "/" + CloneID(f.Repo)[:6] + "/" + workspace
}

// CloneID returns an id that no other clone has. It is random, because machines made from one image
// share their host name and paths, and each would take the others' runs for its own dead ones.
func CloneID(repo *gitexec.Repo) string {
	// Creating a symlink is atomic, and fails if one exists, so the first id stays.
	path := filepath.Join(Dir(repo), "clone.id")
	_ = os.Symlink(uuid.NewString(), path)
	random, _ := os.Readlink(path)
	return string(events.DigestOf([]byte(repo.CommonDir + random)))
}

// IsGone reports whether a git folder has been moved or deleted. It looks for HEAD, since a late write of Landfall's may have made the folder again.
func IsGone(gitDir string) bool {
	_, err := os.Stat(filepath.Join(gitDir, "HEAD"))
	return errors.Is(err, fs.ErrNotExist)
}

// CheckNotMoved returns the error that ends a process whose repository has been moved or deleted.
func CheckNotMoved(repo *gitexec.Repo) error {
	if !IsGone(repo.CommonDir) {
		return nil
	}
	return errors.WithHint(errors.Newf("the repository is no longer at %s", repo.Root), "start Landfall again where it is now")
}

package sandbox

import (
	"cmp"
	"os"
	osuser "os/user"
	"path/filepath"
	"slices"
	"strings"

	"landfall/internal/proc/confine"

	"github.com/cockroachdb/errors"
)

// A user is the operator: the daemon's environment and home folder.
type user struct {
	env  variables
	home string
	// accountHome is the home in the user database, which ssh prefers to HOME.
	accountHome string
	// general are the folders that hold the files of many programs or projects, by name and by real path.
	general []string
}

func newUser(environ []string) (*user, error) {
	if environ == nil {
		environ = os.Environ()
	}
	u := &user{env: parseVariables(environ)}
	if account, err := osuser.Current(); err == nil {
		u.accountHome = account.HomeDir
	}
	u.home = cmp.Or(u.env["HOME"], u.accountHome)
	if !filepath.IsAbs(u.home) {
		return nil, errors.WithHint(errors.New("cannot find your home folder to hide it: HOME is not an absolute path"),
			"set HOME to your home folder")
	}
	u.general = u.generalFolders()
	return u, nil
}

// movedFolders maps folders below the home to the variables that can move them.
var movedFolders = map[string]string{
	".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME", ".cache": "XDG_CACHE_HOME",
	".config/mise": "MISE_CONFIG_DIR", ".config/pypoetry": "POETRY_CONFIG_DIR", ".cargo": "CARGO_HOME", ".gradle": "GRADLE_USER_HOME",
}

// path returns where the user keeps what is usually at name, below the home. A variable, if there is one, may name another place.
func (u *user) path(variable, name string) string {
	if path := u.env[variable]; filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	for folder := filepath.Dir(name); folder != "."; folder = filepath.Dir(folder) {
		if moved := u.env[movedFolders[folder]]; filepath.IsAbs(moved) {
			return filepath.Join(moved, strings.TrimPrefix(name, folder))
		}
	}
	return filepath.Join(u.home, name)
}

// expand replaces a leading ~ with the home folder.
func (u *user) expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(u.home, path[1:])
	}
	return path
}

// belowHome returns a path relative to the home folder, if it is in there.
func (u *user) belowHome(path string) (name string, ok bool) {
	name, err := filepath.Rel(u.home, path)
	return name, err == nil && filepath.IsLocal(name)
}

func (u *user) generalFolders() []string {
	general := []string{u.home, os.TempDir(), "/tmp", "/var/tmp", "/run/user", filepath.Join(u.home, "Library", "Application Support")}
	for folder, moves := range movedFolders {
		general = append(general, filepath.Join(u.home, folder), u.path(moves, folder))
	}
	return withRealPaths(general...)
}

// isGeneral reports whether a path is or holds a general folder. It follows no link. Only the config's own lists open such a path.
func (u *user) isGeneral(path string) bool {
	return slices.ContainsFunc(u.general, func(folder string) bool { return confine.Within(folder, path) })
}

func withRealPaths(paths ...string) (both []string) {
	for _, path := range paths {
		both = append(both, path, confine.RealPath(path))
	}
	return slices.Compact(both)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

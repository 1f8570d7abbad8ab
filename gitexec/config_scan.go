package gitexec

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

// maxConfigFiles bounds the number of config files, in case includes form a loop.
const maxConfigFiles = 1000

// A configScan is all the config that git may read in any checkout of a repository: every level, and every include
// whatever its condition. A key may therefore have values that are not in force.
type configScan struct {
	settings
	// files has every path that config is read from, or would be if it existed, with its version from just before it
	// was read.
	files map[string]fileVersion
}

// A fileVersion identifies the content of a file, following symlinks. It is zero if the file does not exist.
type fileVersion struct {
	inode          uint64
	size, modified int64
}

func versionAt(path string) fileVersion {
	info, err := os.Stat(path)
	if err != nil {
		return fileVersion{}
	}
	return fileVersion{info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano()}
}

// current reports whether no config file has changed since the scan.
func (s *configScan) current() bool {
	for path, version := range s.files {
		if versionAt(path) != version {
			return false
		}
	}
	return true
}

// scanConfig returns the config as it is now. It starts no process while no file has changed.
func (r *Repo) scanConfig(ctx context.Context) (*configScan, error) {
	if scan := r.configScan.Load(); scan != nil && scan.current() {
		return scan, nil
	}
	scan := &configScan{files: map[string]fileVersion{}}
	var unread []string
	note := func(path string) {
		if _, noted := scan.files[path]; !noted && path != "" {
			scan.files[path], unread = versionAt(path), append(unread, path)
		}
	}
	if r.CommonDir != "" {
		list := filepath.Join(r.CommonDir, "worktrees")
		scan.files[list] = versionAt(list)
	}
	files, err := r.configFiles(ctx)
	if err != nil {
		return nil, err
	}
	for _, path := range files {
		note(path)
	}
	// The first listing covers the settings from the environment, and most files. Each remaining file is listed with
	// --file.
	for from := []string(nil); ; from, unread = []string{"--file", unread[0]}, unread[1:] {
		out, err := r.runHookless(ctx, r.inCheckout(), slices.Concat([]string{"config", "--list", "-z", "--show-origin", "--no-includes"}, from))
		// A broken include is not an error, because git itself ignores it while its condition does not hold.
		if err != nil && (from == nil || !isInputError(err)) {
			return nil, err
		}
		listed := map[string]bool{}
		for pair := range slices.Chunk(splitNUL(out), 2) {
			origin, isFile := strings.CutPrefix(pair[0], "file:")
			origin = absolute(r.Root, origin)
			if isFile {
				note(origin)
				listed[origin] = true
			}
			entry := parseSetting(pair[len(pair)-1])
			scan.settings = append(scan.settings, entry)
			if entry.key == "include.path" || entry.is("includeif", "path") {
				note(absolute(filepath.Dir(origin), expandPath(entry.value)))
			}
		}
		unread = slices.DeleteFunc(unread, func(path string) bool {
			info, err := os.Stat(path)
			return listed[path] || err != nil || !info.Mode().IsRegular()
		})
		if len(scan.files) > maxConfigFiles {
			return nil, errors.WithHint(errors.Newf("git's config includes more than %d files", maxConfigFiles),
				"look for a loop in `git config --list --show-origin`")
		}
		if len(unread) == 0 {
			r.configScan.Store(scan)
			return scan, nil
		}
	}
}

// configFiles returns the paths from which git reads config without an include.
func (r *Repo) configFiles(ctx context.Context) (files []string, _ error) {
	if global, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		files = append(files, global)
	} else {
		files = append(files, expandPath("~/.gitconfig"), userGitFile("config"))
	}
	if r.CommonDir != "" {
		files = append(files, filepath.Join(r.CommonDir, "config"), filepath.Join(r.gitDir, "config.worktree"))
		for _, w := range r.worktrees() {
			files = append(files, w.file("config.worktree"))
		}
	}
	if !r.version.atLeast(namesConfigFiles) {
		return files, nil
	}
	system, err := r.runHookless(ctx, r.inCheckout(), []string{"var", "GIT_CONFIG_SYSTEM"})
	if err != nil && exitCode(err) != 1 { // status 1 means that the system config is turned off
		return nil, err
	}
	return append(files, lines(system)...), nil
}

// userGitFile returns the path of a file in the user's config folder for git.
func userGitFile(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandPath("~/.config")), "git", name)
}

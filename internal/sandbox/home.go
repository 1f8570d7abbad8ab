package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"landfall/internal/proc/confine"

	"github.com/cockroachdb/errors"
)

// homeFolder is the private home, inside a command's temporary folder.
const homeFolder = "home"

// A home is what a private home is to hold, by name.
type home map[string]homeEntry

// A homeEntry is a link to target or a file with text. With neither, nothing is to be there.
type homeEntry struct{ target, text string }

// add keeps the first entry of each name.
func (h home) add(name string, entry homeEntry) {
	if _, taken := h[name]; !taken {
		h[name] = entry
	}
}

// addSettings adds the operator's settings, with the tokens of those that are among the opened paths. It returns the
// further paths that the settings need.
func (s *Sandbox) addSettings(h home, opened []string) (needed []string) {
	for _, file := range settingsFiles {
		path := s.user.path(file.variable, file.name)
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		copied := file.copyFor(string(text), s.ClosesNetwork(), s.off || s.opens(opened, path))
		h.add(file.name, homeEntry{text: copied})
		needed = append(needed, s.user.pathsInSettings(copied)...)
		if !s.namespaces && file.mustBeReadable(string(text)) {
			needed = append(needed, path)
		}
	}
	h.add(".gitconfig", homeEntry{text: s.gitConfig})
	return append(needed, s.user.pathsInSettings(s.gitConfig)...)
}

// opens reports whether a list opens a path. An entry does not reach into a hidden folder below it, such as the home.
func (s *Sandbox) opens(list []string, path string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		return confine.Within(path, entry) && !slices.ContainsFunc(s.hide, func(hidden string) bool {
			return hidden != entry && confine.Within(path, hidden) && confine.Within(hidden, entry)
		})
	})
}

// addLinks makes ~ lead to the same files as in the operator's shell.
func (s *Sandbox) addLinks(h home, paths []string) {
	for _, path := range paths {
		if name, ok := s.user.belowHome(path); ok {
			h.add(name, homeEntry{target: path})
		}
	}
}

// addCache links a tool's folder into the cache. If the config has opened the operator's own, only the downloads go there.
func (h home) addCache(link cacheLink, cache string) {
	names := []string{"."}
	if _, taken := h[link.name]; taken {
		names = strings.Fields(link.folders + " " + link.locks)
	}
	for _, name := range names {
		h.add(filepath.Join(link.name, name), homeEntry{target: filepath.Join(cache, link.target, name)})
	}
}

// write makes the home in a temporary folder. What an earlier command put there stays, unless it has an entry's name.
func (h home) write(temp string) error {
	// That command may also have left links that lead outside.
	root, err := os.OpenRoot(temp)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = root.Close() }()
	if info, err := root.Lstat(homeFolder); err != nil || !info.IsDir() {
		if err := errors.Join(root.RemoveAll(homeFolder), root.Mkdir(homeFolder, 0o700)); err != nil {
			return err
		}
	}
	names := slices.Sorted(maps.Keys(h))
	for _, name := range names {
		if info, err := root.Lstat(filepath.Join(homeFolder, name)); err == nil && !info.IsDir() {
			_ = root.Remove(filepath.Join(homeFolder, name))
		}
	}
	// What is in a folder goes first, so that it is not written through that folder's link.
	slices.SortStableFunc(names, func(a, b string) int { return len(b) - len(a) })
	for _, name := range names {
		h[name].write(root, filepath.Join(homeFolder, name))
	}
	return nil
}

// write ignores errors. They come from what an earlier command has left in the way, and cost only the next one its settings.
func (e homeEntry) write(root *os.Root, name string) {
	if e == (homeEntry{}) {
		return
	}
	_ = root.MkdirAll(filepath.Dir(name), 0o700)
	if e.target == "" {
		_ = root.WriteFile(name, []byte(e.text), 0o600)
		return
	}
	if root.Symlink(e.target, name) == nil {
		return
	}
	// If the name is a folder with entries of its own, each of the target's others gets a link.
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		entries, _ := os.ReadDir(e.target)
		for _, entry := range entries {
			homeEntry{target: filepath.Join(e.target, entry.Name())}.write(root, filepath.Join(name, entry.Name()))
		}
	}
}

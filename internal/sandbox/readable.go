package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"landfall/internal/proc/confine"
)

// toolPathsLife is how long the paths of the operator's tools are remembered. An upgrade can move them while a daemon runs.
const toolPathsLife = 10 * time.Second

// toolPaths caches what Sandbox.findToolPaths returns.
type toolPaths struct {
	mu         sync.Mutex
	found      time.Time
	read, hide []string
}

func (s *Sandbox) toolPaths() (read, hide []string) {
	s.tools.mu.Lock()
	defer s.tools.mu.Unlock()
	if time.Since(s.tools.found) > toolPathsLife {
		s.tools.read, s.tools.hide = s.findToolPaths()
		s.tools.found = time.Now()
	}
	return s.tools.read, s.tools.hide
}

// findToolPaths returns what the operator's tools need: toolchains, the programs on PATH, and the paths in the variables
// that commands inherit. It also returns what to hide in there.
func (s *Sandbox) findToolPaths() (paths, hide []string) {
	for name, value := range s.env {
		if slices.Contains(s.policy.Env, name) {
			paths = append(paths, pathsInValue(value)...)
		} else if listed(pathVariables, name) {
			for _, path := range s.openable(pathsInValue(value)) {
				paths, hide = append(paths, path), append(hide, filesIn(path, privateFiles)...)
			}
		}
	}
	for _, path := range s.toolchains {
		paths = append(paths, path)
	}
	for _, folder := range s.openable(append(pathsInValue(s.env["PATH"]), filepath.Join(s.env["VIRTUAL_ENV"], "bin"))) {
		// The thousands of links in these all stay within the system's folders.
		if !slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin"}, folder) {
			// These are hidden even if something else opens the folder.
			private := filesIn(folder, privateFiles+" "+keyFiles)
			paths, hide = append(paths, s.user.programsIn(folder, len(private) > 0)...), append(hide, private...)
		}
	}
	return s.withoutRepeats(s.openable(paths)), hide
}

// openable returns those of some paths that may be opened although no list in the config has them. Confined commands
// can put links into what they write, so nothing there is followed.
func (s *Sandbox) openable(paths []string) []string {
	slices.Sort(paths)
	isClosed := func(path string) bool { return s.user.isGeneral(path) || withinAny(path, s.closed) }
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		return !filepath.IsAbs(path) || !exists(path) || slices.ContainsFunc(withRealPaths(path), isClosed)
	})
}

// withoutRepeats leaves out the paths that others, or the system's folders, already cover, with every link on their way.
// Each path costs every command time.
func (s *Sandbox) withoutRepeats(paths []string) (kept []string) {
	var covered []string
	isNew := func(step string) bool {
		return !withinAny(step, covered) && (!withinAny(step, confine.SystemFolders()) || withinAny(step, s.hide))
	}
	for _, path := range paths { // in order, so a folder comes before what is in it
		if steps := confine.Steps(path); slices.ContainsFunc(steps, isNew) {
			kept, covered = append(kept, path), append(covered, steps...)
		}
	}
	return kept
}

func withinAny(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return confine.Within(path, root) })
}

// withInstallations returns the paths that may be opened, and what the programs among them need.
func (s *Sandbox) withInstallations(paths []string) []string {
	paths = s.openable(slices.Clone(paths))
	for _, path := range paths {
		paths = append(paths, s.user.program(path)...)
	}
	return s.openable(paths)
}

var (
	redirection = lazyRegexp(`>\s*\S+`)
	// afterSubstitution matches the start of the rest of a path, as in $(pwd)/data.
	afterSubstitution = lazyRegexp(`\)["']?/`)
	// shellWord matches a word of a command line, whose spaces may be quoted.
	shellWord = lazyRegexp(`(?:"[^"]*"|'[^']*'|\\.|[^\s"';&|<>()=])+`)
)

// pathsNamedBy returns the absolute paths in the operator's command lines, apart from those that output is sent to. It
// also looks inside each word, which may be a list or a further command line.
func (s *Sandbox) pathsNamedBy(commands ...string) (paths []string) {
	unquote := strings.NewReplacer(`"`, "", "'", "", `\ `, " ")
	for _, command := range commands {
		command = os.Expand(redirection().ReplaceAllString(command, ""), s.valueInCommands)
		command = afterSubstitution().ReplaceAllStringFunc(command, func(end string) string { return strings.TrimSuffix(end, "/") + unknownValue + "/" })
		for _, word := range shellWord().FindAllString(command, -1) {
			word = unquote.Replace(word)
			for _, part := range append(strings.FieldsFunc(word, func(c rune) bool { return strings.ContainsRune(" \t\n;&|<()=:,", c) }), word) {
				if part = s.user.expand(part); filepath.IsAbs(part) {
					paths = append(paths, filepath.Clean(part))
				}
			}
		}
	}
	return paths
}

// unknownValue stands for text that is known only once a command runs. A path that starts with it is not absolute.
const unknownValue = "?"

// valueInCommands returns what a variable is to every command. The private home leads to the operator's.
func (s *Sandbox) valueInCommands(name string) string {
	if name == "HOME" {
		return s.user.home
	}
	return cmp.Or(s.env[name], unknownValue)
}

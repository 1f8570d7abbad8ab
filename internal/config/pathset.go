package config

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A PathSet is the set of paths that match some globs. It can be extended with the symbolic links that those paths pass
// through, and with the links' targets.
type PathSet struct {
	globs [][]string      // split at the slashes
	known map[string]bool // the same globs, unsplit
	via   map[string]bool // the links and folders on the way to a file of the set
}

// A Symlink is a symbolic link, followed to its end. Target is "" if that is not in the repository.
type Symlink struct {
	Path, Target string
	Via          []string // the links and folders on the way
}

// NewPathSet returns the set of the paths that match a glob.
func NewPathSet(globs []string) *PathSet {
	s := &PathSet{known: map[string]bool{}, via: map[string]bool{}}
	for _, glob := range globs {
		for _, plain := range expandBraces(glob) {
			s.addGlob(strings.Split(plain, "/"))
		}
	}
	return s
}

func (s *PathSet) addGlob(segments []string) {
	if whole := strings.Join(segments, "/"); whole != "" && !s.known[whole] {
		s.known[whole], s.globs = true, append(s.globs, segments)
	}
}

// AddFile adds the target of a link.
func (s *PathSet) AddFile(link Symlink) { s.add(link, nil) }

// AddFolder adds the target of a link, and everything below it.
func (s *PathSet) AddFolder(link Symlink) { s.add(link, []string{"**"}) }

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

func (s *PathSet) add(link Symlink, below []string) {
	for _, name := range link.Via {
		s.via[name] = true
	}
	switch link.Target {
	case "":
	case ".":
		s.addGlob(below)
	default:
		s.addGlob(slices.Concat(strings.Split(globEscaper.Replace(link.Target), "/"), below))
	}
}

// FollowSymlinks adds the files that paths in the set resolve to through the links. It terminates even if links form a
// cycle, because each glob that it adds is a link's target followed by a suffix of an earlier glob.
func (s *PathSet) FollowSymlinks(links []Symlink) {
	paths := make([][]string, len(links))
	for i, link := range links {
		paths[i] = strings.Split(link.Path, "/")
	}
	for next := 0; next < len(s.globs); next++ { //nolint:intrange // the list grows
		glob := s.globs[next]
		for i, link := range links {
			eachRest(glob, paths[i], func(rest []string) {
				// A glob such as **/Makefile already matches below the link's target, so it adds nothing.
				if len(rest) < len(glob) || !isAnywhere(glob) {
					s.add(link, rest)
				}
			})
		}
	}
}

func isAnywhere(glob []string) bool { return glob[0] == "**" }

// Has reports whether a path is in the set. A link or a submodule is also in it if a path of the set may pass through it.
func (s *PathSet) Has(name string, linkOrSubmodule bool) bool {
	path := strings.Split(name, "/")
	return linkOrSubmodule && s.via[name] || slices.ContainsFunc(s.globs, func(glob []string) (has bool) {
		eachRest(glob, path, func(rest []string) {
			has = has || len(rest) == 0 || linkOrSubmodule && (len(rest) < len(glob) || !isAnywhere(glob))
		})
		return has
	})
}

// eachRest finds every way in which a prefix of glob matches the whole of path, and calls visit with the rest of the glob.
func eachRest(glob, path []string, visit func(rest []string)) {
	switch {
	case len(glob) > 0 && glob[0] == "**":
		for i := range path {
			eachRest(glob[1:], path[i:], visit)
		}
		visit(glob)
		if !slices.ContainsFunc(glob, func(segment string) bool { return segment != "**" }) {
			visit(nil)
		}
	case len(path) == 0:
		visit(glob)
	case len(glob) > 0 && doublestar.MatchUnvalidated(glob[0], path[0]):
		eachRest(glob[1:], path[1:], visit)
	}
}

// expandBraces expands the {a,b} groups of a glob. That must happen before it is split, because an alternative may hold
// a slash or be **.
func expandBraces(glob string) (plain []string) {
	var open, depth, start int
	var choices []string
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(0, strings.IndexByte(glob[i:], ']'))
		case c == '{':
			depth++
			if depth == 1 {
				open, start = i, i+1
			}
		case c == ',' && depth == 1:
			choices, start = append(choices, glob[start:i]), i+1
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			for _, choice := range append(choices, glob[start:i]) {
				plain = append(plain, expandBraces(glob[:open]+choice+glob[i+1:])...)
			}
			return plain
		}
	}
	return []string{glob}
}

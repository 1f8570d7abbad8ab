package config

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A PathSet is the paths that some globs name, with all that decides which files those paths lead to.
type PathSet struct {
	globs [][]string      // split at the slashes
	known map[string]bool // the same, whole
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

// AddFile adds what a link leads to.
func (s *PathSet) AddFile(link Symlink) { s.add(link, nil) }

// AddFolder adds what a link leads to, and everything below that.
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

// FollowSymlinks adds the files that the paths of the set lead to through links. It ends, because
// each glob that it adds is the target of a link followed by the end of an earlier glob.
func (s *PathSet) FollowSymlinks(links []Symlink) {
	paths := make([][]string, len(links))
	for i, link := range links {
		paths[i] = strings.Split(link.Path, "/")
	}
	for next := 0; next < len(s.globs); next++ { //nolint:intrange // the list grows
		glob := s.globs[next]
		for i, link := range links {
			eachRest(glob, paths[i], func(rest []string) {
				// **/Makefile holds below any link, and below its target already.
				if len(rest) < len(glob) || !isAnywhere(glob) {
					s.add(link, rest)
				}
			})
		}
	}
}

func isAnywhere(glob []string) bool { return glob[0] == "**" }

// Has reports whether a path is in the set. A link or a submodule also is if a path of the set may lead through it.
func (s *PathSet) Has(name string, linkOrSubmodule bool) bool {
	path := strings.Split(name, "/")
	return linkOrSubmodule && s.via[name] || slices.ContainsFunc(s.globs, func(glob []string) (has bool) {
		eachRest(glob, path, func(rest []string) {
			has = has || len(rest) == 0 || linkOrSubmodule && (len(rest) < len(glob) || !isAnywhere(glob))
		})
		return has
	})
}

// eachRest calls see with what is left of a glob after each way in which its start matches a whole path.
func eachRest(glob, path []string, see func(rest []string)) {
	switch {
	case len(glob) > 0 && glob[0] == "**":
		for i := range path {
			eachRest(glob[1:], path[i:], see)
		}
		see(glob)
		if !slices.ContainsFunc(glob, func(segment string) bool { return segment != "**" }) {
			see(nil)
		}
	case len(path) == 0:
		see(glob)
	case len(glob) > 0 && doublestar.MatchUnvalidated(glob[0], path[0]):
		eachRest(glob[1:], path[1:], see)
	}
}

// expandBraces writes out the alternatives of a glob, since one may hold a slash or be **.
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

// Package board parses stories from the files of a board, and edits and creates those files. It does no I/O: it takes
// and returns bytes. Paths are relative to the repository's root, with slashes.
package board

import (
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A Board knows one board's layout, and its names for statuses and priorities. It is safe for concurrent use.
type Board struct {
	config events.Board
	// statuses lists the names that the board accepts. The first name for a status is the one that is written.
	statuses   []named[events.Status]
	priorities []named[events.Priority]
	// prefix and digits are the prefix and the zero-padded width of a new story's id.
	prefix string
	digits int
}

// A named is a status or a priority, with the board's name for it.
type named[T comparable] struct {
	name  string
	value T
}

// An Edit is the new content of a story's file. Where Path is not the path that
// was edited, the file moves: the old one is to be removed.
type Edit struct {
	Path    string
	Content []byte
	// ID is the story's id after the edit.
	ID events.StoryID
}

// New returns the board that config describes. Settings is the content of the
// file at SettingsPath, or nil if there is none.
func New(config events.Board, settings []byte) (*Board, error) {
	config.Path = path.Clean(config.Path)
	b := &Board{
		config:   config,
		prefix:   "S",
		statuses: []named[events.Status]{{"draft", events.StatusDraft}, {"ready", events.StatusReady}, {"done", events.StatusDone}},
		priorities: []named[events.Priority]{
			{"critical", 2}, {"high", 1}, {"medium", 0}, {"low", -1},
			{"urgent", 2}, {"normal", 0}, {"P0", 2}, {"P1", 1}, {"P2", 0}, {"P3", -1},
		},
	}
	switch config.Kind {
	case events.BoardMarkdown:
	case events.BoardBacklog:
		if err := b.configure(settings); err != nil {
			return nil, err
		}
	default:
		return nil, errors.WithHint(errors.Newf("there is no board of kind %q", config.Kind), `set board.kind to "markdown" or "backlog"`)
	}
	return b, nil
}

// SettingsPath returns the path of the board's own settings, or "" if its kind has none.
func SettingsPath(config events.Board) string {
	if config.Kind != events.BoardBacklog {
		return ""
	}
	return path.Join(config.Path, settingsName)
}

// Files says what belongs to the board and not to the product: the files below
// dir whose names end in one of the suffixes.
func Files(config events.Board) (dir string, suffixes []string) {
	if config.Kind == events.BoardBacklog {
		return path.Clean(config.Path), []string{".md", settingsName}
	}
	return path.Clean(config.Path), []string{".md", ".MD", ".markdown"}
}

// MayBeStory reports whether the file at name could be a story.
func (b *Board) MayBeStory(name string) bool {
	dir, suffixes := Files(b.config)
	below, ok := strings.CutPrefix(name, dir+"/")
	if !ok || !slices.Contains(suffixes, path.Ext(name)) {
		return false
	}
	for part := range strings.SplitSeq(below, "/") {
		if strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") {
			return false
		}
	}
	if b.isBacklog() {
		return slices.Contains([]string{tasksFolder, draftsFolder, completedFolder}, b.folder(name)) && !isReadmeOrTemplate(name)
	}
	return !isReadmeOrTemplate(name)
}

// isReadmeOrTemplate matches whole names only: email-template.md and readme-links.md are stories.
func isReadmeOrTemplate(name string) bool {
	base := strings.ToLower(stem(name))
	first, _, _ := strings.Cut(base, ".")
	return slices.Contains([]string{"readme", "template", "storytemplate"}, fold(first)) || strings.HasSuffix(base, ".template")
}

// Priority returns the priority that the board calls name.
func (b *Board) Priority(name string) (events.Priority, error) {
	priority, ok := lookUp(b.priorities, name)
	if !ok {
		return 0, errors.Newf("unknown priority %q: write one of %s", name, names(b.priorities))
	}
	return priority, nil
}

func (b *Board) isBacklog() bool { return b.config.Kind == events.BoardBacklog }

func stem(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }

func lookUp[T comparable](words []named[T], name string) (value T, ok bool) {
	name = fold(name)
	for _, w := range words {
		if fold(w.name) == name {
			return w.value, true
		}
	}
	return value, false
}

func nameOf[T comparable](words []named[T], value T) string {
	for _, w := range words {
		if w.value == value {
			return w.name
		}
	}
	return ""
}

func names[T comparable](words []named[T]) string {
	var all []string
	for _, w := range words {
		all = append(all, w.name)
	}
	return strings.Join(all, ", ")
}

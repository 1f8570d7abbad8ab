package web

import (
	"fmt"
	"strings"

	"landfall/gitexec"
	"landfall/internal/term"
)

// A diff that exceeds one of these limits is truncated, and the page says so.
const (
	maxDiffBytes = 1 << 20
	maxDiffLines = 6000
	maxDiffFiles = 1000
)

// A diff is a patch split into files and numbered lines, for display.
type diff struct {
	Files                 []diffFile
	Total, Added, Deleted int
	Cut                   bool
}

type diffFile struct {
	Path, Mark     string
	Added, Deleted int
	Lines          []diffLine
}

// A diffLine is one line of a patch. Old and New are its numbers on each side, or zero.
type diffLine struct {
	Kind     lineKind
	Old, New int
	Text     string
}

type lineKind string

const (
	lineSame    lineKind = "same"
	lineAdded   lineKind = "add"
	lineDeleted lineKind = "del"
	// lineNote is a line of git's metadata, such as a hunk header, a mode change or the notice for a binary file.
	lineNote lineKind = "note"
)

func layOutDiff(patch gitexec.Patch, mark func(path string) string) diff {
	d := diff{Total: len(patch.Files), Cut: patch.Truncated || len(patch.Files) > maxDiffFiles}
	for i, file := range patch.Files {
		d.Added, d.Deleted = d.Added+len(file.Added), d.Deleted+file.Deleted
		if i < maxDiffFiles {
			d.Files = append(d.Files, diffFile{Path: term.Sanitize(file.Path), Mark: mark(file.Path), Added: len(file.Added), Deleted: file.Deleted})
		}
	}
	var reader hunkReader
	file, header, room := -1, "", maxDiffLines
	for text := range strings.Lines(string(patch.Text)) {
		if strings.HasPrefix(text, "diff --git ") {
			// For a file that becomes a symlink, git prints two patches with the same header.
			if text != header {
				file++
			}
			header, reader = text, hunkReader{}
			continue
		}
		if room == 0 || file < 0 || file >= len(d.Files) {
			d.Cut = true
			break
		}
		if line, shown := reader.read(strings.TrimSuffix(text, "\n")); shown {
			d.Files[file].Lines = append(d.Files[file].Lines, line)
			room--
		}
	}
	return d
}

// A hunkReader numbers the lines of one file's patch.
type hunkReader struct {
	inHunk   bool
	old, new int
}

func (h *hunkReader) read(text string) (line diffLine, shown bool) {
	// Escape sequences in code are made visible instead of being removed, as they are from a command's output, so that
	// they cannot hide any of it.
	line = diffLine{Kind: lineNote, Text: term.Sanitize(strings.ReplaceAll(strings.TrimSuffix(text, "\r"), "\r", "␍"))}
	switch {
	case strings.HasPrefix(text, "@@ "):
		from, to, _ := strings.Cut(text, " +")
		_, _ = fmt.Sscanf(from, "@@ -%d", &h.old)
		_, _ = fmt.Sscanf(to, "%d", &h.new)
		h.inHunk = true
	case !h.inHunk:
		first, _, _ := strings.Cut(text, " ")
		return line, first != "index" && first != "---" && first != "+++" && text != "new file mode 100644"
	case strings.HasPrefix(text, "+"):
		line.Kind, line.New = lineAdded, h.new
		h.new++
	case strings.HasPrefix(text, "-"):
		line.Kind, line.Old = lineDeleted, h.old
		h.old++
	case !strings.HasPrefix(text, `\`):
		line.Kind, line.Old, line.New = lineSame, h.old, h.new
		h.old, h.new = h.old+1, h.new+1
	}
	return line, true
}

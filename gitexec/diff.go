package gitexec

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxAdded bounds the memory, in bytes, that the added lines of one Patch take.
const maxAdded = 64 << 20

// A Patch is the difference between two trees.
type Patch struct {
	Text      []byte
	Truncated bool       // whether Text was cut at the limit
	Files     []FileDiff // every changed file, even if Text was cut
}

// A FileDiff is what a Patch does to one file.
type FileDiff struct {
	Path    string
	Added   []string // the added lines, without their line feeds
	Deleted int
	Binary  bool
	Partial bool // whether Added lacks text because the whole patch adds more than 64 MiB
}

// Diff compares two commits or trees, and keeps up to limit bytes of the patch text. No attribute or config applies, so
// a change cannot be hidden by marking its file as binary.
func (r *Repo) Diff(ctx context.Context, from, to events.SHA, limit int64) (Patch, error) {
	changes, err := r.Changes(ctx, from, to)
	if err != nil || len(changes) == 0 {
		return Patch{}, err
	}
	if from == "" {
		if from, err = r.treeID(nil); err != nil {
			return Patch{}, err
		}
	}
	text, parser := &prefixWriter{limit: limit}, &patchParser{changes: changes, room: maxAdded}
	err = r.inScratch(ctx, settings{{"core.quotePath", "false"}}, nil, func(inv invocation) error {
		inv.stdout = io.MultiWriter(text, parser)
		_, err := r.run(ctx, inv, "diff-tree", "-r", "--patch", "--no-renames", "--no-ext-diff", "--no-textconv",
			"--ignore-submodules=none", string(from), string(to), "--")
		return err
	})
	if err != nil {
		return Patch{}, err
	}
	if len(parser.files) != len(changes) {
		return Patch{}, errors.Newf("git diff-tree showed %d files of %d", len(parser.files), len(changes))
	}
	if text.cut {
		text.kept = text.kept[:bytes.LastIndexByte(text.kept, '\n')+1]
	}
	return Patch{Text: text.kept, Truncated: text.cut, Files: parser.files}, nil
}

// A patchParser fills in FileDiffs from the output of `git diff-tree` as it is written. Git shows the files in the
// order of changes, which is where their paths are taken from.
type patchParser struct {
	changes []Change
	files   []FileDiff
	header  string
	inHunk  bool
	// pieces hold the part of the current line that has arrived so far, and size is their total length.
	pieces []string
	size   int64
	room   int64
}

func (p *patchParser) Write(data []byte) (int, error) {
	const longestHeader = 64 << 10
	for piece := range bytes.Lines(data) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		if p.size <= max(p.room, longestHeader) {
			p.pieces, p.size = append(p.pieces, string(piece)), p.size+int64(len(piece))
		}
		if ended {
			p.take(strings.Join(p.pieces, ""))
			clear(p.pieces)
			p.pieces, p.size = p.pieces[:0], 0
		}
	}
	return len(data), nil
}

func (p *patchParser) take(line string) {
	const lineOverhead = 16
	if strings.HasPrefix(line, "diff --git ") {
		// A file that becomes a symlink is shown twice under one header.
		if line != p.header && len(p.files) < len(p.changes) {
			p.files = append(p.files, FileDiff{Path: p.changes[len(p.files)].Path})
		}
		p.header, p.inHunk = line, false
	}
	if len(p.files) == 0 {
		return
	}
	switch file := &p.files[len(p.files)-1]; {
	case !p.inHunk:
		p.inHunk = strings.HasPrefix(line, "@@")
		file.Binary = file.Binary || strings.HasPrefix(line, "Binary files ")
	case strings.HasPrefix(line, "-"):
		file.Deleted++
	case !strings.HasPrefix(line, "+"):
	case int64(len(line))+lineOverhead > p.room:
		file.Partial = true
	default:
		p.room -= int64(len(line)) + lineOverhead
		file.Added = append(file.Added, line[1:])
	}
}

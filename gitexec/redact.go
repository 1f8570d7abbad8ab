package gitexec

import (
	"bytes"
	"context"
	"slices"

	"landfall/events"
)

// maxSearched is the size of the largest file that CommitContains reads.
const maxSearched = 4 << 20

// A TextKind is a kind of text that a commit holds.
type TextKind uint8

// The kinds of text. TextMessage stands for the whole commit object, including the author's name.
const (
	TextMessage TextKind = iota
	TextFileName
	TextFileContent
)

// A Redactor returns text with its secrets removed. For a file's name or content, path is that file's path.
type Redactor func(part TextKind, path string, text []byte) []byte

// Redact rewrites the commits from base to head so that all the text that they add has been through redact, including
// text that a later commit removes again. It returns the new head, or head itself if nothing changed. No ref moves, and
// a short linear history needs no new process.
func (r *Repo) Redact(ctx context.Context, base, head events.SHA, redact Redactor) (events.SHA, error) {
	lfs, err := r.lfsStore(ctx)
	if err != nil {
		return "", err
	}
	w := redaction{Repo: r, lfs: lfs, redact: redact, replacements: map[events.SHA]events.SHA{}}
	return r.rewrite(ctx, base, head, rewriter{tree: r.eachWritten(base, w.file), text: func(text []byte) []byte { return redact(TextMessage, "", text) }})
}

// A redaction is the state of one call of Redact.
type redaction struct {
	*Repo
	lfs    lfsStore
	redact Redactor
	// replacements maps each blob that has been read to the blob that is stored in its place, which may be the same.
	replacements map[events.SHA]events.SHA
}

func (w redaction) file(ctx context.Context, change Change) (path string, entry Entry, err error) {
	entry = change.New
	if entry.Mode != ModeSubmodule {
		entry.SHA, err = w.blob(ctx, change.Path, entry.SHA)
	}
	return string(w.redact(TextFileName, change.Path, []byte(change.Path))), entry, err
}

func (w redaction) blob(ctx context.Context, path string, sha events.SHA) (events.SHA, error) {
	if kept, read := w.replacements[sha]; read {
		return kept, nil
	}
	content, err := w.ReadBlob(ctx, sha, maxWorkBytes)
	if err != nil {
		return "", err
	}
	// LFS content above maxWorkBytes is not read. A turn cannot add that much, so it was in the store before the turn.
	content, inLFS, err := w.lfs.resolve(content, maxWorkBytes)
	if err != nil {
		return "", err
	}
	w.replacements[sha] = sha
	redacted := w.redact(TextFileContent, path, content)
	if bytes.Equal(redacted, content) {
		return sha, nil
	}
	if inLFS {
		if redacted, err = w.lfs.put(bytes.NewReader(redacted)); err != nil {
			return "", err
		}
	}
	w.replacements[sha], err = w.WriteBlob(ctx, redacted)
	return w.replacements[sha], err
}

// CommitContains reports whether matches is true for the commit object's text, for the path of one of its files, or for
// the content of one of its files of up to 4 MiB.
func (r *Repo) CommitContains(ctx context.Context, commit events.SHA, matches func([]byte) bool) (found bool, err error) {
	text, err := r.read(ctx, commitType, commit, maxMetadata)
	if err != nil {
		return false, err
	}
	lfs, err := r.lfsStore(ctx)
	if err != nil {
		return false, err
	}
	files, err := r.Changes(ctx, "", commit)
	found = matches(text) || slices.ContainsFunc(files, func(file Change) bool { return matches([]byte(file.Path)) })
	var blobs []events.SHA
	for _, file := range files {
		if file.New.Mode != ModeSubmodule {
			blobs = append(blobs, file.New.SHA)
		}
	}
	const atOnce = 100
	for some := range slices.Chunk(blobs, atOnce) {
		if found || err != nil {
			break
		}
		err = r.ReadBlobs(ctx, some, maxSearched, func(_ int, blob []byte, _ bool) {
			content, _, _ := lfs.resolve(blob, maxSearched) // unreadable content counts as no match
			found = found || matches(content)
		})
	}
	return found, err
}

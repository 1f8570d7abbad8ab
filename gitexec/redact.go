package gitexec

import (
	"bytes"
	"context"
	"slices"

	"landfall/events"
)

// maxSearched bounds a file that Holds reads.
const maxSearched = 4 << 20

// A TextKind is a kind of text that a commit holds.
type TextKind uint8

// The parts. A commit's message stands for all its own text, the author's name too.
const (
	TextMessage TextKind = iota
	TextFileName
	TextFileContent
)

// A Redactor returns a text as it may be kept. Path is that of its file, if it has one.
type Redactor func(part TextKind, path string, text []byte) []byte

// Redact puts all that the commits from base to head add through a censor, also what a later
// one takes out again. It returns head itself if that changes nothing, and otherwise the head
// of like commits. No ref moves, and a short straight line of commits takes no process.
func (r *Repo) Redact(ctx context.Context, base, head events.SHA, censor Redactor) (events.SHA, error) {
	lfs, err := r.lfsStore(ctx)
	if err != nil {
		return "", err
	}
	w := redaction{Repo: r, lfs: lfs, censor: censor, became: map[events.SHA]events.SHA{}}
	return r.rewrite(ctx, base, head, rewriter{tree: r.eachWritten(base, w.file), text: func(text []byte) []byte { return censor(TextMessage, "", text) }})
}

type redaction struct {
	*Repo
	lfs    lfsStore
	censor Redactor
	// became holds what each blob that has been read is kept as.
	became map[events.SHA]events.SHA
}

func (w redaction) file(ctx context.Context, change Change) (path string, entry Entry, err error) {
	if entry = change.New; entry.Mode != ModeSubmodule {
		entry.SHA, err = w.blob(ctx, change.Path, entry.SHA)
	}
	return string(w.censor(TextFileName, change.Path, []byte(change.Path))), entry, err
}

func (w redaction) blob(ctx context.Context, path string, sha events.SHA) (events.SHA, error) {
	if kept, read := w.became[sha]; read {
		return kept, nil
	}
	content, err := w.ReadBlob(ctx, sha, maxWork)
	if err != nil {
		return "", err
	}
	// What is larger than a turn's work can be was in the store before it.
	content, inLFS, err := w.lfs.resolve(content, maxWork)
	if err != nil {
		return "", err
	}
	w.became[sha] = sha
	censored := w.censor(TextFileContent, path, content)
	if bytes.Equal(censored, content) {
		return sha, nil
	}
	if inLFS {
		if censored, err = w.lfs.put(bytes.NewReader(censored)); err != nil {
			return "", err
		}
	}
	w.became[sha], err = w.WriteBlob(ctx, censored)
	return w.became[sha], err
}

// CommitContains reports whether a commit's own text, the name of one of its files, or a file of up to 4 MiB matches.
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
			content, _, _ := lfs.resolve(blob, maxSearched) // what cannot be read matches nothing
			found = found || matches(content)
		})
	}
	return found, err
}

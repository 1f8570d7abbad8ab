package gitexec

import (
	"bytes"
	"cmp"
	"context"
	"slices"
)

// maxSearched bounds a file that Holds reads.
const maxSearched = 4 << 20

// A Part is a kind of text that a commit holds.
type Part uint8

// The parts. A commit's message stands for all its own text, the author's name too.
const (
	PartMessage Part = iota
	PartName
	PartContent
)

// A Censor returns a text as it may be kept. Path is that of its file, if it has one.
type Censor func(part Part, path string, text []byte) []byte

// Redact puts all that the commits from base to head add through a censor, also what a later
// one takes out again. It returns head itself if that changes nothing, and otherwise the head
// of like commits. No ref moves, and a short straight line of commits takes no process.
func (r *Repo) Redact(ctx context.Context, base, head SHA, censor Censor) (SHA, error) {
	commits, err := r.Commits(ctx, base, head)
	if err != nil {
		return "", err
	}
	lfs, err := r.lfsStore(ctx)
	if err != nil {
		return "", err
	}
	work := redaction{Repo: r, lfs: lfs, base: base, censor: censor, became: map[SHA]SHA{}}
	for _, sha := range commits {
		if work.became[sha], err = work.commit(ctx, sha); err != nil {
			return "", err
		}
	}
	return cmp.Or(work.became[head], head), nil
}

type redaction struct {
	*Repo
	lfs    lfsStore
	base   SHA
	censor Censor
	// became holds what each commit and blob that has been read is kept as.
	became map[SHA]SHA
}

func (w redaction) commit(ctx context.Context, sha SHA) (SHA, error) {
	text, err := w.read(ctx, commitType, sha, maxMetadata)
	if err != nil {
		return "", err
	}
	was, now := parseCommit(sha, string(text)), parseCommit(sha, string(text))
	if now.Tree, err = w.files(ctx, was.Tree); err != nil {
		return "", err
	}
	for i, parent := range was.Parents {
		now.Parents[i] = cmp.Or(w.became[parent], parent)
	}
	if censored := w.censor(PartMessage, "", text); !bytes.Equal(censored, text) {
		now.Message = parseCommit(sha, string(censored)).Message
		if author := []byte(now.author); !bytes.Contains(censored, author) {
			now.author = ""
		}
	} else if now.Tree == was.Tree && slices.Equal(now.Parents, was.Parents) {
		return sha, nil
	}
	return w.writeCommit(ctx, now)
}

func (w redaction) files(ctx context.Context, tree SHA) (SHA, error) {
	changes, err := w.Changes(ctx, w.base, tree)
	if err != nil {
		return "", err
	}
	edits := map[string]Entry{}
	for _, change := range changes {
		entry := change.New
		if entry.SHA == "" {
			continue
		}
		if entry.Mode != ModeSubmodule {
			if entry.SHA, err = w.blob(ctx, change.Path, entry.SHA); err != nil {
				return "", err
			}
		}
		if path := string(w.censor(PartName, change.Path, []byte(change.Path))); path != change.Path || entry != change.New {
			edits[change.Path] = Entry{}
			edits[path] = entry
		}
	}
	if len(edits) == 0 {
		return tree, nil
	}
	return w.EditTree(ctx, tree, edits)
}

func (w redaction) blob(ctx context.Context, path string, sha SHA) (SHA, error) {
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
	censored := w.censor(PartContent, path, content)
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

// Holds reports whether a commit's own text, the name of one of its files, or a file of up to 4 MiB matches.
func (r *Repo) Holds(ctx context.Context, commit SHA, matches func([]byte) bool) (found bool, err error) {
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
	var blobs []SHA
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

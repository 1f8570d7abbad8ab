package gitexec

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"landfall/events"
)

// A rewriter says what each part of a commit is to become.
type rewriter struct {
	// tree returns a commit's new tree.
	tree func(context.Context, Commit) (events.SHA, error)
	// text, if set, is given the commit object.
	text func([]byte) []byte
}

// rewrite returns the head of commits like those from base to head, or head itself if none changes.
func (r *Repo) rewrite(ctx context.Context, base, head events.SHA, how rewriter) (events.SHA, error) {
	commits, err := r.Commits(ctx, base, head)
	if err != nil {
		return "", err
	}
	became := map[events.SHA]events.SHA{}
	for _, sha := range commits {
		if became[sha], err = r.rewriteCommit(ctx, sha, became, how); err != nil {
			return "", err
		}
	}
	return cmp.Or(became[head], head), nil
}

func (r *Repo) rewriteCommit(ctx context.Context, sha events.SHA, became map[events.SHA]events.SHA, how rewriter) (events.SHA, error) {
	text, err := r.read(ctx, commitType, sha, maxMetadata)
	if err != nil {
		return "", err
	}
	was, now := parseCommit(sha, string(text)), parseCommit(sha, string(text))
	if now.Tree, err = how.tree(ctx, was); err != nil {
		return "", err
	}
	for i, parent := range was.Parents {
		now.Parents[i] = cmp.Or(became[parent], parent)
	}
	edited := text
	if how.text != nil {
		edited = how.text(text)
	}
	if !bytes.Equal(edited, text) {
		now.Message = parseCommit(sha, string(edited)).Message
		if author := []byte(now.author); !bytes.Contains(edited, author) {
			now.author = ""
		}
	} else if now.Tree == was.Tree && slices.Equal(now.Parents, was.Parents) {
		return sha, nil
	}
	return r.writeCommit(ctx, now)
}

// A fileRewriter returns the new path and entry of a file.
type fileRewriter func(context.Context, Change) (string, Entry, error)

// eachWritten returns a function for rewriter.tree. It passes to file each file that a commit's work on base has written.
func (r *Repo) eachWritten(base events.SHA, file fileRewriter) func(context.Context, Commit) (events.SHA, error) {
	return func(ctx context.Context, commit Commit) (events.SHA, error) {
		fork, err := r.forkOf(ctx, base, commit.SHA)
		if err != nil {
			return "", err
		}
		return r.rewriteTree(ctx, fork, commit.Tree, file)
	}
}

func (r *Repo) rewriteTree(ctx context.Context, base, tree events.SHA, file fileRewriter) (events.SHA, error) {
	changes, err := r.Changes(ctx, base, tree)
	if err != nil {
		return "", err
	}
	edits := map[string]Entry{}
	for _, change := range changes {
		if change.New.SHA == "" {
			continue
		}
		path, entry, err := file(ctx, change)
		if err != nil {
			return "", err
		}
		if path != change.Path || entry != change.New {
			edits[change.Path] = Entry{}
			edits[path] = entry
		}
	}
	if len(edits) == 0 {
		return tree, nil
	}
	return r.EditTree(ctx, tree, edits)
}

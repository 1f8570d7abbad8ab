package gitexec

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"landfall/events"
)

// A rewriter says how each commit is to be changed.
type rewriter struct {
	// tree returns a commit's new tree.
	tree func(context.Context, Commit) (events.SHA, error)
	// text, if set, edits the raw commit object. The new commit takes its message from the result. It keeps its author
	// only if the edit left that unchanged.
	text func([]byte) []byte
	// message, if set, returns a commit's new message.
	message func(string) string
	// sign signs each commit that is new, or has no signature.
	sign bool
}

// rewrite rewrites the commits from base to head, and returns the new head. A commit that does not change keeps its id.
func (r *Repo) rewrite(ctx context.Context, base, head events.SHA, how rewriter) (events.SHA, error) {
	commits, err := r.Commits(ctx, base, head)
	if err != nil {
		return "", err
	}
	rewritten := map[events.SHA]events.SHA{}
	for _, sha := range commits {
		if rewritten[sha], err = r.rewriteCommit(ctx, sha, rewritten, how); err != nil {
			return "", err
		}
	}
	return cmp.Or(rewritten[head], head), nil
}

func (r *Repo) rewriteCommit(ctx context.Context, sha events.SHA, rewritten map[events.SHA]events.SHA, how rewriter) (events.SHA, error) {
	text, err := r.read(ctx, commitType, sha, maxMetadata)
	if err != nil {
		return "", err
	}
	was, now := parseCommit(sha, string(text)), parseCommit(sha, string(text))
	if now.Tree, err = how.tree(ctx, was); err != nil {
		return "", err
	}
	for i, parent := range was.Parents {
		now.Parents[i] = cmp.Or(rewritten[parent], parent)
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
	}
	if how.message != nil {
		now.Message = how.message(now.Message)
	}
	if bytes.Equal(edited, text) && now.Message == was.Message && now.Tree == was.Tree && slices.Equal(now.Parents, was.Parents) && (was.signed || !how.sign) {
		return sha, nil
	}
	return r.writeCommitSignedIf(ctx, how.sign, now)
}

// A fileRewriter returns the new path and entry of a file.
type fileRewriter func(context.Context, Change) (string, Entry, error)

// eachWritten returns a function for rewriter.tree that passes to file each file that a commit has added or changed
// since its fork point from base.
func (r *Repo) eachWritten(base events.SHA, file fileRewriter) func(context.Context, Commit) (events.SHA, error) {
	return func(ctx context.Context, commit Commit) (events.SHA, error) {
		fork, err := r.forkPoint(ctx, base, commit.SHA)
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

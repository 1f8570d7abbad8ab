package gitexec

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// lockGrace is far longer than git takes to fill in a ref's lock file, or to begin an update.
const lockGrace = time.Second

// A refUpdate sets a ref, or deletes it if to is "". If from is set, the ref must be there.
type refUpdate struct {
	ref      Ref
	from, to SHA
}

// Refs returns the refs whose names start with prefix.
func (r *Repo) Refs(ctx context.Context, prefix string) (map[Ref]SHA, error) {
	return r.listRefs(ctx, prefix)
}

// RefsWithin is Refs for those that are at a commit or at one of its ancestors.
func (r *Repo) RefsWithin(ctx context.Context, prefix string, commit SHA) (map[Ref]SHA, error) {
	return r.listRefs(ctx, prefix, "--merged="+string(commit))
}

func (r *Repo) listRefs(ctx context.Context, prefix string, filters ...string) (map[Ref]SHA, error) {
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	if folder == "" {
		folder = "refs/"
	}
	out, err := r.git(ctx, slices.Concat([]string{"for-each-ref", "--format=%(objectname) %(refname)"}, filters, []string{"--", folder})...)
	if err != nil {
		return nil, err
	}
	refs := map[Ref]SHA{}
	for _, line := range lines(out) {
		if sha, name, _ := strings.Cut(line, " "); strings.HasPrefix(name, prefix) {
			refs[Ref(name)] = SHA(sha)
		}
	}
	return refs, nil
}

// SetRefs sets refs in one transaction; "" deletes. The base branch moves only by Swap.
func (r *Repo) SetRefs(ctx context.Context, refs map[Ref]SHA) error {
	var updates []refUpdate
	for ref, sha := range refs {
		updates = append(updates, refUpdate{ref: ref, to: sha})
	}
	return r.updateRefs(ctx, updates...)
}

func (r *Repo) updateRefs(ctx context.Context, updates ...refUpdate) error {
	defer crashpoint.AroundCall("refs")()
	request := "start\x00"
	for _, update := range updates {
		switch {
		case !update.ref.valid():
			return errors.Newf("%q cannot be the name of a ref", update.ref)
		case update.to == "":
			request += fmt.Sprintf("delete %s\x00%s\x00", update.ref, update.from)
		case update.to.valid():
			request += fmt.Sprintf("update %s\x00%s\x00%s\x00", update.ref, update.to, update.from)
		default:
			return notFound(string(update.to))
		}
	}
	commit := func() error {
		if _, err := r.updater.ask(request + "commit\x00"); err != nil {
			return err
		}
		_, err := r.updater.out.ReadString('\n')
		return errors.WithStack(err)
	}
	// Each try has its own intent, so that the locks of a killed one are gone before the next.
	return despiteKills(ctx, func() error {
		return r.withIntent(ctx, updates, func() error { return r.updater.doOnce(context.WithoutCancel(ctx), commit) })
	})
}

// valid holds for every name under refs/ that git accepts, and makes it safe to use as a path.
func (ref Ref) valid() bool {
	name := string(ref)
	return strings.HasPrefix(name, "refs/") && name == cleanPath(name) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`~^:?*[\`, r) })
}

// withIntent records which lock files git is about to take, and what it will write in them. That
// record is the proof by which the locks of a killed git are told from the operator's.
func (r *Repo) withIntent(ctx context.Context, updates []refUpdate, update func() error) error {
	journal, err := hold(ctx, r.state("refs"))
	if err != nil {
		return err
	}
	defer release(journal)
	if err := clearRefLocks(journal); err != nil {
		return err
	}
	if err := json.NewEncoder(io.NewOffsetWriter(journal, 0)).Encode(r.refLocks(updates)); err != nil {
		return errors.Wrap(err, "record a ref update")
	}
	if err = update(); err != nil && exitCode(err) < 0 {
		return errors.CombineErrors(err, clearRefLocks(journal))
	}
	return errors.CombineErrors(err, journal.Truncate(0))
}

// refLocks returns the lock files that the updates need and that nobody holds, with their contents.
func (r *Repo) refLocks(updates []refUpdate) map[string]SHA {
	locks := map[string]SHA{}
	add := func(dir, name string, content SHA) {
		if path := filepath.Join(dir, name); !exists(path) {
			locks[path] = content
		}
	}
	head := worktree{gitDir: r.gitDir}.head()
	for _, update := range updates {
		add(r.CommonDir, string(update.ref)+".lock", update.to)
		if update.to == "" {
			add(r.CommonDir, "packed-refs.lock", "")
		}
		if update.ref == head {
			add(r.gitDir, "HEAD.lock", "")
		}
	}
	return locks
}

// clearRefLocks removes what an update that never finished has left. A lock is ours if the journal
// names it, it has the content or the age of that update, and nobody finishes with it.
func clearRefLocks(journal *os.File) error {
	info, err := journal.Stat()
	if err != nil || info.Size() == 0 {
		return errors.WithStack(err)
	}
	var locks map[string]SHA
	_ = json.NewDecoder(io.NewSectionReader(journal, 0, info.Size())).Decode(&locks) // if torn, git never began
	for path, content := range locks {
		before := stampAt(path)
		made := time.Unix(0, before.Modified)
		written := SHA(strings.TrimSpace(readOptional(path)))
		ours := written != "" && written == content || written == "" && made.Sub(info.ModTime()).Abs() < lockGrace
		if !ours {
			continue
		}
		time.Sleep(min(lockGrace, lockGrace-time.Since(made)))
		if stampAt(path) != before {
			continue
		}
		if filepath.Base(path) == "packed-refs.lock" {
			_ = os.Remove(filepath.Join(filepath.Dir(path), "packed-refs.new"))
		}
		_ = os.Remove(path)
	}
	return errors.WithStack(journal.Truncate(0))
}

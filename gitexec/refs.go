package gitexec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/crashpoint"
)

// A refUpdate sets a ref, or deletes it if to is "". If from is set, the ref must be there.
type refUpdate struct {
	ref      Ref
	from, to events.SHA
}

// Refs returns the refs whose names start with prefix.
func (r *Repo) Refs(ctx context.Context, prefix string) (map[Ref]events.SHA, error) {
	return r.listRefs(ctx, prefix)
}

// RefsWithin is Refs for those that are at a commit or at one of its ancestors.
func (r *Repo) RefsWithin(ctx context.Context, prefix string, commit events.SHA) (map[Ref]events.SHA, error) {
	return r.listRefs(ctx, prefix, "--merged="+string(commit))
}

func (r *Repo) listRefs(ctx context.Context, prefix string, filters ...string) (map[Ref]events.SHA, error) {
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	if folder == "" {
		folder = "refs/"
	}
	out, err := r.git(ctx, slices.Concat([]string{"for-each-ref", "--format=%(objectname) %(refname)"}, filters, []string{"--", folder})...)
	if err != nil {
		return nil, err
	}
	refs := map[Ref]events.SHA{}
	for _, line := range lines(out) {
		if sha, name, _ := strings.Cut(line, " "); strings.HasPrefix(name, prefix) {
			refs[Ref(name)] = events.SHA(sha)
		}
	}
	return refs, nil
}

// SetRefs sets refs in one transaction; "" deletes. The base branch moves only by Swap.
func (r *Repo) SetRefs(ctx context.Context, refs map[Ref]events.SHA) error {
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
		case validSHA(update.to):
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
		return r.withIntent(ctx, r.refLocks(updates...), func() error { return r.updater.doOnce(context.WithoutCancel(ctx), commit) })
	})
}

// valid holds for every name under refs/ that git accepts, and makes it safe to use as a path.
func (ref Ref) valid() bool {
	name := string(ref)
	return strings.HasPrefix(name, "refs/") && name == cleanPath(name) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`~^:?*[\`, r) })
}

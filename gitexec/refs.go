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

// A Ref is a full ref name, such as refs/heads/main.
type Ref string

const (
	branchPrefix  = "refs/heads/"
	remotesPrefix = "refs/remotes/"
)

// Branch returns the ref of a local branch.
func Branch(name string) Ref { return Ref(branchPrefix + name) }

// RemoteBranch returns the ref of a remote-tracking branch.
func RemoteBranch(remote, name string) Ref { return Ref(remotesPrefix + remote + "/" + name) }

func (ref Ref) short() string { return strings.TrimPrefix(string(ref), branchPrefix) }

// A refUpdate sets a ref, or deletes it if to is "". If from is set, the update fails unless the ref is at from.
type refUpdate struct {
	ref      Ref
	from, to events.SHA
}

// Refs returns the refs whose names start with prefix.
func (r *Repo) Refs(ctx context.Context, prefix string) (map[Ref]events.SHA, error) {
	return r.listRefs(ctx, prefix)
}

// RefsWithin is Refs, limited to the refs that point to commit or to one of its ancestors.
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

// SetRefs sets refs in one transaction; "" deletes a ref. The base branch must be moved with SwapBranch instead.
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
	// Each try records its own lockIntent, so that the locks of a killed try are removed before the next.
	return retryIfKilled(ctx, func() error {
		return r.withLockIntent(ctx, r.refLocks(updates...), func() error { return r.updater.doOnce(context.WithoutCancel(ctx), commit) })
	})
}

// valid reports whether the ref is under refs/ and is safe to use as a path. It is true of every such name that git
// accepts.
func (ref Ref) valid() bool {
	name := string(ref)
	return strings.HasPrefix(name, "refs/") && name == cleanPath(name) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`~^:?*[\`, r) })
}

// CreateBranch makes a branch at a commit. It fails, and changes nothing, if the branch exists.
func (r *Repo) CreateBranch(ctx context.Context, branch string, at events.SHA) error {
	absent := events.SHA(strings.Repeat("0", len(at)))
	return r.updateRefs(ctx, refUpdate{ref: Branch(branch), from: absent, to: at})
}

// Upstream returns the ref that a branch pulls from, such as refs/remotes/origin/main, or ErrNotFound.
func (r *Repo) Upstream(ctx context.Context, branch string) (Ref, error) {
	config, err := r.settings(ctx)
	var out string
	if err == nil && config.get("branch."+branch+".merge") != "" {
		out, err = r.git(ctx, "for-each-ref", "--format=%(upstream)", "--", string(Branch(branch)))
	}
	out = strings.TrimSpace(out)
	if err == nil && out == "" {
		err = notFound(branch + "@{upstream}")
	}
	return Ref(out), err
}

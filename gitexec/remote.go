package gitexec

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// A remote that produces no output for this long counts as unreachable. A transfer gets longer, because it may have
	// to wait for the remote's hooks.
	queryIdleTimeout    = 30 * time.Second
	transferIdleTimeout = 2 * time.Minute
	// maxTransferTime bounds a command even if the remote keeps producing output.
	maxTransferTime = 15 * time.Minute
)

// A Remote's methods return these errors, as well as ErrRefMoved and ErrNotFound.
var (
	// ErrUnreachable means that the remote gave no answer. A push that fails with it may still have taken effect.
	ErrUnreachable = errors.New("the remote cannot be reached")
	// ErrIdleTimeout means that the remote produced no output for too long. Such an error also matches ErrUnreachable.
	ErrIdleTimeout = errors.New("the remote does not answer")
	// ErrDenied means that the remote does not accept the operator's credentials.
	ErrDenied = errors.New("the remote refuses the credentials")
	// ErrForbidden means that the remote rejected a push, for example to a protected branch.
	ErrForbidden = errors.New("the remote forbids the push")
	// ErrMergeQueue means that the branch is locked, because its pull request is in GitHub's merge queue.
	ErrMergeQueue = errors.New("the branch is in a merge queue")
)

// A Remote is one of the repository's remotes. It is reached with the operator's own git config and credentials, and
// git never prompts for any.
type Remote struct {
	repo *Repo
	name string
	// idleTimeout, if not zero, shortens how long a command waits without output.
	idleTimeout time.Duration
	shutdown    *Shutdown
}

// Remote returns the remote of that name.
func (r *Repo) Remote(name string) Remote { return Remote{repo: r, name: name} }

// WithIdleTimeout returns a copy of the remote whose commands give up after at most timeout without output.
func (r Remote) WithIdleTimeout(timeout time.Duration) Remote {
	r.idleTimeout = timeout
	return r
}

// WithShutdown returns a copy of the remote whose commands give up sooner once s has begun.
func (r Remote) WithShutdown(s *Shutdown) Remote {
	r.shutdown = s
	return r
}

// URL returns the remote's address as it is written in git's config, or ErrNotFound.
func (r Remote) URL(ctx context.Context) (string, error) {
	config, err := r.repo.settings(ctx)
	address := config.get("remote." + r.name + ".url")
	if err == nil && address == "" {
		err = errors.WithHint(mark(errors.Newf("this repository has no remote %q", r.name), ErrNotFound), "name one that `git remote` lists")
	}
	return address, err
}

// lastKnownRef returns the local ref that records where a branch was last seen on the remote. Unlike a remote-tracking
// branch, it is never moved or pruned by the operator's commands.
func (r Remote) lastKnownRef(branch string) Ref {
	return Ref("refs/landfall/remotes/" + r.name + "/" + branch)
}

// LastKnown returns where a branch was when it was last fetched or swapped, or ErrNotFound. It does not contact the
// remote.
func (r Remote) LastKnown(ctx context.Context, branch string) (events.SHA, error) {
	return r.repo.Resolve(ctx, string(r.lastKnownRef(branch)))
}

// Fetch fetches the commit that a branch is at on the remote, and returns it. It returns ErrNotFound if there is no
// such branch.
func (r Remote) Fetch(ctx context.Context, branch string) (events.SHA, error) {
	tip, err := r.lookUpRef(ctx, Branch(branch))
	if err != nil {
		return "", err
	}
	if last, _ := r.LastKnown(ctx, branch); last == tip {
		return tip, nil
	}
	if err := r.FetchCommits(ctx, tip); err != nil {
		return "", err
	}
	return tip, r.recordTip(ctx, branch, tip)
}

func (r Remote) lookUpRef(ctx context.Context, ref Ref) (events.SHA, error) {
	which := "--refs"
	if strings.HasPrefix(string(ref), branchPrefix) {
		which = "--heads" // Only with --heads does the server filter the refs that it sends.
	}
	refs, err := r.list(ctx, which, string(ref))
	if err == nil && refs[ref] == "" {
		err = mark(errors.Newf("%s has no branch %s", r.name, ref.short()), ErrNotFound)
	}
	return refs[ref], err
}

// Refs returns the remote's refs whose names start with prefix. It fetches nothing.
func (r Remote) Refs(ctx context.Context, prefix Ref) (map[Ref]events.SHA, error) {
	return r.list(ctx, "--refs", string(prefix)+"*")
}

func (r Remote) list(ctx context.Context, which, pattern string) (map[Ref]events.SHA, error) {
	out, err := r.run(ctx, queryIdleTimeout, "ls-remote", which, "--", r.name, pattern)
	if err != nil {
		return nil, err
	}
	refs := map[Ref]events.SHA{}
	for _, line := range lines(out) {
		sha, name, _ := strings.Cut(line, "\t")
		refs[Ref(name)] = events.SHA(sha)
	}
	return refs, nil
}

// recordTip records a branch's tip in lastKnownRef. It also updates the remote-tracking branch, if there is one, so
// that the operator's `git status` stays accurate.
func (r Remote) recordTip(ctx context.Context, branch string, tip events.SHA) error {
	refs := map[Ref]events.SHA{r.lastKnownRef(branch): tip}
	tracking := "refs/remotes/" + r.name + "/" + branch
	if _, err := r.repo.Resolve(ctx, tracking); err == nil {
		refs[Ref(tracking)] = tip
	}
	return r.repo.SetRefs(ctx, refs)
}

// FetchCommits fetches those of the commits that the repository lacks. It moves no ref, so a killed fetch leaves no
// lock, and the objects arrive as one pack, so they appear all at once or not at all.
func (r Remote) FetchCommits(ctx context.Context, commits ...events.SHA) error {
	args := []string{"fetch", "--progress", "--keep", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune", "--", r.name}
	fixed := len(args)
	for _, commit := range commits {
		if _, err := r.repo.Commit(ctx, commit); errors.Is(err, ErrNotFound) && validSHA(commit) {
			args = append(args, string(commit))
		}
	}
	if len(args) == fixed {
		return nil
	}
	_, err := r.run(ctx, transferIdleTimeout, args...)
	return err
}

// SwapBranch moves a branch from one commit to another with `git push --force-with-lease`, or returns ErrRefMoved. An
// empty from creates the branch. It is not an error if the branch is already at to, so a push whose outcome is unknown
// can be repeated.
func (r Remote) SwapBranch(ctx context.Context, branch string, from, to events.SHA) error {
	err := r.pushLFS(ctx, to)
	if err == nil {
		err = r.swap(ctx, Branch(branch), from, to)
	}
	if err != nil {
		return err
	}
	return r.recordTip(ctx, branch, to)
}

// swap compares and swaps any ref on the remote. An empty to deletes the ref.
func (r Remote) swap(ctx context.Context, ref Ref, from, to events.SHA) error {
	err := r.push(ctx, fmt.Sprintf("--force-with-lease=%s:%s", ref, from), map[Ref]events.SHA{ref: to})
	if errors.Is(err, ErrForbidden) {
		// If another push wins after git has checked the lease, the remote reports ours as rejected. The ref's value
		// tells that from a real refusal.
		if tip, unknown := r.lookUpRef(ctx, ref); unknown == nil && tip == to {
			err = nil
		} else if unknown == nil && tip != from {
			err = mark(errors.Newf("%s has moved on %s to %.12s", ref.short(), r.name, tip), ErrRefMoved)
		}
	}
	return err
}

// SetRefs force-pushes refs; "" deletes a ref. It is for refs that only Landfall writes.
func (r Remote) SetRefs(ctx context.Context, refs map[Ref]events.SHA) error {
	if err := r.pushLFS(ctx, slices.Collect(maps.Values(refs))...); err != nil {
		return err
	}
	return r.push(ctx, "--force", refs)
}

// TryPush checks with a dry run that the credentials allow pushing at all.
func (r Remote) TryPush(ctx context.Context, commit events.SHA) error {
	_, err := r.run(ctx, queryIdleTimeout, "push", "--dry-run", "--", r.name, string(commit)+":refs/landfall/probe")
	return err
}

func (r Remote) push(ctx context.Context, how string, refs map[Ref]events.SHA) error {
	args := []string{"push", "--porcelain", "--progress", "--no-follow-tags", "--recurse-submodules=no", how, "--", r.name}
	for ref, commit := range refs {
		args = append(args, fmt.Sprintf("%s:%s", commit, ref))
	}
	_, err := r.runExplained(ctx, transferIdleTimeout, r.pushRefusal, args...)
	return err
}

// pushLFS uploads the LFS contents of the commits. git-lfs normally does that from the pre-push hook, but we run no
// hooks. Empty ids are skipped.
func (r Remote) pushLFS(ctx context.Context, commits ...events.SHA) error {
	args := []string{"lfs", "push", r.name}
	fixed := len(args)
	for _, commit := range commits {
		if commit != "" {
			args = append(args, string(commit))
		}
	}
	lfs, err := r.repo.lfsStore(ctx)
	if err != nil || !exists(lfs.objects()) || len(args) == fixed {
		return err
	}
	if copied, err := r.copyLFS(ctx, args[fixed:]); copied || err != nil {
		return err
	}
	_, err = r.runExplained(ctx, transferIdleTimeout, r.lfsRefusal, args...)
	return err
}

func (r Remote) lfsRefusal(out string, err error) error {
	if _, rest, missing := strings.Cut(out, "(missing) "); missing {
		return mark(errors.Newf("LFS lacks the content of %s, so it cannot be pushed", lines(rest)[0]), ErrForbidden)
	}
	if errorMentions(err, "[413] ", "[422] ", "HTTP 413") {
		return r.forbiddenError(out, err)
	}
	return nil
}

func (r Remote) pushRefusal(out string, err error) error {
	switch {
	case strings.Contains(out, "[rejected] (stale info)"):
		return mark(errors.Newf("the branch has moved on %s", r.name), ErrRefMoved)
	case errorMentions(err, "has been added to a merge queue"): // Its code, GH006, is that of any branch protection.
		return mark(errors.Newf("%s has locked the branch while its pull request is in the merge queue", r.name), ErrMergeQueue)
	case strings.Contains(out, "[remote rejected]"), errorMentions(err, "returned error: 403", "returned error: 413", "Permission to ", "not allowed to push", "marked as read only"):
		return r.forbiddenError(out, err)
	}
	return nil
}

func (r Remote) forbiddenError(out string, err error) error {
	return mark(errors.Newf("%s forbids the push: %s", r.name, refusalReason(out, err)), ErrForbidden)
}

// refusalReason returns the remote's own explanation of why it rejected a push.
func refusalReason(out string, err error) string {
	var reasons []string
	for _, line := range lines(out) {
		if _, rest, rejected := strings.Cut(line, "[remote rejected] "); rejected {
			reasons = appendOnce(reasons, strings.Trim(rest, "()"))
		}
	}
	for _, line := range lines(err.Error()) {
		if _, rest, remote := strings.Cut(line, "remote: "); remote && strings.TrimSpace(rest) != "" {
			reasons = appendOnce(reasons, strings.TrimSpace(rest))
		}
	}
	if len(reasons) == 0 {
		return err.Error()
	}
	return strings.Join(reasons, "; ")
}

func appendOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// run runs a git command that contacts the remote. A failure matches ErrDenied or ErrUnreachable.
func (r Remote) run(ctx context.Context, timeout time.Duration, args ...string) (string, error) {
	return r.runExplained(ctx, timeout, func(string, error) error { return nil }, args...)
}

// runExplained is run for a command that can fail in further ways. The function explain returns the error for those,
// and nil for any other failure.
func (r Remote) runExplained(ctx context.Context, timeout time.Duration, explain func(out string, err error) error, args ...string) (string, error) {
	if _, err := r.URL(ctx); err != nil {
		return "", err
	}
	out, err := r.runWithIdleTimeout(ctx, min(timeout, cmp.Or(r.idleTimeout, timeout)), args)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return out, err
	}
	switch own := explain(out, err); {
	case own != nil:
		return out, own
	case errorMentions(err, "Authentication failed", "terminal prompts disabled", "Permission denied (", "Host key verification failed",
		"returned error: 401", "returned error: 403", "Repository not found"):
		return out, mark(errors.Wrapf(err, "%s refuses git's credentials", r.name), ErrDenied)
	default:
		return out, mark(errors.Wrapf(err, "%s cannot be reached", r.name), ErrUnreachable)
	}
}

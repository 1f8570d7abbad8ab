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
	// A remote that says nothing for this long is taken to be down. A transfer may have to wait for the remote's hooks.
	askSilence      = 30 * time.Second
	transferSilence = 2 * time.Minute
	// maxTransfer also bounds a remote that keeps talking.
	maxTransfer = 15 * time.Minute
)

// What a remote can say, beside ErrRefMoved and ErrNotFound.
var (
	// ErrUnreachable means that no answer came. A push that ends so may have taken place.
	ErrUnreachable = errors.New("the remote cannot be reached")
	// ErrIdleTimeout is the ErrUnreachable of a remote that was waited for in vain.
	ErrIdleTimeout = errors.New("the remote is silent")
	// ErrDenied means that the remote does not accept the operator's credentials.
	ErrDenied = errors.New("the remote refuses the credentials")
	// ErrForbidden means that the remote turned a push down, as for a protected branch.
	ErrForbidden = errors.New("the remote forbids the push")
)

// A Remote is one of the repository's remotes. It is reached with the operator's
// own git config and credentials, and never asks for any.
type Remote struct {
	repo *Repo
	name string
	// patience, if not zero, shortens the silence that a command sits out.
	patience time.Duration
	shutdown *Shutdown
}

// Remote returns the remote of that name.
func (r *Repo) Remote(name string) Remote { return Remote{repo: r, name: name} }

// WithIdleTimeout returns the remote for a caller that gives up after a shorter silence than is usual.
func (r Remote) WithIdleTimeout(silence time.Duration) Remote {
	r.patience = silence
	return r
}

// WithShutdown returns the remote for a process that may be told to stop.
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

// mirror is the ref that holds what was last seen of a branch. Unlike a
// remote-tracking branch, no command of the operator's moves or prunes it.
func (r Remote) mirror(branch string) Ref {
	return Ref("refs/landfall/remotes/" + r.name + "/" + branch)
}

// LastKnown returns where a branch was when it was last fetched or swapped, or ErrNotFound. It asks nobody.
func (r Remote) LastKnown(ctx context.Context, branch string) (events.SHA, error) {
	return r.repo.Resolve(ctx, string(r.mirror(branch)))
}

// Fetch returns the commit that a branch is at now, and brings it here. It gives ErrNotFound if there is no such branch.
func (r Remote) Fetch(ctx context.Context, branch string) (events.SHA, error) {
	tip, err := r.ask(ctx, Branch(branch))
	if err != nil {
		return "", err
	}
	if last, _ := r.LastKnown(ctx, branch); last == tip {
		return tip, nil
	}
	if err := r.FetchCommits(ctx, tip); err != nil {
		return "", err
	}
	return tip, r.saw(ctx, branch, tip)
}

func (r Remote) ask(ctx context.Context, ref Ref) (events.SHA, error) {
	which := "--refs"
	if strings.HasPrefix(string(ref), branchPrefix) {
		which = "--heads" // Only this spares the remote from listing every ref that it has.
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
	out, err := r.talk(ctx, askSilence, "ls-remote", which, "--", r.name, pattern)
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

// saw notes a branch's tip, also in its remote-tracking branch, so that `git status` stays true.
func (r Remote) saw(ctx context.Context, branch string, tip events.SHA) error {
	refs := map[Ref]events.SHA{r.mirror(branch): tip}
	tracking := "refs/remotes/" + r.name + "/" + branch
	if _, err := r.repo.Resolve(ctx, tracking); err == nil {
		refs[Ref(tracking)] = tip
	}
	return r.repo.SetRefs(ctx, refs)
}

// FetchCommits fetches those of the commits that are not here. It moves no ref, so a
// kill leaves no lock, and what it fetches appears as one pack, whole or not at all.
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
	_, err := r.talk(ctx, transferSilence, args...)
	return err
}

// SwapBranch moves a branch from one commit to another, by a push with a lease. With
// no from it makes the branch. A branch that is at to already is no error, so a
// push whose outcome is in doubt can be made again.
func (r Remote) SwapBranch(ctx context.Context, branch string, from, to events.SHA) error {
	err := r.pushLFS(ctx, to)
	if err == nil {
		err = r.swap(ctx, Branch(branch), from, to)
	}
	if err != nil {
		return err
	}
	return r.saw(ctx, branch, to)
}

// swap compares and swaps any ref. With no to it deletes the ref.
func (r Remote) swap(ctx context.Context, ref Ref, from, to events.SHA) error {
	err := r.push(ctx, fmt.Sprintf("--force-with-lease=%s:%s", ref, from), map[Ref]events.SHA{ref: to})
	if errors.Is(err, ErrForbidden) {
		// A rival that gets in after the lease was checked is reported like a refusal.
		if tip, unknown := r.ask(ctx, ref); unknown == nil && tip == to {
			err = nil
		} else if unknown == nil && tip != from {
			err = mark(errors.Newf("%s has moved on %s to %.12s", ref.short(), r.name, tip), ErrRefMoved)
		}
	}
	return err
}

// SetRefs sets refs that are Landfall's alone, whatever they held; "" deletes.
func (r Remote) SetRefs(ctx context.Context, refs map[Ref]events.SHA) error {
	if err := r.pushLFS(ctx, slices.Collect(maps.Values(refs))...); err != nil {
		return err
	}
	return r.push(ctx, "--force", refs)
}

// TryPush finds out whether the credentials may push at all. It changes nothing.
func (r Remote) TryPush(ctx context.Context, commit events.SHA) error {
	_, err := r.talk(ctx, askSilence, "push", "--dry-run", "--", r.name, string(commit)+":refs/landfall/probe")
	return err
}

func (r Remote) push(ctx context.Context, how string, refs map[Ref]events.SHA) error {
	args := []string{"push", "--porcelain", "--progress", "--no-follow-tags", "--recurse-submodules=no", how, "--", r.name}
	for ref, commit := range refs {
		args = append(args, fmt.Sprintf("%s:%s", commit, ref))
	}
	_, err := r.talkOr(ctx, transferSilence, r.pushRefusal, args...)
	return err
}

// pushLFS uploads what LFS would from a hook, since no hook runs for us. Empty commits are skipped.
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
	_, err = r.talkOr(ctx, transferSilence, r.lfsRefusal, args...)
	return err
}

func (r Remote) lfsRefusal(out string, err error) error {
	if _, rest, missing := strings.Cut(out, "(missing) "); missing {
		return mark(errors.Newf("LFS lacks the content of %s, so it cannot be pushed", lines(rest)[0]), ErrForbidden)
	}
	if says(err, "[413] ", "[422] ", "HTTP 413") {
		return r.forbids(out, err)
	}
	return nil
}

func (r Remote) pushRefusal(out string, err error) error {
	switch {
	case strings.Contains(out, "[rejected] (stale info)"):
		return mark(errors.Newf("the branch has moved on %s", r.name), ErrRefMoved)
	case strings.Contains(out, "[remote rejected]"), says(err, "returned error: 403", "returned error: 413", "Permission to ", "not allowed to push", "marked as read only"):
		return r.forbids(out, err)
	}
	return nil
}

func (r Remote) forbids(out string, err error) error {
	return mark(errors.Newf("%s forbids the push: %s", r.name, refusal(out, err)), ErrForbidden)
}

// refusal returns the remote's own words for turning a push down.
func refusal(out string, err error) string {
	var said []string
	for _, line := range lines(out) {
		if _, rest, rejected := strings.Cut(line, "[remote rejected] "); rejected {
			said = appendOnce(said, strings.Trim(rest, "()"))
		}
	}
	for _, line := range lines(err.Error()) {
		if _, rest, remote := strings.Cut(line, "remote: "); remote && strings.TrimSpace(rest) != "" {
			said = appendOnce(said, strings.TrimSpace(rest))
		}
	}
	if len(said) == 0 {
		return err.Error()
	}
	return strings.Join(said, "; ")
}

func appendOnce(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// talk runs a git command that reaches the remote, and says whose failure it was.
func (r Remote) talk(ctx context.Context, silence time.Duration, args ...string) (string, error) {
	return r.talkOr(ctx, silence, func(string, error) error { return nil }, args...)
}

// talkOr is talk for a command that has failures of its own. explain names those, and returns nil for any other.
func (r Remote) talkOr(ctx context.Context, silence time.Duration, explain func(out string, err error) error, args ...string) (string, error) {
	if _, err := r.URL(ctx); err != nil {
		return "", err
	}
	out, err := r.runUnlessSilent(ctx, min(silence, cmp.Or(r.patience, silence)), args)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return out, err
	}
	switch own := explain(out, err); {
	case own != nil:
		return out, own
	case says(err, "Authentication failed", "terminal prompts disabled", "Permission denied (", "Host key verification failed",
		"returned error: 401", "returned error: 403", "Repository not found"):
		return out, mark(errors.Wrapf(err, "%s refuses git's credentials", r.name), ErrDenied)
	default:
		return out, mark(errors.Wrapf(err, "%s cannot be reached", r.name), ErrUnreachable)
	}
}

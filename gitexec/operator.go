package gitexec

import (
	"context"

	"landfall/events"
)

// Worktrees returns the top folder of each of the operator's checkouts.
func (r *Repo) Worktrees() (roots []string) {
	for _, w := range r.worktrees() {
		roots = append(roots, w.root)
	}
	return roots
}

// CommitPaths commits some files of the checkout at Root as they are now, and
// leaves whatever else is staged or edited as it is.
func (r *Repo) CommitPaths(ctx context.Context, message string, paths ...string) (events.SHA, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return "", err
	}
	literal := r.own().with("GIT_LITERAL_PATHSPECS=1")
	if _, err := r.run(ctx, literal, append([]string{"add", "--all", "--sparse", "--"}, paths...)...); err != nil {
		return "", err
	}
	commit := literal.feed(message).with(configEnv(config.identity().settings())...)
	commit.finishes = true
	if _, err := r.run(ctx, commit, append([]string{"commit", "--quiet", "--only", "--file=-", "--"}, paths...)...); err != nil {
		return "", err
	}
	return r.Resolve(ctx, "HEAD")
}

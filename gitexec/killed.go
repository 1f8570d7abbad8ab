package gitexec

import (
	"context"
	"io"
	"os/exec"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// maxKills is how often a git that a signal ends is started, before that counts as a failure.
const maxKills = 4

// despiteKills tries again when git was ended by a signal, as by the kernel when memory is short.
// Such an end says nothing of the repository, and must cost no finished turn and blame no story.
func despiteKills(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		var exit *exec.ExitError
		if !errors.As(err, &exit) || exit.Exited() || tries == maxKills || ctx.Err() != nil {
			return err
		}
	}
}

// run returns git's output, also when it fails.
func (r *Repo) run(ctx context.Context, c call, args ...string) (string, error) {
	defer crashpoint.AroundCall("git", args[0])()
	hooks, err := r.configHooks(ctx)
	if err != nil {
		return "", err
	}
	c.hooks = append(hooks, c.hooks...)
	return r.runOnly(ctx, c, args)
}

// runOnly is run without a look at the config, for a command that has no hooks. One that
// takes no lock and whose output nobody has seen is run again if it is killed.
func (r *Repo) runOnly(ctx context.Context, c call, args []string) (out string, err error) {
	lockless := []string{"check-ignore", "diff-index", "for-each-ref", "hash-object", "merge-base", "merge-tree", "rev-list", "rev-parse", "unpack-objects", "var"}
	input, rewinds := c.stdin.(io.Seeker)
	if c.stdout != nil || c.stdin != nil && !rewinds || !slices.Contains(lockless, args[0]) && !slices.Contains(args, "--list") {
		return r.runOnce(ctx, c, args)
	}
	err = despiteKills(ctx, func() error {
		if rewinds {
			if _, err := input.Seek(0, io.SeekStart); err != nil {
				return errors.WithStack(err)
			}
		}
		out, err = r.runOnce(ctx, c, args)
		return err
	})
	return out, err
}

package gitexec

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// Upstream returns the ref that a branch pulls from, such as refs/remotes/origin/main, or ErrNotFound.
func (r *Repo) Upstream(ctx context.Context, branch string) (Ref, error) {
	config, err := r.settings(ctx)
	var out string
	if err == nil && config.get("branch."+branch+".merge") != "" {
		out, err = r.git(ctx, "for-each-ref", "--format=%(upstream)", "--", string(Branch(branch)))
	}
	if out = strings.TrimSpace(out); err == nil && out == "" {
		err = notFound(branch + "@{upstream}")
	}
	return Ref(out), err
}

// Divergence counts the commits that only ours has, and those that only theirs has.
func (r *Repo) Divergence(ctx context.Context, ours, theirs events.SHA) (ahead, behind int, err error) {
	out, err := r.git(ctx, "rev-list", "--count", "--left-right", string(ours)+"..."+string(theirs), "--")
	if err == nil {
		_, err = fmt.Sscan(out, &ahead, &behind)
	}
	return ahead, behind, errors.WithStack(err)
}

package gitexec

import (
	"context"
	"strings"

	"landfall/events"
)

// CreateBranch makes a branch at a commit. It fails, and changes nothing, if the branch exists.
func (r *Repo) CreateBranch(ctx context.Context, branch string, at events.SHA) error {
	absent := events.SHA(strings.Repeat("0", len(at)))
	return r.updateRefs(ctx, refUpdate{ref: Branch(branch), from: absent, to: at})
}

package gitexec

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A Lease says who drives a branch of a remote. It is the message of a commit that has no
// parent and no file, so it adds no history, and equal leases are the same commit.
type Lease struct {
	// Clone identifies the holder's clone, and Since its process there.
	Clone string    `json:"clone"`
	Since time.Time `json:"since"`
	// Holder names it for people.
	Holder string `json:"holder"`
	// Term is for how long after a renewal the lease holds.
	Term time.Duration `json:"term_ns"`
	// Renewal makes each renewal differ from the last.
	Renewal int `json:"renewal"`
}

// LeaseRef returns the ref that holds a branch's lease on the remote.
func LeaseRef(branch string) Ref { return Ref("refs/landfall/leases/" + branch) }

// FindLease returns the commit of a branch's lease, or "" if nobody holds it.
func (r Remote) FindLease(ctx context.Context, branch string) (events.SHA, error) {
	refs, err := r.list(ctx, "--refs", string(LeaseRef(branch)))
	return refs[LeaseRef(branch)], err
}

// ReadLease returns the lease in a commit. Fetching that can fail because the lease has just been renewed.
func (r Remote) ReadLease(ctx context.Context, commit events.SHA) (lease Lease, err error) {
	if err := r.FetchCommits(ctx, commit); err != nil {
		return lease, err
	}
	found, err := r.repo.Commit(ctx, commit)
	if err != nil {
		return lease, err
	}
	_, body, _ := strings.Cut(found.Message, "\n\n")
	return lease, errors.Wrapf(json.Unmarshal([]byte(body), &lease), "read the lease in %.12s", commit)
}

// SwapLease replaces the lease in the commit from, or none, and returns the new one's commit. It gives ErrRefMoved if another came first.
func (r Remote) SwapLease(ctx context.Context, branch string, from events.SHA, lease Lease) (events.SHA, error) {
	config, err := r.repo.settings(ctx)
	if err != nil {
		return "", err
	}
	tree, err := r.repo.write(ctx, treeType, nil)
	if err != nil {
		return "", err
	}
	body, _ := json.Marshal(lease) // Its fields always encode.
	signature := fmt.Sprintf("%s %d +0000", config.identity(), lease.Since.Unix())
	commit, err := r.repo.write(ctx, commitType, fmt.Appendf(nil, "tree %s\nauthor %s\ncommitter %[2]s\n\nDrive %s\n\n%s\n", tree, signature, branch, body))
	if err != nil {
		return "", err
	}
	return commit, r.swap(ctx, LeaseRef(branch), from, commit)
}

// DropLease deletes the lease if it is still in that commit, or gives ErrRefMoved.
func (r Remote) DropLease(ctx context.Context, branch string, commit events.SHA) error {
	return r.swap(ctx, LeaseRef(branch), commit, "")
}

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

// A Lease says which Landfall process may land on a branch of a remote. It is stored as the message of a commit with no
// parent and an empty tree, so it adds no history, and equal leases have the same commit id.
type Lease struct {
	// Clone identifies the holder's clone, and Since identifies its process in that clone.
	Clone string    `json:"clone"`
	Since time.Time `json:"since"`
	// Holder describes the holder in messages.
	Holder string `json:"holder"`
	// Term is how long the lease lasts after each renewal.
	Term time.Duration `json:"term_ns"`
	// Renewal is a counter that gives each renewal a different commit id.
	Renewal int `json:"renewal"`
}

// LeaseRef returns the ref that holds a branch's lease on the remote.
func LeaseRef(branch string) Ref { return Ref("refs/landfall/leases/" + branch) }

// FindLease returns the commit of a branch's lease, or "" if nobody holds it.
func (r Remote) FindLease(ctx context.Context, branch string) (events.SHA, error) {
	refs, err := r.list(ctx, "--refs", string(LeaseRef(branch)))
	return refs[LeaseRef(branch)], err
}

// ReadLease fetches a lease's commit and returns the lease. The fetch can fail if the lease has just been renewed.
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

// SwapLease replaces the lease whose commit is from, and returns the new lease's commit. An empty from means that there
// must be no lease yet. It returns ErrRefMoved if another process changed the lease first.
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

// DropLease deletes the lease if its ref is still at commit, or returns ErrRefMoved.
func (r Remote) DropLease(ctx context.Context, branch string, commit events.SHA) error {
	return r.swap(ctx, LeaseRef(branch), commit, "")
}

// Package refstore moves the base branch, and pins the commits that events name.
// The refs live in the local repository or on a git remote, behind one interface.
package refstore

import (
	"context"
	"sync"
	"sync/atomic"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
)

// A Store is where the branches that Landfall moves live.
type Store interface {
	// Tip returns the commit that a branch is at now, or gitexec.ErrNotFound.
	Tip(ctx context.Context, branch string) (events.SHA, error)
	// CachedTip is like Tip, but may answer with what was last fetched.
	CachedTip(ctx context.Context, branch string) (events.SHA, error)
	// Move compares and swaps a branch, or gives gitexec.ErrRefMoved. An empty from creates the branch.
	Move(ctx context.Context, branch string, from, to events.SHA) error
	// DidMove finds out whether a Move whose outcome is unknown has taken place. If it has not, it never will.
	DidMove(ctx context.Context, branch string, from, to events.SHA) (bool, error)
	// FastForwardLocal brings the operator's local branch up to a remote's tip, where that is safe.
	FastForwardLocal(ctx context.Context, branch string, tip events.SHA)
	// Pin makes a ref hold a commit that an event is about to name, so that `git gc` keeps it.
	Pin(ctx context.Context, ref gitexec.Ref, commit events.SHA) error
	// Fetch gets commits that another machine has pinned. It skips empty ids.
	Fetch(ctx context.Context, commits ...events.SHA) error
}

// Stores gives out one repository's Store for each place that a policy may name. It is safe for concurrent use.
type Stores struct {
	repo   *gitexec.Repo
	ledger *ledger.Ledger
	// manyMachines is set if other machines may go on with the work that is pinned here.
	manyMachines bool

	// pinning is read-locked by each job that pushes its pin, so that PushUnsent does not race it for the same refs.
	pinning sync.RWMutex
	// pushing makes one PushUnsent wait for another, so that a drive does not end on an outage that is about to be over.
	pushing sync.Mutex
	// pushTimedOut is set while the last push of pins timed out. Jobs then leave their pushes to PushUnsent.
	pushTimedOut atomic.Bool
	shutdown     gitexec.Shutdown
}

// New returns a repository's stores. The ledger may be nil if they are only used to read tips.
func New(repo *gitexec.Repo, l *ledger.Ledger, manyMachines bool) *Stores {
	return &Stores{repo: repo, ledger: l, manyMachines: manyMachines}
}

// On returns the store on a remote or, if the name is empty, in the local repository.
func (s *Stores) On(remote string) Store {
	if remote == "" {
		return local{s.repo}
	}
	return s.Remote(remote)
}

// Shutdown says that the process is stopping, so that a remote which does not answer is given up within seconds.
func (s *Stores) Shutdown() { s.shutdown.Begin() }

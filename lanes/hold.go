package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// This file keeps `git gc` from the commits that work rests on, whatever a person does to their branches.

const basesPrefix = "refs/landfall/bases/"

// holders returns the refs that are to keep a commit. People tidy branches away,
// so a branch has a twin, under the name that it would have on a remote.
func holders(ref gitexec.Ref, commit events.SHA) map[gitexec.Ref]events.SHA {
	refs := map[gitexec.Ref]events.SHA{ref: commit}
	refs[sentAs(ref)] = commit
	return refs
}

// AttemptTwins returns what the twin of each attempt's branch holds, by the branch's name.
func (f *Fleet) AttemptTwins(ctx context.Context) (map[gitexec.Ref]events.SHA, error) {
	twins, err := f.Repo.Refs(ctx, string(sentAs(gitexec.Branch("impl/"))))
	held := make(map[gitexec.Ref]events.SHA, len(twins))
	for ref, commit := range twins {
		held[gitexec.Branch(string(ref[len(sentPrefix):]))] = commit
	}
	return held, err
}

// holdBases gives a ref to a new tip of the base, and to each earlier one that work is or may yet be
// pinned to, since an amend leaves those without any. It lets the others go.
func (f *Fleet) holdBases(ctx context.Context, tip events.SHA) error {
	if tip == f.BaseCommit() {
		return nil
	}
	held, err := f.Repo.Refs(ctx, basesPrefix)
	if err != nil {
		return err
	}
	needed, spare := map[gitexec.Ref]events.SHA{}, map[gitexec.Ref]events.SHA{}
	for ref := range held {
		spare[ref] = ""
	}
	for _, base := range append(ledger.Read(f.Ledger, (*projections.State).BasesInUse), tip) {
		ref, commit := gitexec.Ref(basesPrefix+base), base
		if held[ref] != "" {
			delete(spare, ref)
		} else if _, err := f.Repo.Commit(ctx, commit); err == nil {
			needed[ref] = commit
		} else if !errors.Is(err, gitexec.ErrNotFound) { // Another clone may have pinned it.
			return err
		}
	}
	if len(spare) > 0 {
		_ = f.Repo.SetRefs(ctx, spare) // A deletion needs a lock that a `git gc` may hold. The next tip tries again.
	}
	return f.Repo.SetRefs(ctx, needed)
}

package refstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/faults"
)

const (
	// MirrorPrefix replaces refs/heads/ in the name of a pinned branch's mirror. Only the mirror is pushed: a forge
	// would start CI for a branch or a tag, with the team's secrets, on work that nobody has reviewed.
	MirrorPrefix = "refs/landfall/"
	// unsentPrefix marks each pinned ref until the remote has it too.
	unsentPrefix = "refs/landfall/unsent/"
	// declinedPrefix keeps, in the clone that made it, a turn's work that the remote has refused.
	declinedPrefix = "refs/landfall/declined/"
	// attemptsPrefix starts the name of every attempt's branch.
	attemptsPrefix = "impl/"
)

// mirrorOf returns the name that a pinned ref has on the remote. A ref that is not a branch is its own mirror.
func mirrorOf(ref gitexec.Ref) gitexec.Ref {
	if name, isBranch := strings.CutPrefix(string(ref), string(gitexec.Branch(""))); isBranch {
		return gitexec.Ref(MirrorPrefix + name)
	}
	return ref
}

// branchOf returns the branch that a mirror stands for.
func branchOf(mirror gitexec.Ref) gitexec.Ref {
	return gitexec.Branch(strings.TrimPrefix(string(mirror), MirrorPrefix))
}

// pinRefs returns the refs that pin a commit. The mirror is also set locally, since `landfall gc` and people delete the branch.
func pinRefs(ref gitexec.Ref, commit events.SHA) map[gitexec.Ref]events.SHA {
	refs := map[gitexec.Ref]events.SHA{ref: commit}
	refs[mirrorOf(ref)] = commit
	return refs
}

// Attempts returns the commit of each attempt by the name of its branch, whichever machine made it. That is the commit
// of the branch or, if that has been deleted, of its mirror. With no policy, it returns this clone's.
func (s *Stores) Attempts(ctx context.Context, p *events.Policy) (map[gitexec.Ref]events.SHA, error) {
	prefix := gitexec.Branch(attemptsPrefix)
	// The branches are read first, since a branch is deleted only once it has a mirror.
	attempts, err := s.repo.Refs(ctx, string(prefix))
	addMissing := func(mirrors map[gitexec.Ref]events.SHA, err error) error {
		for mirror, commit := range mirrors {
			attempts[branchOf(mirror)] = cmp.Or(attempts[branchOf(mirror)], commit)
		}
		return err
	}
	if err == nil && s.manyClones(p) {
		err = addMissing(s.repo.Remote(p.Remote).Refs(ctx, mirrorOf(prefix)))
	}
	if err == nil {
		err = addMissing(s.repo.Refs(ctx, string(mirrorOf(prefix))))
	}
	return attempts, err
}

// AttemptRef returns the ref that holds an attempt in this clone: its branch, or else that branch's mirror, or else "".
func (s *Stores) AttemptRef(ctx context.Context, branch string) gitexec.Ref {
	for _, ref := range []gitexec.Ref{gitexec.Branch(branch), mirrorOf(gitexec.Branch(branch))} {
		if _, err := s.repo.Resolve(ctx, string(ref)); err == nil {
			return ref
		}
	}
	return ""
}

// PrunedBranches is what PruneBranches did.
type PrunedBranches struct {
	Deleted int `json:"deleted"`
	// Changed were kept because a person has moved them, and CheckedOut because a checkout uses them.
	Changed    []string `json:"changed"`
	CheckedOut []string `json:"checked_out"`
}

// PruneBranches deletes the branches of attempts, given with the commits that the log has recorded for them. Each stays
// pinned by its mirror, which is made if it is missing.
func (s *Stores) PruneBranches(ctx context.Context, recorded map[string]events.SHA) (PrunedBranches, error) {
	pruned := PrunedBranches{Changed: []string{}, CheckedOut: []string{}}
	branches, err := s.repo.Refs(ctx, string(gitexec.Branch(attemptsPrefix)))
	if err != nil {
		return pruned, err
	}
	mirrors, err := s.repo.Refs(ctx, MirrorPrefix+attemptsPrefix)
	if err != nil {
		return pruned, err
	}
	unchanged, newMirrors := map[gitexec.Ref]events.SHA{}, map[gitexec.Ref]events.SHA{}
	names := slices.Sorted(maps.Keys(recorded))
	for _, name := range names {
		branch := gitexec.Branch(name)
		switch tip, mirror := branches[branch], mirrors[mirrorOf(branch)]; {
		case tip == "":
		case tip != cmp.Or(mirror, recorded[name]):
			pruned.Changed = append(pruned.Changed, name)
		case mirror == "":
			newMirrors[mirrorOf(branch)], unchanged[branch] = tip, tip
		default:
			unchanged[branch] = tip
		}
	}
	if len(newMirrors) > 0 {
		if err := s.repo.SetRefs(ctx, newMirrors); err != nil {
			return pruned, err
		}
	}
	checkedOut, err := s.repo.DeleteBranches(ctx, unchanged)
	if err != nil {
		return pruned, errors.WithHint(errors.Wrap(err, "delete the branches of landed stories"), "none was deleted; run `landfall gc` again")
	}
	pruned.Deleted = len(unchanged) - len(checkedOut)
	for _, name := range names {
		if slices.Contains(checkedOut, gitexec.Branch(name)) {
			pruned.CheckedOut = append(pruned.CheckedOut, name)
		}
	}
	return pruned, nil
}

// Pinned returns the pinned refs under a prefix, from the remote if one is named. Pins that this clone has yet to push override the remote's.
func (s *Stores) Pinned(ctx context.Context, remote string, prefix gitexec.Ref) (map[gitexec.Ref]events.SHA, error) {
	if remote == "" {
		return s.repo.Refs(ctx, string(prefix))
	}
	refs, err := s.repo.Remote(remote).Refs(ctx, prefix)
	if err != nil {
		return nil, faults.FromRemote(err)
	}
	unsent, err := s.repo.Refs(ctx, unsentPrefix+string(prefix))
	for marker, commit := range unsent {
		refs[marker[len(unsentPrefix):]] = commit
	}
	return refs, err
}

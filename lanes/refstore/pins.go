package refstore

import (
	"context"
	"strings"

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

// pinRefs returns the refs that pin a commit. The mirror is also set locally, since people delete branches that they do not know.
func pinRefs(ref gitexec.Ref, commit events.SHA) map[gitexec.Ref]events.SHA {
	refs := map[gitexec.Ref]events.SHA{ref: commit}
	refs[mirrorOf(ref)] = commit
	return refs
}

// AttemptBranches returns the branches of the attempts, whichever machine made them. With no policy, it returns this clone's.
func (s *Stores) AttemptBranches(ctx context.Context, p *events.Policy) (map[gitexec.Ref]events.SHA, error) {
	prefix := gitexec.Branch(attemptsPrefix)
	branches, err := s.repo.Refs(ctx, string(prefix))
	if err != nil || !s.manyClones(p) {
		return branches, err
	}
	mirrors, err := s.repo.Remote(p.Remote).Refs(ctx, mirrorOf(prefix))
	for mirror, commit := range mirrors {
		if branch := branchOf(mirror); branches[branch] == "" {
			branches[branch] = commit
		}
	}
	return branches, err
}

// AttemptMirrors returns the commit in the local mirror of each attempt's branch, by the branch's name.
func (s *Stores) AttemptMirrors(ctx context.Context) (map[gitexec.Ref]events.SHA, error) {
	mirrors, err := s.repo.Refs(ctx, MirrorPrefix+attemptsPrefix)
	commits := make(map[gitexec.Ref]events.SHA, len(mirrors))
	for mirror, commit := range mirrors {
		commits[branchOf(mirror)] = commit
	}
	return commits, err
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

package jobs

import (
	"context"
	"fmt"
	"slices"

	"landfall/events"
	"landfall/gitexec"
)

// This file keeps files that a git filter covers, such as those that git-crypt encrypts, from being stored unfiltered when work moves to a newer base.

// canMerge reports whether a candidate may be merged into the tip as it is. If not, it must be replayed there:
// the merge would bring back commits that the base has dropped, or unfiltered files that a filter now covers.
func canMerge(ctx context.Context, repo *gitexec.Repo, work gitexec.Move) (bool, error) {
	if descends, err := repo.IsKnownAncestor(ctx, work.Base, work.Onto); !descends || err != nil {
		return false, err
	}
	exposed, err := repo.NewlyFiltered(ctx, work)
	return len(exposed) == 0, err
}

// applyNewFilters puts work through the filters that its new base adds, and returns its new head.
func applyNewFilters(ctx context.Context, env *environment, work gitexec.Move) (events.SHA, error) {
	cleaned, err := env.repo.ApplyNewFilters(ctx, work)
	// A file that is left out without a failure is one that the agent could not read. That is no fault.
	if i := slices.IndexFunc(cleaned.LeftOut, func(file gitexec.LeftOut) bool { return file.Failure != "" }); i >= 0 && err == nil {
		return "", filterFault(env, cleaned.LeftOut[i])
	}
	return cleaned.Head, err
}

func filterFault(env *environment, file gitexec.LeftOut) *events.Fault {
	return &events.Fault{Kind: events.FaultFilter, Message: env.machine.Masker.String(fmt.Sprintf(
		"%s may be stored only through the git filter %s, which cannot run in %s: %s. Once it can, start drive again and resume the story",
		file.Path, file.Filter, env.repo.Root, file.Failure))}
}

// requiresFilter reports whether a commit has files that may be stored only through a filter.
func requiresFilter(ctx context.Context, repo *gitexec.Repo, commit events.SHA) (bool, error) {
	filters, err := repo.Filters(ctx, commit)
	return slices.ContainsFunc(filters, func(f gitexec.Filter) bool { return f.Required }), err
}

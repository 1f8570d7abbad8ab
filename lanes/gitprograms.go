package lanes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections/wording"
)

// This file has what jobs and the doctor need of the user's merge drivers and clean filters.

// mergeOptions has each of the user's merge drivers run as a gate does: confined, in a copy of the side that is merged into.
func (m *Machine) mergeOptions() *gitexec.MergeOptions {
	return &gitexec.MergeOptions{
		Union: m.policy.Merge.Union,
		RunDriver: func(ctx context.Context, call gitexec.DriverCall) (result gitexec.DriverResult, _ error) {
			err := m.inGateCopy(ctx, gitexec.Checkout{Head: call.Onto}, func(sh shell) (err error) {
				result, err = call.Run(sh.copy, func(command string) (bool, error) {
					x, err := sh.run(ctx, command, time.Duration(m.policy.Gate.Timeout))
					return x.green(), err
				})
				return err
			})
			return result, err
		},
	}
}

// move describes work that is to go from one base to another.
func move(base, head, onto events.SHA, filtered bool) gitexec.Move {
	return gitexec.Move{Base: base, Head: head, Onto: onto, Unfiltered: !filtered}
}

// canMerge reports whether a candidate may be merged into the tip as it is. If not, it must be replayed there:
// the merge would bring back commits that the base has dropped, or files in clear that a filter covers.
func (m *Machine) canMerge(ctx context.Context, work gitexec.Move) (bool, error) {
	if follows, err := m.Follows(ctx, work.Base, work.Onto); !follows || err != nil {
		return false, err
	}
	exposed, err := m.Repo.NewlyFiltered(ctx, work)
	return len(exposed) == 0, err
}

// filterFor prepares work for a base whose attributes may give it filters that it has not been through.
func (m *Machine) filterFor(ctx context.Context, work gitexec.Move) (events.SHA, error) {
	cleaned, err := m.Repo.ApplyNewFilters(ctx, work)
	// An edit to a file that its agent could not read is simply left out.
	if i := slices.IndexFunc(cleaned.LeftOut, func(file gitexec.LeftOut) bool { return file.Failure != "" }); i >= 0 && err == nil {
		return "", m.filterFault(cleaned.LeftOut[i])
	}
	return cleaned.Head, err
}

func (m *Machine) filterFault(file gitexec.LeftOut) *events.Fault {
	return &events.Fault{Kind: events.FaultFilter, Message: m.masker.String(fmt.Sprintf(
		"%s may be stored only through the git filter %s, which cannot run in %s: %s. Once it can, start drive again and resume the story",
		file.Path, file.Filter, m.Repo.Root, file.Failure))}
}

// requiresFilter reports whether a commit has files that may be stored only through a filter.
func (m *Machine) requiresFilter(ctx context.Context, commit events.SHA) (bool, error) {
	filters, err := m.Repo.Filters(ctx, commit)
	return slices.ContainsFunc(filters, func(f gitexec.Filter) bool { return f.Required }), err
}

// checkFilters says what becomes of the files that the repository's filters cover.
func (d *doctor) checkFilters(ctx context.Context) (string, error) {
	filters, err := d.Repo.Filters(ctx, d.tip)
	var running []string
	for _, filter := range filters {
		if filter.Configured {
			running = append(running, filter.Name)
		} else if filter.Required {
			return "", warning(errors.Newf("git's config has no command for the filter %s, so a story that writes one of its files is paused", filter.Name),
				"set the filter up in this clone, as `git-crypt unlock` does")
		}
	}
	if len(running) == 0 {
		return "", err
	}
	return wording.List(running) + " runs on the host, on what a story writes; agents and gates see filtered files as git stores them", err
}

package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/fleet"
	"landfall/projections"
	"landfall/projections/wording"
)

func (d *doctor) checkGit(ctx context.Context) (string, error) {
	version, err := d.repo.Version(ctx)
	return "version " + version + ", in " + d.repo.Root, err
}

func (d *doctor) checkConfig(context.Context) (string, error) {
	file, err := config.Load(d.repo.Root)
	if err != nil {
		return "", err
	}
	d.policy, d.fleet = &file.Policy, fleet.WithoutLog(d.repo, file, d.clock)
	return config.FileName + " is valid", nil
}

func (d *doctor) checkBase(ctx context.Context) (string, error) {
	tip, err := d.fleet.Refs.ResolveBase(ctx, d.policy)
	if err != nil {
		return "", err
	}
	d.tip = tip
	if d.files, err = d.repo.Changes(ctx, "", d.tip); err != nil {
		return "", err
	}
	checkouts, err := d.repo.CheckoutStatus(ctx, d.policy.Base)
	switch {
	case checkouts.Rebasing != "":
		err = warning(errors.Newf("%s is being rebased in %s, so no story can land", d.policy.Base, checkouts.Rebasing), "finish or abort the rebase")
	case len(checkouts.Behind) > 0:
		err = warning(errors.Newf("%s is behind %s", checkouts.Behind[0].Path, d.policy.Base), "run `landfall sync`")
	}
	return d.policy.Base + " is at " + tip.Short(), err
}

func (d *doctor) checkUpstream(ctx context.Context) (string, error) {
	if stale := fleet.FindStaleBase(ctx, d.repo, d.policy); stale != nil {
		return "", warning(errors.Newf("%s", stale.Message), stale.Fix())
	}
	return "", nil
}

func (d *doctor) checkBoard(ctx context.Context) (string, error) {
	state, err := d.fleet.PreviewNewLog(ctx, *d.policy)
	if err != nil {
		return "", errors.WithHint(err, "fix the board, or board.path, and commit")
	}
	stories := state.Status(d.clock.Now()).Stories
	var defects []string
	for _, st := range stories {
		if st.Reason != nil && st.Reason.Code == projections.WaitDefect {
			defects = append(defects, st.Reason.Message)
		}
	}
	const shown = 10
	where := d.fleet.Board(d.policy).Location()
	switch {
	case len(stories) == 0:
		err = warning(errors.Newf("%s has no story in %s", d.policy.Base, where), "write one with `landfall story new`, and queue it with `landfall story ready`")
	case len(defects) > 0:
		err = warning(errors.Newf("a defect holds %d of %s\n%s", len(defects), wording.Count(len(stories), "story"),
			strings.Join(defects[:min(len(defects), shown)], "\n")), "fix those files and commit them; the other stories go on meanwhile")
	}
	return wording.Count(len(stories), "story") + " in " + where + ", none with a defect", err
}

func (d *doctor) checkLFS(ctx context.Context) (string, error) {
	if used, err := d.repo.CheckLFS(ctx, d.files); !used || err != nil {
		return "", err
	}
	return "git-lfs is installed and set up", nil
}

// checkFilters reports the git filters that apply to the repository's files, and warns of a required one that is not set up.
func (d *doctor) checkFilters(ctx context.Context) (string, error) {
	filters, err := d.repo.Filters(ctx, d.tip)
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

func (d *doctor) checkSubmodules(ctx context.Context) (string, error) {
	if !slices.ContainsFunc(d.files, func(c gitexec.Change) bool { return c.New.Mode == gitexec.ModeSubmodule }) {
		return "", nil
	}
	absent, err := d.repo.AbsentSubmodules(ctx, d.files)
	if len(absent) > 0 {
		err = warning(errors.Newf("%s is not initialised, so it is empty in every working copy", wording.List(absent)),
			"run `git submodule update --init --recursive`")
	}
	return "all are initialised", err
}

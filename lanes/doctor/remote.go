package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/forge"
	"landfall/lanes/faults"
	"landfall/lanes/forgesync"
	"landfall/lanes/ledger"
	"landfall/projections"
)

func (d *doctor) checkRemote(ctx context.Context) (string, error) {
	p := d.policy
	if p.Remote == "" {
		return "", nil
	}
	tip, err := d.fleet.Refs.On(p.Remote).Tip(ctx, cmp.Or(p.Forge.Trunk, p.Base))
	if err == nil {
		err = faults.FromRemote(d.repo.Remote(p.Remote).TryPush(ctx, tip))
	}
	return p.Remote + " can be read and pushed to without a prompt",
		errors.WithHintf(err, "make `git push %s` work in this shell without asking for anything, as with an ssh agent or a credential helper", p.Remote)
}

// checkPushes reports a refused push that the log has recorded, since a dry run does not trigger the remote's rules.
func (d *doctor) checkPushes(context.Context) (string, error) {
	for _, item := range ledger.Read(d.withLog.Ledger, func(s *projections.State) projections.Status { return s.Status(d.clock.Now()) }).Attention {
		if item.Code == projections.WaitCode(events.ReasonForbidden) {
			return "", warning(errors.Newf("%s", item.Message), "have the remote's rules allow the push, then run `landfall drive`")
		}
	}
	return "", nil
}

func (d *doctor) checkForge(ctx context.Context) (string, error) {
	if !d.policy.UsesForge() {
		return "", nil
	}
	client, err := d.fleet.Forge(ctx, d.policy)
	if err != nil {
		return "", err
	}
	configured := client.Repo()
	access, err := client.Access(ctx)
	switch {
	case err != nil:
		return "", errors.WithHint(err, "docs/github.md names the token's permissions")
	case !access.Write:
		return "", errors.WithHint(errors.Newf("%s has no write access to %s", access.Login, client), "use the token of an account that has write access")
	case !access.ReadPermissions:
		return "", errors.WithHint(errors.Newf("%s may not ask who has write access to %s", access.Login, client), "make that account an administrator of the repository")
	}
	if d.policy.Forge.PullRequests {
		if _, err := client.Checks(ctx, d.tip); err != nil {
			return "", errors.WithHint(err, "give the token the right to read checks and commit statuses")
		}
		if slices.Equal(d.policy.Forge.Approvers, []string{access.Login}) {
			err = warning(errors.Newf("%s opens the pull requests, and so cannot review them", access.Login),
				"use the token of another account, or approve with `landfall approve`")
		}
	}
	if err == nil && client.Repo() != configured {
		err = warning(errors.Newf("%s has moved to %s, which Landfall can follow only until the old name is used again", configured, client.Repo()),
			fmt.Sprintf("write the new name with `git remote set-url %s`, and in forge.repo if that is set", d.policy.Remote))
	}
	return fmt.Sprintf("%s has write access to %s", access.Login, client), err
}

// checkProtection warns of a base that is protected on the forge. It also does so if Landfall lands only locally, since the landings must be pushed some day.
func (d *doctor) checkProtection(ctx context.Context) (string, error) {
	p := d.policy
	remote := cmp.Or(p.Remote, config.DefaultRemote)
	protected, err := forgesync.IsProtected(ctx, d.repo, remote, p.Forge, p.Base)
	if !protected {
		if errors.Is(err, forge.ErrNoForge) || p.Remote == "" {
			return "", nil
		}
		if err != nil {
			return "", warning(errors.Wrapf(err, "cannot tell whether %s is protected", p.Base), "if it is, `drive` says so at its first push")
		}
		return p.Base + " is not protected", nil
	}
	err = errors.Newf("%s is protected on %s, so what lands on it cannot be pushed", p.Base, remote)
	fix := fmt.Sprintf("in %s set base = %q and remote = %q, and under [forge] trunk = %q", config.FileName, config.LandingBranch, remote, p.Base)
	if p.Forge.Trunk != "" {
		fix = "lift the protection from " + p.Base + ": it is Landfall's own branch"
	}
	// This is only a warning, since the rules may exempt this account, and the forge does not say so.
	return "", warning(err, fix)
}

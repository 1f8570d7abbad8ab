package authoring

import (
	"context"
	"fmt"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/lintignore"
	"landfall/internal/message"
	"landfall/lanes/boards"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A RoleProfile is a role's published profile, with the proposal that would replace it.
type RoleProfile struct {
	Role events.Role `json:"role"`
	Path string      `json:"path"`
	// Version is what the events of a turn under this profile name.
	Version  string           `json:"version"`
	Profile  string           `json:"profile"`
	Proposal *ProposedProfile `json:"proposal,omitempty"`
}

// A ProposedProfile is an open proposal, with its text.
type ProposedProfile struct {
	projections.ProposalView
	Reason  string `json:"reason"`
	Profile string `json:"profile"`
}

// ReadRoleProfile returns a role's profile as it is at a commit, with its open proposal if it has one.
func ReadRoleProfile(ctx context.Context, f *fleet.Fleet, at events.SHA, role events.Role, open projections.ProposalView) (RoleProfile, error) {
	current, err := fleet.ReadProfile(ctx, f.Repo, at, role)
	entry := RoleProfile{Role: role, Path: fleet.ProfilePath(role), Version: current.Version, Profile: current.Text}
	if err != nil || open.Event == 0 {
		return entry, err
	}
	e, err := f.Log.Get(ctx, open.Event)
	proposal := open.ProposalIn(e)
	entry.Proposal = &ProposedProfile{open, proposal.Reason, proposal.Profile}
	return entry, err
}

// Publish commits the proposal that target names as the role's profile, exactly once, and only
// over the version that it was made from. It also finishes a publication that was interrupted.
func Publish(ctx context.Context, f *fleet.Fleet, runHook commits.HookRunner, role events.Role, target events.Target) (done events.AgentPublished, err error) {
	err = editBase(ctx, f, func(e baseEdit) error {
		open, err := ledger.Find(f.Ledger, func(s *projections.State) (projections.ProposalView, error) { return s.Retro.OpenProposal(role) })
		if err == nil {
			err = open.CheckTarget(target)
		}
		if err != nil {
			return err
		}
		entry, err := ReadRoleProfile(ctx, f, e.tip, role, open)
		if err != nil {
			return err
		}
		done = events.AgentPublished{Role: role, Proposal: open.Digest, Version: events.DigestOf([]byte(entry.Proposal.Profile)).Short()}
		if open.Approval != 0 {
			done.Commit, err = e.findCommit(ctx, open.Approval)
		}
		if err == nil && done.Commit == "" {
			done.Commit, err = commitProfile(ctx, e, runHook, entry)
		}
		if err != nil {
			return err
		}
		return e.recordDone(ctx, done)
	})
	return done, err
}

func commitProfile(ctx context.Context, e baseEdit, runHook commits.HookRunner, entry RoleProfile) (events.SHA, error) {
	p := entry.Proposal
	if p.Replaces != entry.Version {
		// The base has moved since this try observed it. The next try finds that the proposal has lapsed.
		return "", errors.Wrapf(gitexec.ErrRefMoved, "%s has changed", entry.Path)
	}
	if p.Approval == 0 {
		approval, err := e.fleet.AppendAsUser(ctx, events.New(events.Approval{Gate: events.PublishApproval, Subject: string(p.Role), Target: events.Target(p.Digest)}))
		if err != nil {
			return "", err
		}
		p.Approval = approval.Seq
	}
	file, err := e.fleet.Repo.WriteEntry(ctx, e.tip, entry.Path, []byte(lintignore.Wrap(p.Profile)))
	if err != nil {
		return "", err
	}
	draft := message.Draft{
		Type: message.Chore, Subject: "Publish a new profile for the " + string(p.Role), Body: fmt.Sprintf("Proposal %s: %s", p.Digest.Short(), p.Summary),
	}
	return e.commit(ctx, runHook, p.Approval, draft, boards.Edits{entry.Path: file})
}

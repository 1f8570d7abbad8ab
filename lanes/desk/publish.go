package desk

import (
	"context"
	"fmt"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/lintignore"
	"landfall/lanes"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// A Registered is a role's entry in the registry of profiles.
type Registered struct {
	Role events.Role `json:"role"`
	Path string      `json:"path"`
	// Version is what a turn under this profile names.
	Version  string    `json:"version"`
	Profile  string    `json:"profile"`
	Proposal *Proposed `json:"proposal,omitempty"`
}

// A Proposed is a proposal that waits, with its text.
type Proposed struct {
	projections.ProposalView
	Reason  string `json:"reason"`
	Profile string `json:"profile"`
}

// LookUp returns a role's profile as it is at a commit, with the proposal that waits for it, if one does.
func LookUp(ctx context.Context, f *lanes.Fleet, at events.SHA, role events.Role, waiting projections.ProposalView) (Registered, error) {
	present, err := f.Profile(ctx, at, role)
	entry := Registered{Role: role, Path: lanes.ProfilePath(role), Version: present.Version, Profile: present.Text}
	if err != nil || waiting.Event == 0 {
		return entry, err
	}
	e, err := f.Log.Get(ctx, waiting.Event)
	proposal := waiting.ProposalIn(e)
	entry.Proposal = &Proposed{waiting, proposal.Reason, proposal.Profile}
	return entry, err
}

// Publish commits the proposal that target names to the registry, once, and only
// over the version that it was made from. It also finishes a publication that was cut short.
func Publish(ctx context.Context, f *lanes.Fleet, role events.Role, target events.Target) (done events.AgentPublished, err error) {
	err = enact(ctx, f, func(n enactment) error {
		waiting, err := ledger.Find(f.Ledger, func(s *projections.State) (projections.ProposalView, error) { return s.Retro.OpenProposal(role) })
		if err == nil {
			err = waiting.CheckTarget(target)
		}
		if err != nil {
			return err
		}
		entry, err := LookUp(ctx, f, n.tip, role, waiting)
		if err != nil {
			return err
		}
		done = events.AgentPublished{Role: role, Proposal: waiting.Digest, Version: events.DigestOf([]byte(entry.Proposal.Profile)).Short()}
		if waiting.Approval != 0 {
			done.Commit, err = n.find(ctx, waiting.Approval)
		}
		if err == nil && done.Commit == "" {
			done.Commit, err = n.writeProfile(ctx, entry)
		}
		if err != nil {
			return err
		}
		return n.conclude(ctx, done)
	})
	return done, err
}

func (n enactment) writeProfile(ctx context.Context, entry Registered) (events.SHA, error) {
	p := entry.Proposal
	if p.Replaces != entry.Version {
		// The base has moved since this try observed it. The next one finds that the proposal has lapsed.
		return "", errors.Wrapf(gitexec.ErrRefMoved, "%s has changed", entry.Path)
	}
	if p.Approval == 0 {
		approval, err := n.Decide(ctx, events.New(events.Approval{Gate: events.GatePublish, Subject: string(p.Role), Target: events.Target(p.Digest)}))
		if err != nil {
			return "", err
		}
		p.Approval = approval.Seq
	}
	message := fmt.Sprintf("Publish a new profile for the %s\n\nProposal %s: %s", p.Role, p.Digest.Short(), p.Summary)
	return n.commit(ctx, p.Approval, message, map[string][]byte{entry.Path: []byte(lintignore.Wrap(p.Profile))})
}

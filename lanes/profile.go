package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/lintignore"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// builtIn is the version of a role for which no profile is published.
const builtIn = "built-in"

// ProfilePath returns where the registry keeps a role's published profile.
func ProfilePath(role events.Role) string { return ".landfall/agents/" + string(role) + ".md" }

// A Profile is the project's own guidance for a role.
type Profile struct{ Text, Version string }

// Profile reads a role's profile from the base, never from a candidate.
func (f *Fleet) Profile(ctx context.Context, base events.SHA, role events.Role) (Profile, error) {
	file, err := f.Repo.ReadFile(ctx, base, ProfilePath(role), projections.MaxProfile+lintignore.MaxOverhead)
	if errors.Is(err, gitexec.ErrNotFound) {
		return Profile{Version: builtIn}, nil
	}
	text := lintignore.Unwrap(string(file))
	return Profile{Text: text, Version: events.DigestOf([]byte(text)).Short()}, err
}

// lapses returns an event for each proposal that can no longer be published, because its profile has changed on the base.
func (f *Fleet) lapses(ctx context.Context) (lapsed []events.ProposalLapsed, err error) {
	var open []projections.ProposalView
	var base events.SHA
	var log string
	f.View(func(s *projections.State) { open, base, log = s.Retro.OpenProposals(), s.Base.Commit, s.Log })
	for _, proposal := range open {
		// A profile that cannot be read is reported by whatever needs its text.
		if present, err := f.Profile(ctx, base, proposal.Role); err != nil || present.Version == proposal.Replaces {
			continue
		}
		if proposal.Approval != 0 {
			// The change may be the proposal's own, from a publication that was cut short.
			if commit, err := f.CommitOf(ctx, base, trailer.Decision{Log: log, Seq: proposal.Approval}); err != nil {
				return nil, err
			} else if commit != "" {
				continue
			}
		}
		lapsed = append(lapsed, events.ProposalLapsed{Role: proposal.Role, Proposal: proposal.Digest})
	}
	return lapsed, nil
}

// lapseProposals records the lapses.
func (f *Fleet) lapseProposals(ctx context.Context) error {
	lapsed, err := f.lapses(ctx)
	for _, lapse := range lapsed {
		err = errors.CombineErrors(err, ledger.IgnoreRefusal(f.Append(ctx, events.New(lapse))))
	}
	return err
}

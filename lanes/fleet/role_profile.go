package fleet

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

// builtInVersion is the version of a role for which no profile is published.
const builtInVersion = "built-in"

// ProfilePath returns the file in the repository that holds a role's published profile.
func ProfilePath(role events.Role) string { return ".landfall/agents/" + string(role) + ".md" }

// A Profile is the project's own guidance for a role.
type Profile struct{ Text, Version string }

// ReadProfile reads a role's profile from a commit of the base. It must never be read from a candidate, whose agent could have changed it.
func ReadProfile(ctx context.Context, repo *gitexec.Repo, base events.SHA, role events.Role) (Profile, error) {
	file, err := repo.ReadFile(ctx, base, ProfilePath(role), projections.MaxProfile+lintignore.MaxOverhead)
	if errors.Is(err, gitexec.ErrNotFound) {
		return Profile{Version: builtInVersion}, nil
	}
	text := lintignore.Unwrap(string(file))
	return Profile{Text: text, Version: events.DigestOf([]byte(text)).Short()}, err
}

// lapsedProposals returns an event for each proposal that can no longer be published, because its profile has changed on the base.
func lapsedProposals(ctx context.Context, f *Fleet) (lapsed []events.ProposalLapsed, err error) {
	var open []projections.ProposalView
	var base events.SHA
	var logID string
	f.Ledger.View(func(s *projections.State) { open, base, logID = s.Retro.OpenProposals(), s.Base.Commit, s.Log })
	for _, proposal := range open {
		// A profile that cannot be read is reported by whatever needs its text.
		if current, err := ReadProfile(ctx, f.Repo, base, proposal.Role); err != nil || current.Version == proposal.Replaces {
			continue
		}
		if proposal.Approval != 0 {
			// The change may be the proposal's own, from a publication that was interrupted.
			if commit, err := (trailer.Decision{Log: logID, Seq: proposal.Approval}).Find(ctx, f.Repo, base); err != nil {
				return nil, err
			} else if commit != "" {
				continue
			}
		}
		lapsed = append(lapsed, events.ProposalLapsed{Role: proposal.Role, Proposal: proposal.Digest})
	}
	return lapsed, nil
}

func recordLapsedProposals(ctx context.Context, f *Fleet) error {
	lapsed, err := lapsedProposals(ctx, f)
	for _, lapse := range lapsed {
		err = errors.CombineErrors(err, ledger.IgnoreRefusal(f.Ledger.Append(ctx, events.New(lapse))))
	}
	return err
}

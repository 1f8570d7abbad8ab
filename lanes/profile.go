package lanes

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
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
	text, err := f.Repo.ReadFile(ctx, gitexec.SHA(base), ProfilePath(role), projections.MaxProfile)
	if errors.Is(err, gitexec.ErrNotFound) {
		return Profile{Version: builtIn}, nil
	}
	return Profile{Text: string(text), Version: events.DigestOf(text).Short()}, err
}

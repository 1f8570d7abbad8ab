package lanes

import (
	"context"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/projections"
)

// maxManifest bounds a package.json that is read for its scripts.
const maxManifest = 4 << 20

// protected returns the writes that make the landing wait for a person.
func (c *candidate) protected(ctx context.Context, _ events.SHA) ([]string, error) {
	globs := config.Protected(&c.policy)
	read := func(entry gitexec.Entry) []byte {
		if entry.SHA == "" {
			return nil
		}
		content, err := c.Repo.ReadBlob(ctx, entry.SHA, maxManifest)
		if err != nil {
			return []byte(err.Error()) // What cannot be read counts as changed.
		}
		return content
	}
	return pathsOf(c.changes, func(change gitexec.Change) bool {
		return projections.Matches(globs, change.Path) ||
			strings.HasSuffix(change.Path, "package.json") && config.ScriptsChanged(change.Path, read(change.Old), read(change.New))
	}), nil
}

package fleet

import (
	"context"

	"landfall/lanes/release"
	"landfall/projections"
)

// ReleaseBatch returns what a release of the base's head would add, for a person who may approve it. An approval fixes
// the tag's name, so unless a daemon is running, the pattern is that of the config file, which the next drive will use.
func (f *Fleet) ReleaseBatch(ctx context.Context, view projections.ReleaseView) (projections.Batch, error) {
	if f.config != nil && !f.Driven() {
		view.Settings.Tag = f.config.Release.Tag
	}
	return release.ReadBatch(ctx, f.Repo, f.Refs, view)
}

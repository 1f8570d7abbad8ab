package fleet

import (
	"context"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/forge"
	"landfall/projections/wording"
)

// A forgeCache keeps one client for a fleet, so that what the client has cached is shared.
type forgeCache struct {
	mu sync.Mutex
	// settings are the remote, URL and repository that client was made for.
	settings [3]string
	client   *forge.Client
}

// Forge returns the client of a policy's forge.
func (f *Fleet) Forge(ctx context.Context, p *events.Policy) (*forge.Client, error) {
	c := f.forge
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings := [...]string{p.Remote, p.Forge.URL, p.Forge.Repo}; c.settings != settings {
		address, err := f.Repo.Remote(p.Remote).URL(ctx)
		if err == nil {
			c.client, err = forge.New(p.Forge, address)
		}
		if err != nil {
			return nil, errors.Mark(err, config.ErrInvalid)
		}
		c.settings = settings
	}
	return c.client, nil
}

// ForgeEvidence returns what a comment or a pull request says about a story's candidate.
func (f *Fleet) ForgeEvidence(ctx context.Context, p *events.Policy, id events.StoryID) (forge.Evidence, error) {
	detail, err := f.FetchStoryDetail(ctx, p, id)
	e := forge.Evidence{Name: forge.StoryName(id, p.Board), Contract: detail.Contract, Handoff: detail.Handoff, Verdict: detail.Verdict}
	for _, point := range detail.Points() {
		e.Points = append(e.Points, wording.WithExcerpt(point.Text, point.Detail))
	}
	return e, err
}

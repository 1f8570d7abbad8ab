package main

import (
	"context"

	"landfall/internal/term"
	"landfall/projections/wording"
)

type syncCmd struct{}

type syncResult struct {
	Path      string   `json:"path"`
	Replayed  int      `json:"replayed"`
	Conflicts []string `json:"conflicts"`
	Saved     string   `json:"saved,omitempty"`
}

func (syncCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	policy, err := f.Policy()
	if err != nil {
		return err
	}
	synced, err := f.Repo.Sync(ctx, policy.Base)
	if err != nil {
		return err
	}
	results := []syncResult{}
	for _, c := range synced.Checkouts {
		results = append(results, syncResult{c.Path, c.Replayed, append([]string{}, c.Conflicts...), string(c.Saved)})
	}
	return printResult(a, results, func() {
		if len(results) == 0 {
			a.out.Linef("No checkout is behind %s.", policy.Base)
		}
		for _, c := range results {
			a.out.Linef("%s is on %s again.", c.Path, policy.Base)
			if c.Replayed > 0 {
				a.out.Linef("Rebased your %s onto what had landed.", wording.Count(c.Replayed, "commit"))
			}
			if len(c.Conflicts) > 0 {
				a.out.Line(term.Warn, "Your edits conflict with what landed. Resolve the markers in: "+wording.List(c.Conflicts))
			}
			if c.Saved != "" {
				a.out.Linef("A copy of your files from before the sync is kept in %s.", c.Saved)
			}
		}
	})
}

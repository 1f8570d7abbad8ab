package main

import (
	"context"

	"github.com/cockroachdb/errors"

	"landfall/internal/term"
	"landfall/lanes/recovery"
	"landfall/projections/wording"
)

type restoreCmd struct {
	File    string `arg:"" optional:"" help:"A file that landfall backup wrote."`
	Salvage bool   `help:"Without a backup: keep the events that come before the damage."`
}

func (c restoreCmd) Run(ctx context.Context, a *app) error {
	if (c.File != "") == c.Salvage {
		return usageError(errors.New("name either a backup or --salvage"), "prefer a backup that is newer than the damage: it loses fewer events")
	}
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	var done recovery.Restored
	if c.Salvage {
		done, err = recovery.Salvage(ctx, repo, a.clock)
	} else {
		done, err = recovery.Restore(ctx, repo, a.clock, a.path(c.File))
	}
	if err != nil {
		return err
	}
	return printResult(a, done, func() { a.printRestored(done) })
}

func (a *app) printRestored(done recovery.Restored) {
	a.out.Linef("Restored %d events.", done.Head.Seq)
	if done.TranscriptsDropped {
		a.out.Linef("The transcripts that `landfall gc` had dropped are not restored.")
	}
	if done.Kept != "" {
		a.out.Linef("The log's previous store is kept in %s.", done.Kept)
	}
	if len(done.LostBlobs) > 0 {
		a.out.Linef("%d transcripts, prompts or test outputs could not be read.", len(done.LostBlobs))
	}
	if done.Gap != nil {
		a.out.Line(term.Warn, "Recorded a gap: "+done.Gap.Reason+". Approvals that were not yet used must be given again.")
	}
	if len(done.Created) > 0 {
		a.out.Linef("The stories of %s were created by events that were lost, and are not written again.", wording.List(done.Created))
	}
	if len(done.Paused) > 0 {
		a.out.Line(term.Warn, "Paused "+wording.List(done.Paused)+": landed by events that were lost, but still ready on the board.")
	}
}

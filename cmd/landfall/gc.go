package main

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"landfall/internal/term"
	"landfall/lanes/machine"
	"landfall/lanes/refstore"
	"landfall/projections/wording"
)

type gcCmd struct {
	DropTranscripts *string `placeholder:"AGE" help:"Also delete the agents' transcripts that are older than an age (30d) or a date. Those of stories under way stay."`
}

func (c gcCmd) Run(ctx context.Context, a *app) (err error) {
	var before time.Time
	if c.DropTranscripts != nil {
		if before, err = past.parseTime(*c.DropTranscripts, a.clock.Now()); err != nil {
			return err
		}
	}
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	freed, err := machine.CollectGarbage(ctx, f, machine.GCOptions{Branches: true, TranscriptsBefore: before})
	if err != nil {
		return err
	}
	size := func(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
	return printResult(a, freed, func() {
		a.out.Line(term.Strong, "Freed "+size(freed.CopyBytes+freed.CacheBytes+freed.StoreBytes+freed.PackedBytes+freed.TranscriptBytes))
		rows := [][]term.Cell{
			{{Text: size(freed.CopyBytes)}, {Text: wording.Count(freed.Copies, "working copy")}},
			{{Text: size(freed.CacheBytes)}, {Text: "build caches"}},
			{{Text: size(freed.StoreBytes)}, {Text: "old copies of the log's store"}},
			{{Text: size(freed.PackedBytes)}, {Text: "by packing git objects; " + wording.Count(freed.TrainRefs, "train ref") + " dropped"}},
		}
		if c.DropTranscripts != nil {
			rows = append(rows, []term.Cell{{Text: size(freed.TranscriptBytes)}, {Text: wording.Count(freed.Transcripts, "transcript") + " from before " + localTime(before)}})
		}
		a.out.Table(rows)
		a.printPrunedBranches(freed.Branches)
		a.out.Linef("Kept every attempt's commits, and the log (%s).", size(freed.LogBytes))
		if len(freed.InUse) > 0 {
			a.out.Linef("Kept the caches, and the working copies of %s, which is running. A daemon frees its own when space is short.",
				wording.List(freed.InUse))
		}
		for _, dir := range freed.Unsaved {
			a.out.Line(term.Warn, "Kept "+dir+": it has unsaved work of an agent, which the next `landfall drive` saves.")
		}
	})
}

func (a *app) printPrunedBranches(branches refstore.PrunedBranches) {
	if branches.Deleted > 0 {
		a.out.Linef("Deleted the branches of %s of landed stories. Each is still in refs/landfall/impl/.", wording.Count(branches.Deleted, "attempt"))
	}
	for _, name := range branches.Changed {
		a.out.Linef("Kept the branch %s: it has been changed since its turn.", name)
	}
	for _, name := range branches.CheckedOut {
		a.out.Linef("Kept the branch %s: it is checked out.", name)
	}
}

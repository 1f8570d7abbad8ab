package main

import (
	"context"

	"github.com/dustin/go-humanize"

	"landfall/internal/term"
	"landfall/lanes/machine"
	"landfall/projections/wording"
)

type gcCmd struct{}

func (gcCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	freed, err := machine.CollectGarbage(ctx, f)
	if err != nil {
		return err
	}
	size := func(bytes int64) string { return humanize.Bytes(uint64(bytes)) }
	return printResult(a, freed, func() {
		a.out.Line(term.Strong, "Freed "+size(freed.CopyBytes+freed.CacheBytes+freed.StoreBytes+freed.PackedBytes))
		a.out.Table([][]term.Cell{
			{{Text: size(freed.CopyBytes)}, {Text: wording.Count(freed.Copies, "working copy")}},
			{{Text: size(freed.CacheBytes)}, {Text: "build caches"}},
			{{Text: size(freed.StoreBytes)}, {Text: "old copies of the log's store"}},
			{{Text: size(freed.PackedBytes)}, {Text: "by packing git objects; " + wording.Count(freed.TrainRefs, "train ref") + " dropped"}},
		})
		a.out.Linef("Kept every attempt's branch, and the log with its transcripts (%s).", size(freed.LogBytes))
		if len(freed.InUse) > 0 {
			a.out.Linef("Kept the caches, and the working copies of %s, which is running. A daemon frees its own when space is short.",
				wording.List(freed.InUse))
		}
		for _, dir := range freed.Unsaved {
			a.out.Line(term.Warn, "Kept "+dir+": it has unsaved work of an agent, which the next `landfall drive` saves.")
		}
	})
}

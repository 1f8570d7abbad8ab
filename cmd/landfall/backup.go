package main

import (
	"context"

	"landfall/events"
	"landfall/lanes/recovery"
	"landfall/projections/wording"
)

type backupCmd struct {
	File string `arg:"" help:"The file to write. An existing file is replaced only once the new backup is complete."`
}

type backupResult struct {
	File string      `json:"file"`
	Head events.Head `json:"head"`
	// Dropped counts the transcripts that the backup lacks because `landfall gc` has dropped them.
	Dropped int `json:"dropped_transcripts"`
}

func (c backupCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	done, err := recovery.Backup(ctx, repo, a.clock, a.path(c.File))
	if err != nil {
		return err
	}
	result := backupResult{File: a.path(c.File), Head: done.Head, Dropped: done.Dropped}
	return printResult(a, result, func() {
		a.out.Linef("Wrote %d events and their blobs to %s.", result.Head.Seq, result.File)
		if result.Dropped > 0 {
			a.out.Linef("It lacks %s that `landfall gc` dropped.", wording.Count(result.Dropped, "transcript"))
		}
	})
}

package main

import (
	"context"

	"landfall/events"
	"landfall/lanes/recovery"
)

type backupCmd struct {
	File string `arg:"" help:"The file to write. An existing file is replaced only once the new backup is complete."`
}

type backupResult struct {
	File string      `json:"file"`
	Head events.Head `json:"head"`
}

func (c backupCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	result := backupResult{File: a.path(c.File)}
	if result.Head, err = recovery.Backup(ctx, repo, a.clock, result.File); err != nil {
		return err
	}
	return printResult(a, result, func() { a.out.Linef("Wrote %d events and their blobs to %s.", result.Head.Seq, result.File) })
}

package main

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/lanes/graceful"
	"landfall/projections/explain"
)

type workerCmd struct {
	Lanes []events.Lane `default:"turns,reviews" enum:"turns,reviews" help:"The lanes to take jobs from: turns, reviews or both. Default: both."`
	Jobs  uint          `placeholder:"N" help:"Run at most N jobs of each lane here. Default: the lane's limit."`
}

func (c workerCmd) Run(ctx context.Context, a *app) error {
	if len(c.Lanes) == 0 {
		return usageError(errors.New("--lanes names no lane"), "give turns, reviews or both")
	}
	f, err := a.fleet(ctx)
	if err != nil {
		return graceful.IgnoreIfStopped(ctx, err)
	}
	slices.Sort(c.Lanes)
	return lanes.RunWorkerProcess(ctx, f, lanes.WorkerProcessOptions{Lanes: slices.Compact(c.Lanes), Jobs: int(c.Jobs), Report: func(r lanes.Report) {
		for _, note := range r.Notes {
			a.progress.Line(term.Warn, a.clock.Now().Format(time.TimeOnly)+" "+note)
		}
		for _, e := range r.Events {
			a.progress.Line(toneOf(e), e.Time.Local().Format(time.TimeOnly)+" "+explain.Headline(e))
		}
		_ = a.progress.Flush()
	}})
}

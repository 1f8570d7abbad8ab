package main

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/internal/web"
	"landfall/lanes/fleet"
	"landfall/lanes/release"
)

// A dashboard is a web server together with the fleet that it shows.
type dashboard struct {
	*web.Server
	fleet *fleet.Fleet
	// counted is the last event that has been recorded in the metrics.
	counted events.Head
	// followErr is the error that stopped follow. It is nil while follow is running.
	followErr atomic.Pointer[error]
}

func newDashboard(f *fleet.Fleet, options web.Options) *dashboard {
	d := &dashboard{fleet: f, counted: f.Ledger.Head()}
	d.Server = web.New(web.Fleet{
		Name: filepath.Base(f.Repo.Root), View: f.ViewForDisplay, Changed: f.Ledger.Changed, SubmitDecision: d.submitDecision,
		Events: f.Log.GetAll, Blob: d.output, StoryDetail: f.StoryDetail, Diff: f.Repo.Diff, CheckLog: d.checkLog,
		TranscriptPath: func(id events.JobID) string { return fleet.TranscriptPath(f.Repo, id) },
		Clock:          f.Clock,
		ReleaseBatch:   f.ReleaseBatch,
		CheckRelease:   release.CheckBatch, Driving: f.Driven,
	}, options)
	return d
}

func (d *dashboard) submitDecision(ctx context.Context, decision fleet.Decision) (events.Event, error) {
	return d.fleet.SubmitDecision(ctx, decision, nil)
}

func (d *dashboard) output(ctx context.Context, digest events.Digest) ([]byte, error) {
	text, _, err := d.fleet.Output(ctx, digest)
	return text, err
}

func (d *dashboard) checkLog(ctx context.Context) error {
	if err := d.followErr.Load(); err != nil {
		return *err
	}
	return d.fleet.Log.VerifyHead(ctx, d.fleet.Ledger.Head())
}

// serve answers requests until ctx ends. If the log fails, serve keeps running and retries, so that the health check
// can report the failure.
func (d *dashboard) serve(ctx context.Context, listener net.Listener, warn func(error)) error {
	group, serving := errgroup.WithContext(ctx)
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(serving, func() { _ = server.Close() })
	group.Go(func() error { return errors.WithStack(server.Serve(listener)) })
	group.Go(func() error {
		const retryDelay = 5 * time.Second
		for {
			err := d.follow(serving)
			if serving.Err() == nil && d.followErr.Swap(&err) == nil {
				warn(err)
			}
			select {
			case <-serving.Done():
				return nil
			case <-time.After(retryDelay):
			}
		}
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// follow applies new events to the state and the metrics, until reading the log fails.
func (d *dashboard) follow(ctx context.Context) error {
	if err := d.fleet.Ledger.CatchUp(ctx); err != nil {
		return err
	}
	d.followErr.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.fleet.Ledger.Follow(ctx) })
	group.Go(func() error {
		return d.fleet.Log.Follow(ctx, d.counted, func(e events.Event) error {
			d.RecordMetrics(e)
			d.counted = e.Head()
			return nil
		})
	})
	return group.Wait()
}

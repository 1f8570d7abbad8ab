package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// driveProgress prints drive's progress: a line for each notable event and, on a terminal, a live view of the lanes and
// stories below those lines.
type driveProgress struct {
	*term.Printer
	// layout is the format of the time that starts each line.
	layout string

	mu   sync.Mutex
	last lanes.Report
	// stopping is set once drive has been asked to stop.
	stopping bool
	// lanes is the last line about the lanes that was printed.
	lanes string
}

func (p *driveProgress) show(r lanes.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { _ = p.Flush() }()
	p.Erase()
	now := time.Now().Format(p.layout)
	for _, note := range r.Notes {
		p.Line(term.Warn, now+" "+note)
	}
	for _, e := range r.Events {
		if showInProgress(e) {
			p.Line(toneOf(e), e.Time.Local().Format(p.layout)+" "+explain.Headline(e))
		}
	}
	p.last = r
	if p.IsTerminal() {
		p.draw()
	} else if line := lanesSummary(r.Lanes); line != p.lanes {
		p.lanes = line
		p.Linef("%s lanes: %s", now, line)
	}
}

func showInProgress(e events.Event) bool {
	switch d := e.Data.(type) {
	case events.GateResult:
		return !d.Reused
	case events.Waiting:
		return d.For != ""
	default:
		return !slices.Contains(routineEvents, e.Type())
	}
}

func (p *driveProgress) draw() {
	block := slices.Concat([]string{""}, p.Rows(laneRows(p.last.Lanes)))
	if p.stopping {
		block = append(block, "", "  Stopping, and saving the work of running turns. Press Ctrl-C again to quit at once.")
	} else if len(p.last.Live) > 0 {
		block = slices.Concat(block, []string{""}, p.Rows(storyRows(p.last.Live, time.Now())))
	}
	p.Draw(block)
}

// watch redraws the live view between reports: every second, when the window is resized, and when ctx ends. Calling
// stop erases the view.
func (p *driveProgress) watch(ctx context.Context) (stop func()) {
	if !p.IsTerminal() {
		return func() {}
	}
	resized, quit := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(resized, syscall.SIGWINCH)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ended := ctx.Done(); ; {
			select {
			case <-quit:
				return
			case <-ended:
				ended = nil
			case <-resized:
			case <-time.After(time.Second):
			}
			p.mu.Lock()
			p.stopping = ctx.Err() != nil
			p.Erase()
			p.draw()
			_ = p.Flush()
			p.mu.Unlock()
		}
	})
	return func() {
		signal.Stop(resized)
		close(quit)
		watcher.Wait()
		p.Erase()
	}
}

func lanesSummary(lanes []projections.LaneStatus) string {
	parts := make([]string, len(lanes))
	for i, lane := range lanes {
		parts[i] = fmt.Sprintf("%s %d/%d", lane.Name, lane.Running, lane.Ceiling)
		if lane.Idle != "" {
			parts[i] += " (" + wording.FirstLine(lane.Idle) + ")"
		}
	}
	return strings.Join(parts, ", ")
}

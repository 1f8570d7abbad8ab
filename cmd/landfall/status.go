package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/lanes/audit"
	"landfall/lanes/boards"
	"landfall/lanes/fleet"
	"landfall/projections"
	"landfall/projections/wording"
)

// maxFinishedStories is how many finished stories a status lists before it only counts them.
const maxFinishedStories = 30

type statusCmd struct {
	All bool   `help:"List every finished story and wave too."`
	At  string `placeholder:"SEQ|TIME" help:"Show the status as it was after that event, or at a time such as 03:15 or 2h."`
}

type statusResult struct {
	projections.Status
	// Driving says whether a daemon, or any drive, is running.
	Driving bool `json:"driving"`
	// DrivenBy names the other clone that has the lease, if one does.
	DrivenBy string `json:"driven_by,omitempty"`
	// StaleBase is set if a local base is behind its upstream.
	StaleBase *fleet.StaleBase `json:"stale_base,omitempty"`
	// Uncommitted lists the board's files with uncommitted changes, which the fleet does not see.
	Uncommitted []string `json:"uncommitted,omitempty"`
	// PendingConfig lists the settings of landfall.toml that differ from those in effect.
	PendingConfig []string `json:"unadopted,omitempty"`
}

func (c statusCmd) Run(ctx context.Context, a *app) error {
	if c.At != "" {
		return c.runAt(ctx, a)
	}
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	// On a large board, finding uncommitted files takes almost as long as opening the log, so the two run in parallel.
	// The board's path comes from the config file, because the policy has not been read yet.
	var edited []string
	var git errgroup.Group
	git.Go(func() (err error) {
		if file, loadErr := config.Load(repo.Root); loadErr == nil {
			edited, err = repo.Uncommitted(ctx, file.Board.Path)
		}
		return err
	})
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	pendingConfig := f.PendingConfig()
	state, err := a.preview(ctx)
	if err != nil {
		return err
	}
	now := a.clock.Now()
	result := statusResult{Status: state.Status(now), PendingConfig: pendingConfig}
	result.Driving, result.StaleBase = f.Driven(), fleet.FindStaleBase(ctx, f.Repo, &state.Policy)
	result.DrivenBy = lanes.OtherDriver(ctx, f, &state.Policy, state.Forge.IsDown(events.ServiceRemote))
	if err := git.Wait(); err != nil {
		return err
	}
	scope := boards.Scope(&state.Policy)
	result.Uncommitted = slices.DeleteFunc(edited, func(path string) bool { return !scope.Contains(path) })
	return printResult(a, result, func() {
		a.printStatus(result.Status, now, c.All)
		if len(result.Uncommitted) > 0 {
			a.out.Line(term.Warn, "Not committed, so not yet on the board: "+wording.List(result.Uncommitted))
		}
		if len(result.PendingConfig) > 0 {
			until := "the next drive"
			if result.Driving {
				until = "a restart (`landfall daemon stop`, then `landfall daemon start`)"
			}
			a.out.Line(term.Warn, "Changed in "+config.FileName+", and not in effect until "+until+": "+wording.List(result.PendingConfig))
		}
		if result.StaleBase != nil {
			a.out.Line(term.Warn, result.StaleBase.String())
		}
		switch {
		case result.DrivenBy != "" && result.Driving:
			a.out.Line(term.Warn, "This clone stands by: "+result.DrivenBy+" drives "+state.Policy.Base+".")
		case result.DrivenBy != "":
			a.out.Line(term.Warn, "Nothing is driving here, but "+result.DrivenBy+" has the lease on "+state.Policy.Base+".")
		case !result.Driving:
			a.out.Line(term.Faint, "Nothing is driving: start with `landfall drive` or `landfall daemon start`.")
		}
	})
}

type pastStatus struct {
	projections.Status
	At time.Time `json:"at"`
}

// runAt prints the status as it was after the event, or at the time, that --at gives.
func (c statusCmd) runAt(ctx context.Context, a *app) (err error) {
	var at time.Time
	seq, parseErr := strconv.ParseUint(c.At, 10, 64)
	tooLate := func(e events.Event) bool { return e.Seq > events.Seq(seq) }
	if parseErr != nil {
		if at, err = past.parseTime(c.At, a.clock.Now()); err != nil {
			return err
		}
		tooLate = func(e events.Event) bool { return e.Time.After(at) }
	}
	f, err := a.fleetWithoutState(ctx)
	if err != nil {
		return err
	}
	state, err := audit.StateAt(ctx, f, tooLate)
	switch {
	case err != nil:
		return err
	case state.Head.Seq < events.Seq(seq):
		return usageError(errors.Newf("there is no event %d: the log has %d", seq, state.Head.Seq), "list them with `landfall events`")
	case state.Head.Seq == 0:
		return usageError(errors.Newf("the log has no event as early as %s", c.At), "see when it starts with `landfall events`")
	case parseErr == nil:
		at = state.Time
	}
	result := pastStatus{Status: state.Status(at), At: at.UTC()}
	return printResult(a, result, func() {
		a.out.Line(term.Warn, fmt.Sprintf("As it was at %s, after event %d.\n", localTime(at), result.Seq))
		a.printStatus(result.Status, at, c.All)
	})
}

func finished(st projections.StoryView) bool { return st.Reason == nil }

func (a *app) printStatus(status projections.Status, now time.Time, all bool) {
	a.printAttention(status.Attention, now)
	a.out.Line(term.Strong, "Lanes")
	a.out.Table(laneRows(status.Lanes))
	for _, lane := range status.Lanes {
		for _, job := range lane.Jobs {
			if job.Waiting != nil && job.Story == "" { // A story's own line says what its job waits for.
				a.out.Line(term.Warn, fmt.Sprintf("  %s %s (%s)", job.Kind, job.Waiting.Message, term.Age(now.Sub(job.Waiting.Since))))
			}
		}
	}

	stories, waves := status.Stories, status.Waves
	if !all {
		if open := slices.DeleteFunc(slices.Clone(stories), finished); len(stories)-len(open) > maxFinishedStories {
			stories = open
		}
		waves = slices.DeleteFunc(slices.Clone(waves), func(w projections.WaveView) bool {
			return w.State == projections.WaveApplied || w.State == projections.WaveRetired
		})
	}
	if len(stories) > 0 {
		a.out.Line(term.Strong, "\nStories")
		a.out.Table(storyRows(stories, now))
	}
	if len(waves) > 0 {
		a.out.Line(term.Strong, "\nWaves")
		rows := make([][]term.Cell, len(waves))
		for i, wave := range waves {
			rows[i] = []term.Cell{{Text: string(wave.ID)}, {Text: string(wave.State)}, {Text: wording.List(wave.Stories)}}
		}
		a.out.Table(rows)
	}
	if status.Base.Commit == "" {
		a.out.Linef("\n%s", storyCounts(status))
		return
	}
	base := status.Base.Branch + " is at " + status.Base.Commit.Short()
	if status.Base.Result != "" {
		base += " and " + string(status.Base.Result)
	}
	a.out.Linef("\n%s %s.", storyCounts(status), base)
	a.printTestTime(status.Tests)
}

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

type logsCmd struct {
	Story   events.StoryID `arg:"" optional:"" help:"The story."`
	Follow  bool           `short:"f" help:"Follow running turns until the story lands or stops for a person."`
	Attempt int            `placeholder:"N" help:"Only this attempt."`
	Prompts bool           `help:"Also print each agent's prompt."`
	Base    bool           `help:"Print the output of the last test run on the base branch, in place of a story's."`
}

// A logsResult is one transcript, prompt or gate output.
type logsResult struct {
	explain.Output
	Text string `json:"text"`
	// Dropped is set if `landfall gc` has dropped the transcript. Text then says so.
	Dropped bool `json:"dropped,omitempty"`
}

func (c logsCmd) Run(ctx context.Context, a *app) error {
	if c.Base == (c.Story != "") {
		return usageError(errors.New("name either a story or --base"), "list the stories with `landfall status`")
	}
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	if c.Base {
		return c.showBase(ctx, a, f)
	}
	tail := &logTail{logsCmd: c, app: a, fleet: f, shownLive: map[events.JobID]bool{}}
	err = f.FollowStory(ctx, c.Story, c.Follow, func(newEvents []events.Event) (bool, error) { return tail.show(ctx, newEvents) })
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	if err == nil && !tail.printed && c.Attempt != 0 {
		a.notef("%s has no attempt %d: `landfall story show %s` lists those that it has.", c.Story, c.Attempt, wording.ShellQuote(c.Story))
	} else if err == nil && !tail.printed {
		a.notef("%s has no transcript or gate output yet.", c.Story)
	}
	return err
}

func (c logsCmd) showBase(ctx context.Context, a *app, f *fleet.Fleet) error {
	seq := ledger.Read(f.Ledger, func(s *projections.State) events.Seq { return s.Base.LastGateRun })
	if seq == 0 {
		return errors.WithHint(errors.New("the gate has not been run on the base yet"), "run it with `landfall doctor` or `landfall drive`")
	}
	e, err := f.Log.Get(ctx, seq)
	if err != nil {
		return err
	}
	return a.printOutput(ctx, f, explain.Outputs("", []events.Event{e})[0])
}

func (a *app) printOutput(ctx context.Context, f *fleet.Fleet, output explain.Output) error {
	text, dropped, err := f.Output(ctx, output.Blob)
	if err != nil {
		return err
	}
	return printResult(a, logsResult{output, string(text), dropped}, func() {
		a.out.Line(term.Strong, fmt.Sprintf("== %s (event %d)", output.Title, output.Seq))
		a.out.Indented(0, term.Normal, string(text))
	})
}

// A logTail prints a story's outputs as they come.
type logTail struct {
	logsCmd
	*app
	fleet   *fleet.Fleet
	history []events.Event
	// outputsSeen counts the outputs that have been printed or skipped. shownLive holds the jobs whose transcripts were
	// printed while they ran.
	outputsSeen int
	shownLive   map[events.JobID]bool
	printed     bool
}

// show prints what is new, and reports whether the story may have more to show.
func (t *logTail) show(ctx context.Context, newEvents []events.Event) (more bool, err error) {
	t.history = append(t.history, newEvents...)
	var view projections.StoryView
	var running *projections.Job
	var unread bool
	t.fleet.Ledger.View(func(s *projections.State) {
		st := s.Story(t.Story)
		view, running = s.StoryView(st, t.fleet.Clock.Now()), s.AgentJob(st)
		// The story's last event may have been appended after newEvents was read. It must be read before following
		// stops.
		unread = len(st.Events) > len(t.history)
	})
	outputs := explain.Outputs(view.ID, t.history)
	for _, output := range outputs[t.outputsSeen:] {
		if t.Attempt != 0 && output.Attempt != t.Attempt || output.Kind == explain.OutputPrompt && !t.Prompts ||
			output.Kind == explain.OutputTranscript && t.shownLive[output.Job] {
			continue
		}
		t.printed = true
		if err := t.printOutput(ctx, t.fleet, output); err != nil {
			return false, err
		}
	}
	t.outputsSeen = len(outputs)
	if running != nil && !t.json && !t.shownLive[running.ID] && (t.Attempt == 0 || t.Attempt == view.Attempts) {
		t.shownLive[running.ID] = t.showLive(ctx, running.ID)
	}
	moving := slices.Contains([]projections.StoryState{projections.Active, projections.Held}, view.State)
	return moving || unread, t.out.Flush()
}

// showLive prints a running turn's transcript so far or, with --follow, until the turn ends. It reports whether the
// transcript is on this machine.
func (t *logTail) showLive(ctx context.Context, id events.JobID) bool {
	var live *os.File
	var unfinished []byte
	for ended := false; !ended; {
		ended = !t.Follow || ctx.Err() != nil || !ledger.Read(t.fleet.Ledger, func(s *projections.State) bool { return s.Running[id] != nil })
		if live == nil {
			live, _ = os.Open(fleet.TranscriptPath(t.fleet.Repo, id))
			if live != nil {
				defer func() { _ = live.Close() }()
				t.printed = true
				t.out.Line(term.Strong, fmt.Sprintf("== job %s, still running", id))
			}
		}
		if live != nil {
			text, _ := io.ReadAll(live)
			unfinished = t.out.WholeLines(append(unfinished, text...))
			_ = t.out.Flush()
		}
		if !ended {
			time.Sleep(50 * time.Millisecond)
		}
	}
	t.out.Indented(0, term.Normal, string(unfinished))
	return live != nil
}

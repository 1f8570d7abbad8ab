package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/authoring"
	"landfall/lanes/boards"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

type storyCmd struct {
	New   storyNewCmd   `cmd:"" help:"Create a story, as a draft."`
	Ready storyReadyCmd `cmd:"" help:"Mark stories ready and commit their files, which queues them."`
	Show  storyShowCmd  `cmd:"" help:"Show a story's state, attempts, evidence and history."`
}

type storyNewCmd struct {
	Title     string           `arg:"" help:"The story's title."`
	Goal      string           `help:"What the story should achieve."`
	Criterion []string         `sep:"none" placeholder:"TEXT" help:"An acceptance criterion. Repeat it for each."`
	DependsOn []events.StoryID `placeholder:"ID" help:"Stories that must be done first."`
	Area      []string         `sep:"none" placeholder:"GLOB" help:"Paths that the story will change. Stories with overlapping areas do not run together."`
	Label     []string         `help:"Labels, such as refactor."`
	Priority  string           `help:"The priority: critical, high, medium or low."`
	ID        events.StoryID   `help:"The story's id. Default: the next free one."`
}

func (c storyNewCmd) Run(ctx context.Context, a *app) error {
	stories, err := a.editBoard(ctx)
	if err != nil {
		return err
	}
	card := events.Card{ID: c.ID, DependsOn: c.DependsOn, Contract: events.Contract{
		Title: c.Title, Goal: c.Goal, Criteria: c.Criterion, Areas: c.Area, Labels: c.Label,
	}}
	if c.Priority != "" {
		if card.Priority, err = stories.Priority(c.Priority); err != nil {
			return usageError(err, "")
		}
	}
	if card, err = stories.Add(ctx, card); err != nil {
		return usageError(err, "")
	}
	return printResult(a, card, func() {
		a.out.Linef("Wrote %s.", card.Path)
		if c.Goal == "" || len(c.Criterion) == 0 {
			a.out.Linef("Fill in its goal and acceptance criteria.")
		}
		a.out.Linef("Queue it with `landfall story ready %s`.", wording.ShellQuote(card.ID))
	})
}

func (a *app) editBoard(ctx context.Context) (boards.Editor, error) {
	f, err := a.fleet(ctx)
	if err != nil {
		return nil, err
	}
	return authoring.EditBoard(ctx, f)
}

type storyReadyCmd struct {
	Stories []events.StoryID `arg:"" name:"story" help:"The stories to queue."`
}

func (c storyReadyCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	stopped := ledger.Read(f.Ledger, func(s *projections.State) []projections.StoryView { return c.stopped(s, a.clock.Now()) })
	cards, outcome, err := authoring.Queue(ctx, f, a.hookRunner(), c.Stories)
	if err != nil {
		return err
	}
	return printResult(a, cards, func() {
		for _, card := range cards {
			a.out.Linef("%s is %s: %s", card.ID, outcome, card.Path)
		}
		for _, view := range stopped {
			a.notef("%s stays %s until `landfall resume %s`.", view.ID, view.State, wording.ShellQuote(view.ID))
		}
	})
}

// stopped returns those of the stories that are cancelled, blocked or paused. Marking them ready does not start them.
func (c storyReadyCmd) stopped(s *projections.State, now time.Time) (views []projections.StoryView) {
	for _, id := range c.Stories {
		if st := s.Story(id); st != nil {
			switch view := s.StoryView(st, now); view.State {
			case projections.Cancelled, projections.Blocked, projections.Paused:
				views = append(views, view)
			}
		}
	}
	return views
}

type storyShowCmd struct {
	Story events.StoryID `arg:"" help:"The story."`
}

type storyResult struct {
	projections.StoryView
	explain.StoryDetail
	Commit events.SHA `json:"commit"`
}

func (c storyShowCmd) Run(ctx context.Context, a *app) error {
	state, err := a.preview(ctx)
	if err != nil {
		return err
	}
	st, err := state.FindStory(c.Story)
	if err != nil {
		return err
	}
	now := a.clock.Now()
	view := state.StoryView(st, now)
	story, err := a.openFleet.StoryDetail(ctx, explain.RefsOf(state, st))
	if err != nil {
		return err
	}
	return printResult(a, storyResult{view, story, view.Commit}, func() {
		heading, file := string(view.ID), ""
		if view.Path != "" {
			heading, file = heading+": "+view.Title, " Its file is "+view.Path+"."
		}
		a.out.Line(term.Strong, heading)
		a.out.Linef("%s, after %s and %d tokens.%s", view.State, wording.Count(view.Attempts, "attempt"), view.Tokens, file)
		if why := view.Reason; why != nil {
			a.out.Indented(2, term.Warn, fmt.Sprintf("%s, for %s: %s", why.Code, term.Age(now.Sub(why.Since)), why.Message))
			if why.Command != "" {
				a.out.Indented(2, term.Strong, "$ "+why.Command)
			}
		}
		a.printStoryDetail(story)
	})
}

func (a *app) printStoryDetail(detail explain.StoryDetail) {
	if detail.Contract.Goal != "" {
		a.out.Line(term.Strong, "\nContract")
		a.out.Indented(2, term.Normal, detail.Contract.Goal)
		for i, criterion := range detail.Contract.Criteria {
			a.out.Indented(2, term.Normal, fmt.Sprintf("%d. %s", i+1, criterion))
		}
	}
	for _, attempt := range detail.Tries {
		if attempt.Number == 0 {
			a.out.Line(term.Strong, "\nBefore the first attempt")
		} else {
			ref := cmp.Or(attempt.KeptAs, "branch "+attempt.Branch)
			a.out.Line(term.Strong, fmt.Sprintf("\nAttempt %d, on %s at %s", attempt.Number, ref, attempt.Commit.Short()))
		}
		for _, remark := range attempt.Remarks {
			a.out.Indented(2, term.Normal, remark.Kind+": "+remark.Text)
		}
	}
	if detail.Commit != "" {
		a.out.Linef("")
		a.printCandidate(detail)
	}
	if len(detail.History) > 0 {
		a.out.Line(term.Strong, "\nHistory")
		a.printHistory(detail.History)
	}
}

// printHistory lists a story's events, except the routine ones.
func (a *app) printHistory(history []events.Event) {
	var rows [][]term.Cell
	for _, e := range history {
		if !slices.Contains(routineEvents, e.Type()) {
			rows = append(rows, []term.Cell{
				{Text: fmt.Sprint(e.Seq), Tone: term.Faint}, {Text: e.Time.Local().Format(time.DateTime), Tone: term.Faint},
				{Text: explain.Describe(e), Tone: toneOf(e)},
			})
		}
	}
	a.out.Table(rows)
}

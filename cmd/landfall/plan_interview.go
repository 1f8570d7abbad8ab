package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// interactive reports whether a person is there to be asked.
func (a *app) interactive() bool {
	return !a.json && a.out.IsTerminal() && term.New(os.Stdin).IsTerminal()
}

// awaitJobs stays until some jobs of the plan stage have ended or are held.
func (a *app) awaitJobs(ctx context.Context, opts lanes.AwaitOptions) error {
	f, err := a.refreshedFleet(ctx)
	if err != nil {
		return err
	}
	opts.OnProgress = func(wait projections.Wait) { a.notef("%s…", wording.FirstLine(wait.Message)) }
	if err := lanes.AwaitJobs(ctx, f, opts); ctx.Err() == nil {
		return err
	}
	return errors.WithHint(errors.New("stopped waiting"), "what you decided stands: a daemon, or the next `landfall drive`, goes on with it")
}

// awaitPlan returns a plan once it has stopped moving.
func (a *app) awaitPlan(ctx context.Context, id events.PlanID) (explain.PlanDetail, error) {
	plan, err := a.planDetail(ctx, id)
	if err == nil {
		err = a.awaitJobs(ctx, lanes.AwaitOptions{Owns: plan.Owns, Progress: func(s *projections.State, now time.Time) *projections.Wait {
			view, _ := s.FindPlan(plan.ID, now)
			return view.Reason
		}})
	}
	if err != nil {
		return plan, err
	}
	return a.planDetail(ctx, plan.ID)
}

// interview sees a plan through its turns, puts the planner's questions to the person if there is one, and shows where that leads.
func (a *app) interview(ctx context.Context, id events.PlanID) error {
	input := bufio.NewReader(os.Stdin)
	for {
		plan, err := a.awaitPlan(ctx, id)
		if err != nil {
			return err
		}
		var answers []string
		if a.interactive() {
			answers = a.ask(ctx, input, plan.Questions)
		}
		if len(answers) == 0 {
			return printResult(a, plan, func() { a.printPlan(plan, plan.At) })
		}
		answered := events.New(events.PlanAnswered{Plan: plan.ID, Stop: plan.Asked, Answers: answers})
		if _, err := a.openFleet.AppendAsUser(ctx, answered); err != nil {
			return err
		}
	}
}

// ask returns an answer to each question, or none if the person leaves off.
func (a *app) ask(ctx context.Context, input *bufio.Reader, questions []string) (answers []string) {
	if len(questions) > 0 {
		a.out.Line(term.Faint, "\nAnswer each on one line. Ctrl-D leaves the questions for later.")
	}
	for i, question := range questions {
		a.out.Line(term.Strong, fmt.Sprintf("\n%d/%d %s", i+1, len(questions), question))
		for len(answers) == i {
			_, _ = a.out.WriteString("> ")
			_ = a.out.Flush()
			line, ok := readLine(ctx, input)
			if !ok {
				a.out.Linef("")
				return nil
			}
			if line = strings.TrimSpace(strings.ToValidUTF8(line, "")); line != "" {
				answers = append(answers, line)
			}
		}
	}
	return answers
}

// readLine reads a line, unless the input or ctx ends first.
func readLine(ctx context.Context, input *bufio.Reader) (line string, ok bool) {
	read := make(chan string, 1)
	go func() {
		defer close(read)
		if line, err := input.ReadString('\n'); err == nil {
			read <- line
		}
	}()
	select {
	case line, ok = <-read:
	case <-ctx.Done():
	}
	return line, ok
}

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

// interactive reports whether the command runs on a terminal, and so may ask questions.
func (a *app) interactive() bool {
	return !a.json && a.out.IsTerminal() && term.New(os.Stdin).IsTerminal()
}

// awaitJobs waits until the plan or retro jobs that opts selects have ended or cannot proceed. If no daemon is running,
// this process runs them.
func (a *app) awaitJobs(ctx context.Context, opts lanes.AwaitOptions) error {
	f, err := a.refreshedFleet(ctx)
	if err != nil {
		return err
	}
	opts.OnProgress = func(wait projections.Wait) { a.notef("%s…", wording.FirstLine(wait.Message)) }
	if err := lanes.AwaitJobs(ctx, f, opts); ctx.Err() == nil {
		return err
	}
	return errors.WithHint(errors.New("stopped waiting"), "your decision is recorded: a daemon, or the next `landfall drive`, continues from it")
}

// awaitPlan waits until the plan's jobs have ended or cannot proceed, and returns the plan.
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

// interview waits for the plan's turns and, on a terminal, asks the planner's questions. It repeats that until there is
// nothing to answer, and then prints the plan.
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

// ask prompts for an answer to each question. It returns none if the input ends first.
func (a *app) ask(ctx context.Context, input *bufio.Reader, questions []string) (answers []string) {
	if len(questions) > 0 {
		a.out.Line(term.Faint, "\nAnswer each on one line. Press Ctrl-D to answer them later.")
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
			line = strings.TrimSpace(strings.ToValidUTF8(line, ""))
			if line != "" {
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

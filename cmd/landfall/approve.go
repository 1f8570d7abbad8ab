package main

import (
	"context"
	"fmt"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/explain"
)

type approveCmd struct {
	Story events.StoryID `arg:"" help:"The story."`
	SHA   string         `name:"sha" help:"Refuse unless this is the commit that is waiting."`
}

func (c approveCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, onStory(c.Story, func(s *projections.State, st *projections.Story) events.Data {
		return s.ApprovalOf(st, c.SHA)
	}), a.candidatePrinter(ctx))
}

type rejectCmd struct {
	Story  events.StoryID `arg:"" help:"The story."`
	Reason string         `required:"" help:"What the worker must change. It costs the story one attempt."`
	SHA    string         `name:"sha" help:"Refuse unless this is the commit that is waiting."`
}

func (c rejectCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, onStory(c.Story, func(s *projections.State, st *projections.Story) events.Data {
		return s.RejectionOf(st, c.SHA, c.Reason)
	}), a.candidatePrinter(ctx))
}

// candidatePrinter returns a function that prints the candidate of the story that an approval or a rejection is about.
func (a *app) candidatePrinter(ctx context.Context) func(events.Event) error {
	return func(e events.Event) error {
		refs := ledger.Read(a.openFleet.Ledger, func(s *projections.State) explain.StoryRefs { return explain.RefsOf(s, s.Story(e.Story)) })
		detail, err := a.openFleet.StoryDetail(ctx, refs)
		if err == nil {
			a.printCandidate(detail)
			a.out.Linef("")
		}
		return err
	}
}

// printCandidate prints the changed files, the evidence and the verdict of a story's current candidate, if it has one.
func (a *app) printCandidate(detail explain.StoryDetail) {
	if detail.Commit == "" {
		return
	}
	a.out.Line(term.Strong, fmt.Sprintf("Candidate %s (git diff %s %s)", detail.Commit.Short(), detail.Base.Short(), detail.Commit.Short()))
	var rows [][]term.Cell
	for _, file := range detail.Files {
		rows = append(rows, []term.Cell{
			{Text: file.Path}, {Text: fmt.Sprintf("+%d", file.Added), Tone: term.Good},
			{Text: fmt.Sprintf("-%d", file.Deleted), Tone: term.Bad}, {Text: file.Mark, Tone: term.Warn},
		})
	}
	a.out.Table(rows)
	if h := detail.Handoff; h != nil {
		if h.Message != "" {
			a.out.Line(term.Strong, "Commit message")
			a.out.Indented(2, term.Normal, h.Message)
		}
		a.out.Line(term.Strong, "Evidence: "+string(h.Ground))
		a.printEvidence(h.Runs, detail.Points())
	}
	if v := detail.Verdict; v != nil {
		a.out.Line(term.Strong, "Verdict: "+string(v.Verdict))
		a.out.Indented(2, term.Normal, v.Reason)
		for _, finding := range v.Criteria {
			a.out.Indented(2, term.Normal, finding.String())
		}
		for _, remark := range v.Remarks {
			a.out.Indented(2, term.Warn, "remark: "+remark)
		}
	}
}

// printEvidence prints a handoff's runs, and what they show.
func (a *app) printEvidence(runs []events.CommandRun, points []evidence.Point) {
	for _, run := range runs {
		a.out.Indented(2, term.Normal, explain.DescribeRun(run))
	}
	printPoints(a.out, 2, points)
}

func printPoints(out *term.Printer, margin int, points []evidence.Point) {
	for _, point := range points {
		tone := term.Normal
		if point.Weak {
			tone = term.Warn
		}
		out.Indented(margin, tone, point.Text)
		out.Indented(margin+2, term.Faint, point.Detail)
	}
}

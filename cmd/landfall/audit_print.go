package main

import (
	"fmt"
	"strings"

	"landfall/events"
	"landfall/internal/term"
	"landfall/projections/evidence"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// maxOutputLines is how many lines from the end of a command's output are printed without --all.
const maxOutputLines = 8

// An auditPrinter prints a story's evidence, with the sequence number of each event in the left margin.
type auditPrinter struct {
	out *term.Printer
	explain.Audit
	all bool
}

// An event's text begins in the column auditMargin, and its details in the column auditIndent.
const (
	auditMargin = 10
	auditIndent = auditMargin + 2
)

func (p auditPrinter) event(seq events.Seq, tone term.Tone, format string, args ...any) {
	first, rest, more := strings.Cut(fmt.Sprintf(format, args...), "\n")
	p.out.Line(tone, fmt.Sprintf("%*s  %s", auditMargin-2, fmt.Sprint("#", seq), first))
	if more {
		p.out.Indented(auditIndent, tone, rest)
	}
}

func (p auditPrinter) lines(tone term.Tone, lines []explain.Line) {
	for _, line := range lines {
		p.event(line.Seq, tone, "%s", line.Text)
	}
}

func (p auditPrinter) print() {
	p.heading()
	for _, d := range p.Dispatches {
		p.out.Line(term.Strong, "\nContract")
		p.event(d.Seq, term.Normal, "dispatched on %s at %s: %s", d.Data.Base.Short(), localTime(d.Time), d.Data.Contract.Title)
		p.out.Indented(auditIndent, term.Normal, d.Data.Contract.Goal)
		for i, criterion := range d.Data.Contract.Criteria {
			p.out.Indented(auditIndent, term.Normal, fmt.Sprintf("%d. %s", i+1, criterion))
		}
	}
	for _, attempt := range p.Attempts {
		p.attempt(attempt)
	}
	if len(p.Decisions) > 0 {
		p.out.Line(term.Strong, "\nDecisions")
		for _, line := range p.Decisions {
			p.event(line.Seq, term.Normal, "%s, at %s", line.Text, localTime(line.Time))
		}
	}
	for _, train := range p.Trains {
		p.train(train)
	}
}

func (p auditPrinter) heading() {
	p.out.Line(term.Strong, fmt.Sprintf("%s: %s", p.Story.ID, p.Story.Title))
	switch l := p.Landing; {
	case l == nil:
		p.out.Line(term.Warn, "The log records no landing of it.")
	case l.Revert:
		p.out.Line(term.Warn, fmt.Sprintf("%s reverted its landing %s at %s.", l.Commit.Short(), l.Candidate.Short(), localTime(l.Time)))
	default:
		p.out.Line(term.Good, fmt.Sprintf("Landed as %s at %s, after %s, with %s evidence.",
			l.Commit.Short(), localTime(l.Time), wording.Count(l.Attempts, "attempt"), l.Ground))
	}
	if l := p.Landing; l != nil && l.Moved != "" {
		p.out.Line(term.Normal, "The base has since been rewritten, and has its change in "+l.Moved.Short()+".")
	}
	if p.RevertedBy != nil {
		p.out.Line(term.Warn, fmt.Sprintf("Reverted by %s at %s.", p.RevertedBy.Commit.Short(), localTime(p.RevertedBy.Time)))
	}
	if why := p.Story.Reason; why != nil {
		p.out.Line(term.Warn, fmt.Sprintf("It is now %s: %s", p.Story.State, wording.FirstLine(why.Message)))
	}
}

func (p auditPrinter) attempt(a explain.AuditAttempt) {
	p.out.Line(term.Strong, fmt.Sprintf("\nAttempt %d", a.Number))
	for _, r := range a.Receipts {
		p.event(r.Seq, term.Normal, "%s", explain.Describe(events.New(r.Data)))
		p.out.Indented(auditIndent, term.Faint, "at "+r.Data.Head.Short()+"; "+describeTurn(r.Data.Turn))
		p.labelled(term.Faint, "the worker's note", r.Data.Answer.Note)
		p.labelled(term.Warn, "the worker's warning", r.Data.Answer.Warning)
	}
	if r := a.Refusal; r != nil {
		p.event(r.Seq, term.Bad, "refused: %s", strings.Join(r.Data.Defects, "\n"))
		p.runs(r.Data.Runs...)
	}
	if h := a.Handoff; h != nil {
		p.event(h.Seq, term.Normal, "%s", explain.Describe(events.New(h.Data)))
		p.labelled(term.Normal, "commit message", h.Data.Message)
		p.labelled(term.Normal, "writes", p.list(h.Data.Writes))
		p.labelled(term.Warn, "protected", p.list(h.Data.Protected))
		printPoints(p.out, auditIndent, evidence.Points(h.Data))
		p.runs(h.Data.Runs...)
	}
	if v := a.Verdict; v != nil {
		p.event(v.Seq, term.Normal, "verdict %s on %s: %s", v.Data.Verdict, v.Data.Commit.Short(), v.Data.Reason)
		p.out.Indented(auditIndent, term.Faint, describeTurn(v.Data.Turn))
		for _, finding := range v.Data.Criteria {
			p.out.Indented(auditIndent, term.Normal, finding.String())
		}
		for _, remark := range v.Data.Remarks {
			p.labelled(term.Warn, "remark", remark)
		}
	}
	p.lines(term.Warn, a.Incidents)
}

func (p auditPrinter) labelled(tone term.Tone, label, text string) {
	if text != "" {
		p.out.Indented(auditIndent, tone, label+": "+text)
	}
}

func (p auditPrinter) list(items []string) string {
	if p.all {
		return strings.Join(items, ", ")
	}
	return wording.List(items)
}

func describeTurn(turn events.Turn) string {
	var used []string
	for _, model := range turn.Usage {
		used = append(used, fmt.Sprintf("%d tokens of %s", model.Tokens(), model.Model))
	}
	if len(used) == 0 {
		used = []string{"usage unknown"}
	}
	return fmt.Sprintf("%s on the %s bridge, %s", turn.Role, turn.Bridge, strings.Join(used, ", "))
}

func (p auditPrinter) runs(runs ...events.CommandRun) {
	for _, run := range runs {
		p.out.Indented(auditIndent, resultTone(run.Result), explain.DescribeRun(run))
		p.output(run)
	}
}

func (p auditPrinter) output(run events.CommandRun) {
	text, loaded := p.Outputs[run.Output]
	if !loaded || !p.all && run.Excerpt != "" {
		text = run.Excerpt
	}
	lines := strings.Split(strings.TrimSpace(term.SanitizeOutput([]byte(text))), "\n")
	if !p.all && len(lines) > maxOutputLines {
		if run.Excerpt != "" { // It begins with the failure.
			lines = append(lines[:maxOutputLines], "[…]")
		} else {
			lines = append([]string{"[…]"}, lines[len(lines)-maxOutputLines:]...)
		}
	}
	p.out.Indented(auditIndent+2, term.Faint, strings.TrimSpace("$ "+run.Command+"\n"+strings.Join(lines, "\n")))
}

func (p auditPrinter) train(t explain.AuditTrain) {
	p.out.Line(term.Strong, fmt.Sprintf("\nTrain %s", t.Data.Train))
	var cars []string
	for _, car := range t.Data.Cars {
		cars = append(cars, string(car.Story))
	}
	p.event(t.Seq, term.Normal, "built on %s with %s", t.Data.Base.Commit.Short(), strings.Join(cars, ", "))
	steps := t.Steps
	_, deciding := p.Evidence()
	for _, gate := range t.Gates {
		for len(steps) > 0 && steps[0].Seq < gate.Seq {
			p.lines(term.Normal, steps[:1])
			steps = steps[1:]
		}
		p.event(gate.Seq, term.Normal, "%s", explain.Describe(events.New(gate.Data)))
		switch decides := deciding != nil && deciding.Seq == gate.Seq; {
		case decides && gate.Original != nil:
			p.runs(*gate.Original)
		case decides || gate.Data.Result != events.Green:
			p.output(gate.Data.CommandRun)
		}
	}
	p.lines(term.Normal, steps)
	if swap := t.Swap; swap != nil {
		p.event(swap.Seq, term.Good, "moved the base from %s to %s at %s", swap.Data.From.Short(), swap.Data.To.Commit.Short(), localTime(swap.Time))
	}
}

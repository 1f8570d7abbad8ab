package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/term"
	"landfall/projections"
	"landfall/projections/report"
	"landfall/projections/wording"
)

// maxSpendRows is how many stories' spending a report lists without --all.
const maxSpendRows = 10

type reportCmd struct {
	Since    string `default:"24h" placeholder:"TIME" help:"The start of the period, such as 12h, 7d, 18:00 or 2026-03-14. Default: 24h."`
	Markdown bool   `help:"Print the report as Markdown."`
	All      bool   `help:"List the spending of every story."`
}

func (c reportCmd) Run(ctx context.Context, a *app) error {
	if c.Markdown && a.json {
		return usageError(errors.New("a report is either Markdown or JSON"), "leave out --markdown or --json")
	}
	since, err := past.parseTime(c.Since, a.clock.Now())
	if err != nil {
		return err
	}
	state, err := a.preview(ctx)
	if err != nil {
		return err
	}
	r := report.Build(state, since, a.clock.Now())
	return printResult(a, r, func() {
		title := fmt.Sprintf("From %s to %s", localTime(r.Since), localTime(r.Until))
		sections := []reportSection{landedSection(r), spendSection(r, c.All), testTimeSection(r)}
		if len(r.Tests.Flaky) > 0 {
			sections = append(sections, flakySection(r))
		}
		sections = append(sections, hoursSection("Where the hours went", "Summed over the stories that were dispatched or stopped.", r.Hours))
		if len(r.GivenUpReverts) > 0 {
			sections = slices.Insert(sections, 1, givenUpSection(r))
		}
		if len(r.Held) > 0 {
			sections = append(sections, hoursSection("What held up the fleet", "Elapsed time in which a whole stage could start no job.", r.Held))
		}
		if c.Markdown {
			a.printMarkdown(title, append([]reportSection{attentionSection(r)}, sections...))
		} else {
			a.printReport(title, r, sections)
		}
	})
}

// A reportSection is a heading, an introductory sentence and some tables. The first row of each table is its column
// headings. Text from users and agents appears only in the tables.
type reportSection struct {
	title, intro string
	tables       [][][]term.Cell
}

// addTable adds a table, unless it has only its headings.
func (s *reportSection) addTable(rows [][]term.Cell) {
	if len(rows) > 1 {
		s.tables = append(s.tables, rows)
	}
}

const nothingNeedsAPerson = "Nothing needs a person."

func attentionSection(r report.Report) reportSection {
	s := reportSection{title: "Needs a person"}
	rows := [][]term.Cell{headings("what", "reason", "for", "why", "command")}
	for _, item := range r.Attention {
		rows = append(rows, cells(cmp.Or(string(item.Story), item.Subject, string(item.Stage), "the fleet"), string(item.Code),
			term.Age(r.Until.Sub(item.Since)), wording.FirstLine(item.Message), item.Command))
	}
	s.addTable(rows)
	if len(s.tables) == 0 {
		s.intro = nothingNeedsAPerson
	}
	return s
}

func landedSection(r report.Report) reportSection {
	const titleWidth = 40
	s := reportSection{title: "Landed", intro: "No story landed."}
	if r.Landings > 0 {
		s.intro = fmt.Sprintf("%s, %d at the first attempt (%d%%). The weakest evidence is first.",
			wording.Count(r.Landings, "story"), r.FirstAttempt, 100*r.FirstAttempt/r.Landings)
	}
	rows := [][]term.Cell{headings("story", "commit", "ground", "attempts", "title", "worth a look")}
	for _, l := range r.Landed {
		row := cells(string(l.Story), l.Commit.Short(), string(l.Ground), fmt.Sprint(l.Attempts), term.Clip(l.Title, titleWidth))
		if l.Revert {
			row[2].Text, row[3].Text = "reverts "+l.Candidate.Short(), ""
		}
		rows = append(rows, append(row, term.Cell{Text: landingRemarks(l.Landing), Tone: term.Warn}))
	}
	s.addTable(rows)
	return s
}

func givenUpSection(r report.Report) reportSection {
	s := reportSection{title: "Reverts that were given up", intro: "These changes are still on the base, and a release ships them."}
	rows := [][]term.Cell{headings("story", "landing", "given up by", "at")}
	for _, g := range r.GivenUpReverts {
		rows = append(rows, cells(string(g.Story), g.Landing.Short(), string(g.By), localTime(g.Time)))
	}
	s.addTable(rows)
	return s
}

// landingRemarks lists what a reader may want to check about a landing.
func landingRemarks(l projections.Landing) string {
	var remarks []string
	for _, concern := range l.Concerns {
		remarks = append(remarks, concern.Text)
	}
	if l.ApprovedBy != "" {
		remarks = append(remarks, "approved by "+string(l.ApprovedBy))
	}
	return strings.Join(remarks, "; ")
}

func spendSection(r report.Report, all bool) reportSection {
	s := reportSection{title: "Tokens and cost", intro: "No agent ran."}
	if len(r.ByRole) > 0 {
		s.intro = fmt.Sprintf("Tokens: %s. Cost: %s.", tokensOf(r.Spend), costOf(r.Spend))
	}
	if n := r.Spend.UnknownTurns; n > 0 {
		s.intro += fmt.Sprintf(" %s reported no usage.", wording.Count(n, "turn"))
	}
	table := func(by string, shares []report.Share) [][]term.Cell {
		rows := [][]term.Cell{headings(by, "tokens", "cost")}
		for _, share := range shares {
			rows = append(rows, cells(cmp.Or(share.Name, "(no story)"), tokensOf(share.Spend), costOf(share.Spend)))
		}
		return rows
	}
	s.addTable(table("role", r.ByRole))
	s.addTable(table("model", r.ByModel))
	if more := len(r.ByStory) - maxSpendRows; !all && more > 0 {
		s.addTable(append(table("story", r.ByStory[:maxSpendRows]), headings(fmt.Sprintf("and %d more", more), "", "")))
	} else {
		s.addTable(table("story", r.ByStory))
	}
	return s
}

// describeSum qualifies a sum that may be incomplete, so that an unknown amount is never shown as zero.
func describeSum(sum string, anyKnown, allKnown bool) string {
	switch {
	case allKnown:
		return sum
	case anyKnown:
		return "at least " + sum
	default:
		return "unknown"
	}
}

func tokensOf(s projections.Spend) string {
	return describeSum(fmt.Sprint(s.Tokens), s.Tokens > 0, s.UnknownTurns == 0)
}

func costOf(s projections.Spend) string {
	return describeSum(fmt.Sprintf("$%.2f", s.CostUSD), s.Tokens > s.UnpricedTokens, s.UnknownTurns == 0 && s.UnpricedTokens == 0)
}

func hoursSection(title, intro string, times []report.TimeSpent) reportSection {
	s := reportSection{title: title, intro: intro}
	var total int64
	for _, spent := range times {
		total += spent.WallMS
	}
	rows := [][]term.Cell{headings("on", "time", "share")}
	for _, spent := range times {
		doing := "waiting: "
		if spent.Working {
			doing = "working: "
		}
		rows = append(rows, cells(doing+string(spent.Code), roughTime(spent.WallMS), percent(spent.WallMS, total)))
	}
	s.addTable(rows)
	if len(s.tables) == 0 {
		s.intro = "No story was under way."
	}
	return s
}

func (a *app) printReport(title string, r report.Report, sections []reportSection) {
	a.out.Line(term.Faint, title+"\n")
	a.printAttention(r.Attention, r.Until)
	if len(r.Attention) == 0 {
		a.out.Line(term.Good, nothingNeedsAPerson+"\n")
	}
	for i, s := range sections {
		if i > 0 {
			a.out.Linef("")
		}
		a.out.Line(term.Strong, s.title)
		a.out.Indented(2, term.Normal, s.intro)
		for _, table := range s.tables {
			a.out.Linef("")
			a.out.Table(table)
		}
	}
}

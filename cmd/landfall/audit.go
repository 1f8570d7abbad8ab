package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/audit"
	"landfall/lanes/fleet"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// maxOtherCommits is how many of the commits that Landfall did not land are listed without --all.
const maxOtherCommits = 20

type auditCmd struct {
	StoryOrCommit string `arg:"" optional:"" name:"story|sha" help:"A story, a landing commit, or any commit that a landing merged."`
	Verify        bool   `help:"Check the whole log for damage, and against the rules and git."`
	Rerun         bool   `help:"Run the landing's tests again, and compare the results with the recorded ones."`
	All           bool   `help:"Do not shorten output or lists."`
}

func (c auditCmd) Run(ctx context.Context, a *app) error {
	switch {
	case c.Verify && (c.StoryOrCommit != "" || c.Rerun):
		return usageError(errors.New("--verify checks the whole log, and takes no story, commit or --rerun"), "run `landfall audit --verify`")
	case c.Verify:
		return c.verify(ctx, a)
	case c.StoryOrCommit == "":
		return usageError(errors.New("there is nothing to audit"), "name a story or a commit, or check the whole log with `landfall audit --verify`")
	}
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	query, err := c.query(ctx, f)
	if err != nil {
		return err
	}
	evidence, err := audit.Explain(ctx, f, query)
	if err != nil {
		return err
	}
	if c.Rerun {
		return a.rerun(ctx, query, evidence)
	}
	return printResult(a, evidence, func() { auditPrinter{a.out, evidence, c.All}.print() })
}

// query resolves the argument to a story or a landing. It also finds a story that was committed or changed after the
// log last recorded the board.
func (c auditCmd) query(ctx context.Context, f *fleet.Fleet) (explain.AuditQuery, error) {
	query, err := audit.QueryFor(ctx, f, c.StoryOrCommit)
	if err == nil && (query.Landing != nil || c.Rerun) {
		return query, nil
	}
	// If the base cannot be read, the answer from the log alone is used.
	if state, previewErr := f.PreviewForDisplay(ctx); previewErr == nil {
		if st := state.Story(events.StoryID(c.StoryOrCommit)); st != nil {
			return explain.QueryAudit(state, st, "", f.Clock.Now()), nil
		}
	}
	return query, err
}

func (c auditCmd) verify(ctx context.Context, a *app) error {
	f, err := a.fleetWithoutState(ctx)
	if err != nil {
		return err
	}
	found, err := audit.Verify(ctx, f)
	if err == nil {
		err = printResult(a, found, func() { a.printFindings(found, c.All) })
	}
	if err != nil || len(found.Faults) == 0 {
		return err
	}
	first := found.Faults[0]
	return errors.WithHint(errors.Newf("%s", first.Message), map[audit.FindingKind]string{
		audit.FindingLog:     "run `landfall restore FILE` to go back to a backup, or `landfall restore --salvage` to keep what is intact",
		audit.FindingBlob:    "run `landfall restore FILE` to go back to a backup, or `landfall restore --salvage` to accept the loss",
		audit.FindingPromise: "read the events around it with `landfall events`, and keep a copy with `landfall backup`",
		audit.FindingLanding: "put " + found.Base + " back (see `git reflog`), or see what `landfall status` offers for the story",
		audit.FindingBranch:  "put the branch back with `git branch --force BRANCH COMMIT`",
	}[first.Kind])
}

func (a *app) printFindings(found audit.Findings, all bool) {
	if n := len(found.Others); n > 0 {
		a.out.Line(term.Strong, fmt.Sprintf("%s on %s that Landfall did not land", wording.Count(n, "commit"), found.Base))
		var rows [][]term.Cell
		for _, other := range found.Others {
			row := cells(other.Commit.Short(), other.Subject)
			if other.Gap > 0 {
				row[1].Text += fmt.Sprintf(" (landed in lost events: see the gap at event %d)", other.Gap)
			}
			rows = append(rows, row)
		}
		if !all && n > maxOtherCommits {
			rows = append(rows[:maxOtherCommits], []term.Cell{{}, {Text: fmt.Sprintf("and %d older: list them with --all", n-maxOtherCommits), Tone: term.Faint}})
		}
		a.out.Table(rows)
		a.out.Linef("")
	}
	for _, note := range found.Notes {
		a.out.Line(term.Warn, "note: "+note.Message)
	}
	for _, fault := range found.Faults {
		a.out.Line(term.Bad, "fault: "+fault.Message)
	}
	if found.Dropped > 0 {
		a.out.Linef("Not checked: %s that `landfall gc` dropped.", wording.Count(found.Dropped, "transcript"))
	}
	checked := fmt.Sprintf("Checked %s, %s and %s: ",
		wording.Count(int(found.Events), "event"), wording.Count(found.Blobs, "blob"), wording.Count(found.Landings, "landing"))
	if len(found.Faults) > 0 {
		a.out.Line(term.Bad, checked+wording.Count(len(found.Faults), "fault")+".")
	} else {
		a.out.Line(term.Good, checked+"no fault.")
	}
}

// rerun repeats the test runs of a landing, and fails if any result differs from the recorded one.
func (a *app) rerun(ctx context.Context, query explain.AuditQuery, evidence explain.Audit) error {
	reruns, err := audit.Rerun(ctx, a.openFleet, query, evidence, a.announceSlowStep)
	if err != nil {
		return err
	}
	var differing []audit.Repetition
	rows := [][]term.Cell{headings("run", "commit", "recorded", "now", "")}
	for _, r := range reruns {
		verdict := term.Cell{Text: "agrees", Tone: term.Good}
		if !r.Agrees {
			verdict, differing = term.Cell{Text: "differs", Tone: term.Bad}, append(differing, r)
		}
		row := cells(string(r.Recorded.Purpose), r.Recorded.Commit.Short(), string(r.Recorded.Result), string(r.Repeated.Result))
		if m := r.Mutant; m != nil {
			row = cells(fmt.Sprintf("mutant of %s:%d", m.Path, m.Line), r.Recorded.Commit.Short(), string(m.Result), cmp.Or(string(r.MutantNow), "not tried"))
		}
		rows = append(rows, append(row, verdict))
	}
	err = printResult(a, reruns, func() {
		a.out.Table(rows)
		for _, r := range differing {
			if r.Mutant != nil {
				continue
			}
			a.out.Line(term.Strong, "\n"+explain.DescribeRun(r.Repeated))
			a.out.Indented(2, term.Faint, term.SanitizeOutput([]byte(r.Repeated.Excerpt)))
		}
	})
	if err != nil || len(differing) == 0 {
		return err
	}
	return errors.WithHint(errors.Newf("%d of %s gave a different result", len(differing), wording.Count(len(reruns), "run")),
		"the same commands ran on the same commits, so look for a flaky test or for what has changed on this machine")
}

package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/tagname"
	"landfall/internal/term"
	"landfall/lanes/ledger"
	"landfall/lanes/release"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

type releaseCmd struct {
	Status  releaseStatusCmd  `cmd:"" default:"1" help:"Show what a release would contain, and how the last one went."`
	Approve releaseApproveCmd `cmd:"" help:"Approve the head of the base branch for release. Any later commit voids the approval."`
	Cancel  releaseCancelCmd  `cmd:"" help:"Withdraw an approval, or dismiss a failed release or tag without trying it again."`
	Tag     releaseTagCmd     `cmd:"" help:"Tag the last release, or try its tag again. Nothing is deployed."`
	Logs    releaseLogsCmd    `cmd:"" help:"Print the output of the last release's deploy, smoke and rollback commands."`
}

// A releaseResult is the state of the release, with the commits that it would contain.
type releaseResult struct {
	projections.ReleaseView
	Batch projections.Batch `json:"batch"`
	Notes string            `json:"notes"`
}

func (a *app) readRelease(ctx context.Context, view projections.ReleaseView) (releaseResult, error) {
	if file, err := a.openFleet.Config(); err == nil && file.Release != view.Settings {
		a.notef("[release] in %s has changed: the change takes effect when drive next starts.", config.FileName)
	}
	batch, err := a.openFleet.ReleaseBatch(ctx, view)
	return releaseResult{view, batch, batch.Notes()}, err
}

type releaseStatusCmd struct{}

func (releaseStatusCmd) Run(ctx context.Context, a *app) error {
	state, err := a.preview(ctx)
	if err != nil {
		return err
	}
	r, err := a.readRelease(ctx, state.ReleaseView(a.clock.Now()))
	if err != nil {
		return err
	}
	return printResult(a, r, func() {
		a.printBatch(r)
		a.printPromotion(r.Last)
		if r.Gap != nil && r.Batch.Unfinished {
			a.out.Line(term.Warn, fmt.Sprintf("Events were lost, and nothing shows that the promotion of %s to %s finished: "+
				"find out what is deployed before you approve again.", r.Batch.Tip.Short(), r.Settings.Branch))
		}
		a.printReleaseState(r)
	})
}

func (a *app) printBatch(r releaseResult) {
	since := "the first release"
	if r.Batch.Previous != "" {
		since = "since " + r.Batch.Previous.Short()
	} else if r.Batch.SinceTag != "" {
		since += ", since " + r.Batch.SinceTag
	}
	a.out.Line(term.Strong, fmt.Sprintf("%s at %s, for %s: %s and %s (%s)", r.Base, r.Head.Short(), r.Settings.Branch,
		wording.Count(len(r.Batch.Stories), "story"), wording.Count(len(r.Batch.Commits), "other commit"), since))
	if r.Batch.Tag != "" && r.Batch.TagConflict == "" {
		a.out.Linef("To be tagged %s", r.Batch.Tag)
	}
	if r.Notes != "" {
		a.out.Linef("\n%s", r.Notes)
	}
	a.out.Linef("")
}

func (a *app) printPromotion(p *projections.Promotion) {
	if p == nil {
		return
	}
	a.out.Line(term.Strong, fmt.Sprintf("Last promotion: %s, begun %s ago, approved by %s", p.Commit.Short(), term.Age(a.clock.Since(p.Began)), p.ApprovedBy))
	for _, result := range p.Results {
		a.out.Indented(2, resultTone(result.Result), explain.DescribeStep(result))
	}
	if p.TagState == projections.TagMade {
		a.out.Indented(2, term.Good, "tagged "+p.Tag)
	}
	a.out.Linef("")
}

func (a *app) printReleaseState(r releaseResult) {
	if r.Reason == nil {
		a.out.Line(term.Good, r.Head.Short()+" is released.")
		return
	}
	a.out.Indented(0, term.Warn, r.Reason.Message)
	if err := release.CheckBatch(r.ReleaseView, r.Batch); err != nil {
		a.out.Line(term.Bad, err.Error())
		a.out.Indented(2, term.Normal, errors.FlattenHints(err))
	} else if r.Reason.Command != "" {
		a.out.Indented(2, term.Strong, r.Reason.Command)
	}
	if r.Reason.Code == projections.WaitCode(events.ReasonTagFailed) {
		a.out.Indented(2, term.Normal, "or add another name to that, or give the tag up with `landfall release cancel`")
	} else if r.State == projections.ReleaseEscalated {
		a.out.Indented(2, term.Normal, "or read `landfall release logs`, or dismiss it with `landfall release cancel`")
	}
}

type releaseApproveCmd struct {
	SHA   string  `arg:"" optional:"" name:"sha" help:"Refuse unless this is the head of the base branch."`
	Tag   *string `placeholder:"NAME" xor:"tag" help:"Tag the release with this name, in place of the one that release.tag gives."`
	NoTag bool    `xor:"tag" help:"Do not tag this release."`
}

func (c releaseApproveCmd) Run(ctx context.Context, a *app) error {
	if c.NoTag {
		c.Tag = new("")
	} else if c.Tag != nil {
		if err := checkTagName(*c.Tag); err != nil {
			return err
		}
	}
	var r releaseResult
	return a.submitAndPrint(ctx, func(s *projections.State) (_ events.Event, err error) {
		approval, view := s.ReleaseApproval(c.SHA), s.ReleaseView(a.clock.Now())
		view.ChosenTag = cmp.Or(c.Tag, view.ChosenTag)
		if err = a.openFleet.CheckReleaseNotRelocated(s.Policy); err == nil {
			r, err = a.readRelease(ctx, view)
		}
		if err == nil {
			err = release.CheckBatch(r.ReleaseView, r.Batch)
		}
		approval.Tag = r.Batch.Tag
		return events.New(approval), err
	}, func(events.Event) error {
		a.printBatch(r)
		return nil
	})
}

func checkTagName(name string) error {
	if err := tagname.Check(name); err != nil {
		return usageError(err, "")
	}
	return nil
}

type releaseTagCmd struct {
	Name string `arg:"" optional:"" help:"The tag's name. By default, the one that failed."`
}

func (c releaseTagCmd) Run(ctx context.Context, a *app) error {
	if err := checkTagName(c.Name); c.Name != "" && err != nil {
		return err
	}
	return a.submitAndPrint(ctx, func(s *projections.State) (events.Event, error) {
		request := s.Release.TagRequest(c.Name)
		e := events.New(request)
		if err := s.Check(e); err != nil {
			return e, err
		}
		return e, release.CheckTag(ctx, a.openFleet.Repo, a.openFleet.Refs, s.Policy.Remote, request.Tag, request.Commit)
	}, nil)
}

type releaseCancelCmd struct{}

func (releaseCancelCmd) Run(ctx context.Context, a *app) error {
	return a.submitAndPrint(ctx, func(s *projections.State) (events.Event, error) { return events.New(s.Release.Cancellation()), nil }, nil)
}

type releaseLogsCmd struct{}

// A stepOutput is what one of the release's commands printed.
type stepOutput struct {
	events.StepResult
	Text string `json:"text"`
}

func (releaseLogsCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	last := ledger.Read(f.Ledger, func(s *projections.State) *projections.Promotion { return s.ReleaseView(a.clock.Now()).Last })
	if last == nil {
		return errors.WithHint(errors.New("nothing has been promoted yet"), "see what can be released with `landfall release status`")
	}
	if len(last.Results) == 0 {
		a.notef("No command of the promotion of %s has finished.", last.Commit.Short())
	}
	for _, result := range last.Results {
		text, err := f.Log.Blob(ctx, result.Output)
		if err != nil {
			return err
		}
		if err := printResult(a, stepOutput{result, string(text)}, func() {
			a.out.Line(term.Strong, fmt.Sprintf("== %s: %s", last.Commit.Short(), explain.DescribeStep(result)))
			a.out.Indented(0, term.Normal, term.SanitizeOutput(text))
		}); err != nil {
			return err
		}
	}
	return nil
}

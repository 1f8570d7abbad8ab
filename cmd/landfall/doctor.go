package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/config"
	"landfall/internal/term"
	"landfall/lanes/doctor"
	"landfall/projections/wording"
)

type doctorCmd struct{}

type doctorResult struct {
	OK     bool               `json:"ok"`
	Checks []doctor.Diagnosis `json:"checks"`
}

func (doctorCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	var result doctorResult
	counts := map[doctor.Health]int{}
	err = doctor.Check(ctx, repo, a.clock, a.announceSlowStep, func(found doctor.Diagnosis) {
		result.Checks = append(result.Checks, found)
		counts[found.Health]++
		if !a.json {
			a.printDiagnosis(found)
		}
	})
	if ctx.Err() != nil {
		return errors.Wrap(ctx.Err(), "the checks were stopped")
	}
	result.OK = err == nil
	reportErr := printResult(a, result, func() {
		if result.OK {
			a.out.Line(term.Good, "\nReady to drive.")
		} else {
			a.out.Line(term.Bad, "\n"+wording.Count(counts[doctor.Failed], "check")+" failed. Run `landfall doctor` again after the fix.")
		}
	})
	if errors.Is(err, config.ErrInvalid) {
		return usageError(errors.Newf("nothing can run until %s and its base branch are valid", config.FileName), "")
	} else if err != nil {
		return errReported
	}
	return reportErr
}

// printDiagnosis prints one check's result and flushes it, because the next check may take as long as the project's
// tests.
func (a *app) printDiagnosis(found doctor.Diagnosis) {
	const margin = len("warning  confinement  ")
	tone := map[doctor.Health]term.Tone{doctor.Warning: term.Warn, doctor.Failed: term.Bad, doctor.Skipped: term.Faint}[found.Health]
	first, rest, more := strings.Cut(strings.TrimSpace(found.Message), "\n")
	a.out.Line(tone, fmt.Sprintf("%-8s %-12s %s", found.Health, found.Check, first))
	if more {
		a.out.Indented(margin, term.Faint, term.SanitizeOutput([]byte(rest)))
	}
	if found.Fix != "" {
		a.out.Indented(margin, term.Strong, "fix: "+found.Fix)
	}
	_ = a.out.Flush()
}

package evidence

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections/wording"
)

// largeChange is how many changed lines of code make a change worth a look by their number alone.
const largeChange = 500

// A ConcernKind is a way in which a landing's evidence can be weak.
type ConcernKind string

// The kinds of concern.
const (
	ConcernLostTests    ConcernKind = "lost-tests"
	ConcernNoKill       ConcernKind = "no-mutant-killed"
	ConcernOldTests     ConcernKind = "old-tests-fail"
	ConcernWarning      ConcernKind = "worker-warning"
	ConcernRemark       ConcernKind = "judge-remark"
	ConcernSurvivors    ConcernKind = "mutants-survive"
	ConcernLarge        ConcernKind = "large-change"
	ConcernUntestedCode ConcernKind = "untested-code"
	ConcernNoMutants    ConcernKind = "no-mutants"
	ConcernRemoved      ConcernKind = "removed-tests"
	ConcernChangedTests ConcernKind = "changed-tests"
	ConcernCaveats      ConcernKind = "caveats"
)

// Weight says how much a kind of concern makes a landing worth a look.
func (k ConcernKind) Weight() int {
	switch k {
	case ConcernLostTests, ConcernNoKill, ConcernOldTests:
		return 30
	case ConcernWarning, ConcernRemark, ConcernUntestedCode:
		return 15
	case ConcernNoMutants:
		return 12
	case ConcernSurvivors, ConcernLarge:
		return 10
	case ConcernRemoved:
		return 5
	case ConcernChangedTests:
		return 2
	default:
		return 1
	}
}

// A Concern is one reason to look at a landing, in a few words.
type Concern struct {
	Kind ConcernKind `json:"kind"`
	Text string      `json:"text"`
}

// ConcernsOfWorker returns the concern that a worker has raised, if any.
func ConcernsOfWorker(a events.WorkerAnswer) []Concern {
	if a.Warning == "" {
		return nil
	}
	return []Concern{{ConcernWarning, "the worker warns: " + wording.FirstLine(a.Warning)}}
}

// ConcernsOfJudge returns the concern that a judge has raised, if any.
func ConcernsOfJudge(a events.JudgeAnswer) []Concern {
	if len(a.Remarks) == 0 {
		return nil
	}
	text := "the judge remarks: " + wording.FirstLine(a.Remarks[0])
	if more := len(a.Remarks) - 1; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return []Concern{{ConcernRemark, text}}
}

// ConcernOfLost returns the concern about tests that no longer run.
func ConcernOfLost(lost events.LostTests) Concern {
	return Concern{ConcernLostTests, "loses " + wording.Count(lost.Count, "existing test")}
}

// WithHandoff returns the concerns that agents have raised, and those of a handoff in place of any earlier handoff's.
func WithHandoff(earlier []Concern, h events.Handoff) []Concern {
	all := slices.DeleteFunc(earlier, func(c Concern) bool { return c.Kind != ConcernWarning && c.Kind != ConcernRemark })
	add := func(kind ConcernKind, text string) { all = append(all, Concern{kind, text}) }
	if h.Lost.Count > 0 {
		all = append(all, ConcernOfLost(h.Lost))
	}
	switch m := h.Mutation; {
	case m == nil:
	case len(m.With(events.MutantKilled))+len(m.With(events.MutantSurvived)) == 0:
		add(ConcernNoMutants, DescribeMutation(*m))
	case len(m.With(events.MutantKilled)) == 0:
		add(ConcernNoKill, DescribeMutation(*m))
	case len(m.With(events.MutantSurvived)) > 0:
		add(ConcernSurvivors, DescribeMutation(*m))
	}
	if _, fail := failingOldTests(h); fail {
		add(ConcernOldTests, "existing tests fail as they were")
	}
	if h.Lines >= largeChange {
		add(ConcernLarge, fmt.Sprintf("changes %d lines of code", h.Lines))
	}
	if h.Ground == events.GateOnly && h.Lines > 0 {
		add(ConcernUntestedCode, "changes code with no failing test")
	}
	if h.Removed.Count > 0 {
		add(ConcernRemoved, "removes or renames "+wording.Count(h.Removed.Count, "passing test"))
	}
	if len(h.ChangedTests) > 0 {
		add(ConcernChangedTests, "changes "+wording.Count(len(h.ChangedTests), "existing test")+": "+wording.List(h.ChangedTests))
	}
	if len(h.Caveats) > 0 {
		add(ConcernCaveats, wording.Count(len(h.Caveats), "caveat"))
	}
	return all
}

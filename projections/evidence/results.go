package evidence

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections/wording"
)

const (
	// maxListed bounds the tests that an event names, and maxWithOutput those whose output it holds.
	maxListed     = 20
	maxWithOutput = 5
	// maxOutput bounds the output of one test in an event or a message.
	maxOutput = 1 << 10
)

// A testKey is what makes two results the same test. The file is left out, so a test can move within its package.
type testKey struct{ suite, name string }

func keyOf(t events.Test) testKey { return testKey{t.Suite, t.Name} }

// outcomeCounts counts the results that have one name.
type outcomeCounts struct{ passed, failed, skipped int }

func (c outcomeCounts) ran() int { return c.passed + c.failed }

// An index is a multiset of results.
type index struct {
	counts map[testKey]outcomeCounts
	// failures holds the first failure of each test and, under an empty name, of each file or suite that was not loaded.
	failures map[testKey]events.TestResult
	// anyNotLoaded is the first result that was not loaded.
	anyNotLoaded *events.TestResult
}

func indexOf(results []events.TestResult) index {
	x := index{counts: make(map[testKey]outcomeCounts, len(results)), failures: map[testKey]events.TestResult{}}
	for i, r := range results {
		key := keyOf(r.Test)
		c := x.counts[key]
		switch r.Outcome {
		case events.TestPassed:
			c.passed++
		case events.TestSkipped:
			c.skipped++
		default:
			if c.failed++; c.failed == 1 {
				x.failures[key] = r
			}
			if r.Outcome == events.TestNotLoaded && x.anyNotLoaded == nil {
				x.anyNotLoaded = &results[i]
			}
		}
		x.counts[key] = c
	}
	return x
}

func (x index) of(t events.Test) outcomeCounts { return x.counts[keyOf(t)] }

// resultOf returns the worst result of a test. One that is missing from a run in which something was not loaded counts as
// not loaded, since one such file stops some runners altogether.
func (x index) resultOf(t events.Test) events.TestResult {
	r := events.TestResult{Test: t, Outcome: events.TestGone}
	switch c := x.of(t); {
	case c.failed > 0:
		r.Outcome, r.Output = events.TestFailed, x.failures[keyOf(t)].Output
	case c.skipped > 0:
		r.Outcome = events.TestSkipped
	case c.passed > 0:
		r.Outcome = events.TestPassed
	case x.anyNotLoaded != nil:
		cause, known := x.failures[testKey{suite: t.Suite}]
		if !known {
			cause = *x.anyNotLoaded
		}
		r.Outcome, r.Output = events.TestNotLoaded, cause.Output
	}
	return r
}

// Lost returns the tests that passed before and do not after, or failed before and do not run after, each with its
// result after. A name that repeats is returned once for each time that it is missing.
func Lost(before, after events.TestReport) (lost []events.TestResult) {
	was, now := indexOf(before.Results), indexOf(after.Results)
	seen := make(map[testKey]int, len(was.counts))
	for _, r := range before.Results {
		had, has := was.of(r.Test).passed, now.of(r.Test).passed
		if had == 0 {
			had, has = 1, now.of(r.Test).ran()
		}
		if !hasRun(r) {
			continue
		}
		if seen[keyOf(r.Test)]++; seen[keyOf(r.Test)] <= had-has {
			result := now.resultOf(r.Test)
			if result.Outcome == events.TestPassed {
				result.Outcome = events.TestGone // Another test of that name remains.
			}
			lost = append(lost, result)
		}
	}
	return lost
}

// gained returns the tests that run after and did not before.
func gained(before, after events.TestReport) []events.TestResult {
	return filter(Lost(after, before), func(r events.TestResult) bool { return r.Outcome != events.TestFailed })
}

func hasRun(r events.TestResult) bool {
	return r.Outcome == events.TestPassed || r.Outcome == events.TestFailed
}

func failedOrNotLoaded(r events.TestResult) bool {
	return r.Outcome == events.TestFailed || r.Outcome == events.TestNotLoaded
}

func withOutcome(results []events.TestResult, outcome events.TestOutcome) []events.TestResult {
	return filter(results, func(r events.TestResult) bool { return r.Outcome == outcome })
}

func inFiles(results []events.TestResult, files []string) []events.TestResult {
	wanted := setOf(files)
	return filter(results, func(r events.TestResult) bool { return wanted[r.File] })
}

func countBy(results []events.TestResult, key func(events.TestResult) string) map[string]int {
	counts := map[string]int{}
	for _, r := range results {
		counts[key(r)]++
	}
	return counts
}

func countByPlace(results []events.TestResult) map[string]int {
	return countBy(results, events.TestResult.Place)
}

// shortName returns what remains of a test's name when its file is moved: no module, and no folder.
func shortName(r events.TestResult) string {
	if r.Name == "" {
		return path.Base(r.Place())
	}
	parts := strings.Split(r.Name, "::")
	return parts[len(parts)-1]
}

// placesOf returns the files of some tests, or their suites where the file is not known.
func placesOf(results []events.TestResult) []string {
	return slices.Sorted(maps.Keys(countByPlace(results)))
}

// ListOf counts some tests, and keeps as many names and as much output as an event should hold.
func ListOf(results []events.TestResult) events.TestList {
	if len(results) == 0 {
		return events.TestList{}
	}
	list := events.TestList{Count: len(results), First: slices.Clone(results[:min(len(results), maxListed)])}
	shown := map[string]bool{}
	for i := range list.First {
		r := &list.First[i]
		if r.Output = shorten(r.Output); shown[r.Output] || len(shown) == maxWithOutput {
			r.Output = ""
		} else if r.Output != "" {
			shown[r.Output] = true
		}
	}
	return list
}

// Failures returns the names and the output of the first few tests that failed or were not loaded.
func Failures(results []events.TestResult) string {
	const most = 3
	failures := filter(results, failedOrNotLoaded)
	var lines []string
	for _, r := range failures[:min(len(failures), most)] {
		lines = append(lines, strings.TrimSpace(string(r.Outcome)+": "+r.String()+"\n"+shorten(r.Output)))
	}
	if len(failures) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(failures)-most))
	}
	return strings.Join(lines, "\n")
}

// shorten keeps both ends of a test's output, since some runners put the reason first and others last.
func shorten(output string) string {
	if output = strings.Trim(output, "\n"); len(output) <= maxOutput {
		return output
	}
	return wording.Head(output, maxOutput/2) + wording.Gap + wording.Tail(output, maxOutput/2)
}

func filter[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func count[T any](items []T, wanted func(T) bool) int { return len(filter(items, wanted)) }

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

package evidence

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

// runOf reads a run as a scenario writes it.
func runOf(line string) Run {
	words := strings.Fields(line)
	return parseRun(words[0], words[1:])
}

func TestAMutantIsKilledOnlyByATest(t *testing.T) {
	const killed, survived, unbuilt = events.MutantKilled, events.MutantSurvived, events.MutantUnbuilt
	for _, c := range []struct {
		control, run string
		want         events.MutantResult
	}{
		{"green a.py:a", "red a.py:a=failed", killed},
		{"green a.py:a", "timeout cut", killed},
		{"green a.py:a", "red cut", killed},
		{"green a.py:a", "green a.py:a", survived},
		{"green a.py:a", "red direct a.py:a", survived}, // only the linter objects
		{"red a.py:a", "red a.py:a", survived},          // a coverage threshold
		{"green a.py:a", "red a.py=not-loaded", unbuilt},
		{"green a.py:a", "red", unbuilt},
		{"green a.py:a", "setup", unbuilt},
		{"green a.py:a", "killed", unbuilt},
		{"green", "red", killed},
		{"green", "unbuilt", unbuilt},
		{"green", "green", survived},
	} {
		assert.True(t, CanKill(runOf(c.control)), c.control)
		assert.Equal(t, c.want, RuleOnMutant(runOf(c.control), runOf(c.run)), "%s, then %s", c.control, c.run)
	}
	for _, control := range []string{"red", "red a.py:a a.py:b=failed", "timeout"} {
		assert.False(t, CanKill(runOf(control)), control)
	}
}

func TestMutantsNeverRepeatASlowSuite(t *testing.T) {
	findings := func(wallMS int64, runner events.Runner) Findings {
		run := Run{events.CommandRun{WallMS: wallMS}, events.TestReport{Runners: []events.Runner{runner}}}
		return Findings{Gate: events.TestGate{Quick: events.Duration(10 * time.Second)}, Runs: map[events.Purpose][]Run{events.ForCandidate: {run}}}
	}
	own := []string{"a.py"}
	assert.Empty(t, findings(60_000, events.RunnerPytest).WhyNoMutants(own))
	assert.Empty(t, findings(9_000, events.RunnerPytest).WhyNoMutants(nil))
	assert.Contains(t, findings(60_000, events.RunnerPytest).WhyNoMutants(nil), "whole suite")
	assert.Contains(t, findings(60_000, events.RunnerJUnit).WhyNoMutants(own), "whole suite")
}

func TestMutantsOfASlowFileRunOnlyTheTestsThatAreAboutTheChange(t *testing.T) {
	ruling := Ruling{Own: []string{"a.py"}, FailedOnBase: []events.TestResult{parseTest("a.py:edited=failed")}}
	only := func(tests ...string) string {
		run := parseRun("green", tests)
		run.Purpose = events.ForOwnTests
		f := Findings{Base: parseRun("green", []string{"a.py:old", "a.py:edited"}).Report, Runs: map[events.Purpose][]Run{run.Purpose: {run}}}
		return fmt.Sprint(f.MutantRequest(ruling).Only)
	}
	assert.Equal(t, "[a.py: edited a.py: new]", only("slow", "a.py:old", "a.py:edited", "a.py:new"))
	assert.Equal(t, "[]", only("a.py:old", "a.py:edited", "a.py:new"))
}

func TestMutationSaysPlainlyWhenNothingWasKilled(t *testing.T) {
	of := func(results ...events.MutantResult) (m events.Mutation) {
		for _, result := range results {
			m.Mutants = append(m.Mutants, events.Mutant{Result: result})
		}
		return m
	}
	assert.Equal(t, "killed 1 of 2 mutants", DescribeMutation(of(events.MutantKilled, events.MutantUnbuilt, events.MutantSurvived)))
	assert.Equal(t, "no mutant was killed (0 of 1)", DescribeMutation(of(events.MutantSurvived)))
	assert.Equal(t, "no mutant was killed: none of them builds", DescribeMutation(of(events.MutantUnbuilt)))
	assert.Equal(t, "no mutant was killed: there are none", DescribeMutation(events.Mutation{NotTried: "there are none"}))
}

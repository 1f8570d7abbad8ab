package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/internal/sandbox"
	"landfall/lanes/lanestest"
)

func TestMutantsRunOneAtATimeInOneCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"lib.sh": "a=1\nb=2\n"}, "gate.setup = 'cp lib.sh installed.sh'", "gate.build = 'sh -n lib.sh'")
	mutant := func(line int, before, after string) events.Mutant {
		return events.Mutant{Path: "lib.sh", Line: line, Before: before, After: after}
	}
	plan := events.Mutation{Mutants: []events.Mutant{mutant(1, "a=1", "a=0"), mutant(2, "b=2", "b=3"), mutant(2, "b=2", "b=("), mutant(1, "other", "a=0")}}
	results := func(command string, plan events.Mutation) (all []events.MutantResult) {
		for _, m := range lanestest.Must(f.RunMutants(t.Context(), Trial{Commit: f.repo.First, Command: command, CheckBuild: true}, plan)).Mutants {
			all = append(all, m.Result)
		}
		return all
	}
	const killed, survived, unbuilt = events.MutantKilled, events.MutantSurvived, events.MutantUnbuilt

	assert.Equal(t, []events.MutantResult{killed, survived, unbuilt, unbuilt}, results(". ./lib.sh; test $a = 1", plan))
	assert.Empty(t, results("false", plan), "tests that fail anyway kill nothing")

	plan.Mutants = plan.Mutants[:2]
	const testInstalled = ". ./installed.sh; test $a = 1"
	assert.Equal(t, []events.MutantResult{survived, survived}, results(testInstalled, plan))
	plan.SetUpEach = true
	assert.Equal(t, []events.MutantResult{killed, survived}, results(testInstalled, plan))
	assert.Len(t, f.gateCopies[sandbox.Gate].All(), 1)
}

//go:build outside

package machine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/lanes/lanestest"
)

func TestOutsideAGoMutantThatVetRejectsIsJudgedByTheTests(t *testing.T) {
	t.Parallel()
	const line = "func Other(n int) bool { return n != 1 && n != 2 }"
	f := newFixture(t, files{
		"go.mod":    "module m\n",
		"m.go":      "package m\n" + line + "\n",
		"m_test.go": "package m\nimport \"testing\"\nfunc TestOther(t *testing.T) { if Other(1) { t.Fail() } }\n",
	})
	plan := events.Mutation{Mutants: []events.Mutant{{Path: "m.go", Line: 2, Before: line, After: strings.Replace(line, "&&", "||", 1)}}}
	tried := lanestest.Must(f.RunMutants(t.Context(), Trial{Purpose: events.ForMutant, Commit: f.repo.First, Command: "go test"}, plan))
	assert.Len(t, tried.With(events.MutantKilled), 1)
}

func TestOutsideARepeatIsNotAnsweredFromGosCache(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"go.mod": "module m\n", "m_test.go": "package m\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n"})
	isCached := func(trial Trial) bool {
		trial.Commit, trial.Command = f.repo.First, "go test ./..."
		x := lanestest.Must(f.setUpAndRun(t.Context(), trial))
		assert.True(t, x.Green())
		return strings.Contains(string(x.Output.Bytes()), "(cached)")
	}

	assert.False(t, isCached(Trial{}))
	assert.True(t, isCached(Trial{}))
	assert.False(t, isCached(Trial{Repeat: true}))
	assert.False(t, isCached(Trial{Purpose: events.ForRepeatAfter}))
}

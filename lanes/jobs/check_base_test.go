package jobs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestCheckBase(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		script script
		trials string
		want   []string
	}{
		"one pass makes it green": {nil, "base", []string{"base_checked: green=true"}},
		"two failures, and one without hooks, make it red": {
			script{"base": {red}, "base/no-hooks": {red}}, "base base base/no-hooks", []string{`base_checked: green=false cause="" output of base`},
		},
		"so do hangs":                          {script{"base": {hang}, "base/no-hooks": {hang}}, "base base base/no-hooks", []string{`base_checked: green=false cause="timeout"`}},
		"the set-up has no hooks to leave out": {script{"base": {setupFails}}, "base base", []string{`base_checked: green=false cause="setup"`}},
		"one failure needs two passes":         {script{"base": {red, green}}, "base base base", []string{"flake", "base_checked: green=true"}},
		"results that never agree":             {script{"base": alternating}, strings.Repeat("base ", 6), []string{"flake", "failure: flake"}},
		"a missing program is a fault":         {script{"base": {gateMissing}}, "base", []string{"failure: gate-could-not-run: `make test` could not run (missing-command)"}},
	} {
		t.Run(name, func(t *testing.T) {
			assertJob(t, newFixture(t, repo, nil).checkBase(c.script), c.trials, c.want...)
		})
	}
}

func TestHooksAreGivenUpOnlyIfTheyTurnTheBaseRed(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	t.Run("they do", func(t *testing.T) {
		f := newFixture(t, repo, union(storyFiles(1), withRunner))
		r := f.checkBase(script{"base": {red}})
		assertJob(t, r, "base base base/no-hooks base base/no-hooks base/no-hooks", "base_checked: green=true")
		assert.True(t, eventOf[events.BaseChecked](t, r).NoHooks)

		f.work("S-1", nil, union(code, newTest))
		r = f.run(f.start(events.JobVerify, "S-1"), nil)
		assertJob(t, r, "candidate tests-on-base tests-on-base", "handoff: failing-first")
		wantCaveats("gate.build is not set", "the test runners' hooks turn the gate red")(t, f, r)
	})
	t.Run("the base has only recovered", func(t *testing.T) {
		r := newFixture(t, repo, nil).checkBase(script{"base": {red, red, green}})
		assertJob(t, r, "base base base/no-hooks base", "base_checked: green=true")
		assert.False(t, eventOf[events.BaseChecked](t, r).NoHooks)
	})
}

func TestARedBaseIsReallyRunAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, newRepo(t), nil)
	f.checkBase(script{"base": {red}, "base/no-hooks": {red}})
	f.decide()

	assertJob(t, f.checkBase(nil), "base base", "base_checked: green=true")
}

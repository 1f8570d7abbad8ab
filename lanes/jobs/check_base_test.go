package jobs

import (
	"strings"
	"testing"
)

func TestCheckBase(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		script script
		runs   int
		want   []string
	}{
		"one pass makes it green":      {nil, 1, []string{"base_checked: green=true"}},
		"two failures make it red":     {script{"base": {red}}, 2, []string{`base_checked: green=false cause="" output of base`}},
		"two hangs make it red":        {script{"base": {hang}}, 2, []string{`base_checked: green=false cause="timeout"`}},
		"one failure needs two passes": {script{"base": {red, green}}, 3, []string{"flake", "base_checked: green=true"}},
		"results that never agree":     {script{"base": alternating}, 6, []string{"flake", "failure: flake"}},
		"a missing program is a fault": {script{"base": {gateMissing}}, 1, []string{"failure: gate-could-not-run: `make test` could not run (missing-command)"}},
	} {
		t.Run(name, func(t *testing.T) {
			assertJob(t, newFixture(t, repo, nil).checkBase(c.script), strings.Repeat("base ", c.runs), c.want...)
		})
	}
}

func TestARedBaseIsReallyRunAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, newRepo(t), nil)
	f.checkBase(script{"base": {red}})
	f.decide()

	assertJob(t, f.checkBase(nil), "base base", "base_checked: green=true")
}

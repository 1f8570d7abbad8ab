package jobs

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections"
)

const withSlowGate = "gate.quick = '1ms'"

// breaking returns the file with which a test fails.
func breaking(test string) files {
	return files{"src/breaks-" + strings.TrimSuffix(path.Base(test), "_test.sh"): "x"}
}

func TestVerifyWithASlowGate(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"only the own tests and the definition of done are run": {
			base: withRunner, settings: []string{withSlowGate, withLint}, commits: []files{union(mutable, newTest, breaking(oldTest))},
			trials: "done own-tests tests-on-base tests-on-base mutants", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				assert.Contains(t, pointsOf(eventOf[events.Handoff](t, r)), "left to its train")
				for _, trial := range f.trials.asked {
					assert.Same(t, f.trials.asked[0].Session, trial.Session)
				}
			},
		},
		"a run that came from a cache does not make the gate quick": {
			base: withRunner, settings: []string{withSlowGate},
			beforeVerify: func(f *fixture, _ events.SHA) {
				f.add(events.New(events.GateResult{CommandRun: events.CommandRun{Purpose: events.ForTrain, Key: "other", Result: events.Green}}))
			},
			trials: "own-tests tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"a failed check of the definition of done costs no run of the gate": {
			base: withRunner, settings: []string{withSlowGate, withLint}, script: script{"done": {red}},
			trials: "done done done@base done@base", want: []string{"refusal: the definition of done is not met"},
		},
		"a red that no test explains is left to the whole gate": {
			base: withRunner, settings: []string{withSlowGate}, script: script{"own-tests": {red}},
			trials: "own-tests candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"a story that fixes the base passes the whole gate": {
			base: withRunner, settings: []string{withSlowGate}, story: []string{"labels: [fixes-base]"},
			trials: "candidate", want: []string{"handoff: gate-only"},
		},
		"so does one that changes a protected file": {
			base: withRunner, settings: []string{withSlowGate}, commits: []files{{"Makefile": "test:\n"}},
			trials: "candidate", want: []string{"handoff: gate-only"},
		},
		"and every story if no runner reports": {
			settings: []string{withSlowGate},
			trials:   "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"tests that pass on the base with the candidate's set-up are run again with their own": {
			base: withRunner, settings: []string{withSlowGate, "gate.setup = 'make dist'"},
			script: script{"tests-on-base": {{Result: events.Green, SharedSetup: true}, red}},
			trials: "own-tests tests-on-base tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, f *fixture, _ jobResult) {
				assert.True(t, f.trials.asked[1].ShareSetup)
				assert.False(t, f.trials.asked[2].ShareSetup)
			},
		},
		"a test that fails there once and then passes is flaky, whatever the set-up": {
			base: withRunner, settings: []string{withSlowGate, "gate.setup = 'make dist'"},
			script: script{"tests-on-base": {red, {Result: events.Green, SharedSetup: true}, red}},
			trials: "own-tests tests-on-base tests-on-base", want: []string{"refusal: the tests (tests/new_test.sh) fail without the change on one run"},
		},
		"mutants need no set-up of their own if the tests have failed with the candidate's": {
			base: withRunner, settings: []string{withSlowGate, "gate.setup = 'npm ci'"}, commits: []files{union(mutable, newTest)},
			script: script{"tests-on-base": {{Result: events.Red, SharedSetup: true}}},
			trials: "own-tests tests-on-base tests-on-base mutants", want: []string{"handoff: failing-first"},
		},
	})
}

func TestARedTrainIsSearchedWithItsFailedTestsAlone(t *testing.T) {
	t.Parallel()
	train := trainsWithARunner(newRepo(t))
	run := func(f *fixture, s script) jobResult { return f.run(f.start(events.JobIntegrate, ""), s) }
	alone := func(prefixes ...string) string {
		return " failed-tests(" + strings.Join(prefixes, ") failed-tests(") + ")"
	}

	t.Run("a story that is red by itself pays an attempt, and the others go on in one train", func(t *testing.T) {
		f := train(t, nil, nil, breaking(oldTest), nil)
		assertJob(t, f.integrate(), "train(1,2,3,4)"+alone("1,2,3,4", "1,2", "1,2,3", "1,2,3", "1,2,3", "3", "3", "3"),
			"train_built", "train_gated: 0 green, S-3 blamed, race=false: output of failed-tests(1,2,3)")
		assert.Equal(t, []string{oldTest}, f.trials.asked[1].Select)
		assert.Nil(t, f.trials.asked[0].Session, "a run that can let a tree land has a set-up of its own")
		assert.True(t, f.trials.asked[2].Session.Judged && f.trials.asked[2].ShareSetup)
		assert.False(t, f.trials.asked[8].ShareSetup, "nor does the story's own tree share the train's")
		assert.Equal(t, projections.PhaseTurn, f.phase("S-3"))
		assertJob(t, f.integrate(), "train(1,2,4)", "train_built", "train_gated: 3 green, none blamed")
	})
	t.Run("one that is red only beside another has lost a race", func(t *testing.T) {
		f := train(t, nil, nil)
		assertJob(t, run(f, script{"train(1,2)": {oldTestFails}, "failed-tests(1,2)": {oldTestFails}}),
			"train(1,2)"+alone("1,2", "1", "1,2", "1,2", "2"), "train_built", "train_gated: 0 green, S-2 blamed, race=true")
	})
	t.Run("a flake is named, with what it has cost", func(t *testing.T) {
		f := train(t, nil, nil)
		r := run(f, script{"train(1,2)": {oldTestFails, green}})
		assertJob(t, r, "train(1,2) train(1,2) train(1,2)"+alone("1,2"), "train_built", "flake", "train_gated: 2 green, none blamed")
		flake := eventOf[events.Flake](t, r)
		assert.Equal(t, []events.Test{{Suite: oldTest, File: oldTest, Name: "test"}}, flake.Tests)
		assert.Equal(t, 3, flake.Runs)
		assert.True(t, f.trials.asked[3].Repeat, "the second pass may not come from a cache")
		assert.False(t, f.trials.asked[0].Repeat)
	})
	t.Run("a flaky test does not make another failure repeat more often", func(t *testing.T) {
		f := train(t, broken)
		f.add(events.New(events.Flake{Commit: "other", Tree: "other", Tests: []events.Test{{Suite: oldTest, File: oldTest, Name: "test"}}}))
		assertJob(t, f.integrate(), "train(1) train(1) base", "train_built", "train_gated: 0 green, S-1 blamed")
	})
	t.Run("a failure that does not show alone is searched with the whole gate", func(t *testing.T) {
		f := train(t, nil, nil)
		assertJob(t, run(f, script{"train(1,2)": {oldTestFails}}), strings.Repeat("train(1,2) ", 5)+"train(1) candidate(2)"+alone("1,2"),
			"train_built", "train_gated: 1 green, S-2 blamed, race=true")
	})
	t.Run("so is a test that fails alone on the base too", func(t *testing.T) {
		f := train(t, breaking(oldTest))
		assertJob(t, run(f, script{"failed-tests": {oldTestFails}}), "train(1) train(1) base"+strings.Repeat(" failed-tests", 3)+alone("1", "1", "1", "1"),
			"train_built", "train_gated: 0 green, S-1 blamed, race=false: output of train(1)")
	})
}

package jobs

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

const oldTest = "tests/old_test.sh"

// mutable is code of which mutants can be made.
var mutable = files{"src/feature.go": "package lib\n\nfunc Positive(n int) bool { return n > 0 }\n"}

// waitsForApproval reports whether the log would accept a person's approval of a story.
func (f *fixture) waitsForApproval(id events.StoryID) bool {
	return ledger.Read(f.ledger, func(s *projections.State) bool { return s.ApprovalOf(s.Story(id), "").Gate == events.MergeApproval })
}

func (f *fixture) approve(id events.StoryID) {
	approval := ledger.Read(f.ledger, func(s *projections.State) events.Approval { return s.ApprovalOf(s.Story(id), "") })
	f.add(events.Event{Story: id, Actor: "Operator", Data: approval})
}

func TestVerifyWithARunnerThatNamesItsTests(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"only the new test is run on the base, and on the mutants": {
			base: withRunner, commits: []files{union(mutable, newTest)},
			trials: "candidate tests-on-base tests-on-base mutants", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				h := eventOf[events.Handoff](t, r)
				assert.Equal(t, []string{"tests/new_test.sh"}, f.trials.asked[1].Select)
				assert.Equal(t, []string{"tests/new_test.sh"}, h.Mutation.Selection)
				assert.Regexp(t, "tests/new_test.sh: test\n +output of tests/new_test.sh\nkilled", pointsOf(h))
				assert.Empty(t, h.Caveats)
			},
		},
		"mutants that all survive are tried again with the set-up": {
			base: withRunner, settings: []string{"gate.setup = 'make install'"}, commits: []files{union(mutable, newTest)},
			trials: "candidate tests-on-base tests-on-base mutants mutants", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, _ *fixture, r jobResult) {
				assert.Empty(t, eventOf[events.Handoff](t, r).Mutation.With(events.MutantSurvived))
			},
		},
		"gate.mutants turns them off": {
			base: withRunner, settings: []string{"gate.mutants = 0"}, commits: []files{union(mutable, newTest)},
			trials: "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"a red candidate costs no run of its tests on the base": {
			base: withRunner, script: script{"candidate": {red}},
			trials: "candidate candidate base", want: []string{"refusal: `make test` fails"},
		},
		"a hidden test makes the story wait, until it is approved": {
			base: withRunner, commits: []files{union(code, hiding(oldTest), newTest)},
			trials: "candidate tests-on-base tests-on-base old-tests repeat-after repeat-before", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				f.judge("S-1", eventOf[events.Handoff](t, r).Commit, events.Pass)
				assert.True(t, f.waitsForApproval("S-1"))
				f.approve("S-1")
				assertJob(t, f.integrate(), "train", "train_built", "train_gated: 1 green, none blamed")
			},
		},
		"names that the log has lost are found by running the base": {
			base: withRunner, story: []string{"labels: [refactor]"}, commits: []files{hiding(oldTest)},
			beforeVerify: func(f *fixture, _ events.SHA) { clear(f.trials.names) },
			trials:       "candidate base old-tests repeat-after repeat-before", want: []string{"handoff: gate-only"},
		},
	})
}

// trainsWithARunner returns a function like newTrain, for a base whose runner names its tests.
func trainsWithARunner(repo *lanestest.Repo) func(t *testing.T, changes ...files) *fixture {
	return func(t *testing.T, changes ...files) *fixture {
		f := newFixture(t, repo, union(storyFiles(len(changes)), withRunner), withValidate)
		f.checkBase(nil)
		for i, change := range changes {
			f.accept(i, change)
		}
		return f
	}
}

func TestATrainHoldsTheStoryWithWhichATestVanishes(t *testing.T) {
	t.Parallel()
	train := trainsWithARunner(newRepo(t))

	t.Run("the stories before it go on, and an approval ends the wait", func(t *testing.T) {
		f := train(t, nil, nil, hiding(oldTest), nil)
		assertJob(t, f.integrate(), "train(1,2,3,4) repeat-after(1,2,3,4) repeat-before repeat-after(1,2) repeat-after(1,2,3)",
			"train_built", "train_gated: 2 green, S-3 held for [tests/old_test.sh]")
		assert.True(t, f.waitsForApproval("S-3"))
		assert.False(t, f.waitsForApproval("S-4"))

		f.end(f.start(events.JobApply, ""), events.TrainReturned{})
		f.approve("S-3")
		assertJob(t, f.integrate(), "", "train_built: [S-1 S-2 S-3 S-4]", "gate_result: reused", "train_gated: 4 green, none blamed")
	})
	t.Run("a later story that is red does not hide it", func(t *testing.T) {
		f := train(t, hiding(oldTest), broken)
		assertJob(t, f.integrate(), "train(1,2) train(1) train(1,2) repeat-after(1) repeat-before", "train_built", "train_gated: 0 green, S-1 held")
		assert.Equal(t, projections.PhaseAccepted, f.phase("S-2"))
	})
	t.Run("a runner that no longer reports has lost every test", func(t *testing.T) {
		f := train(t, files{runnerFile: ""})
		assertJob(t, f.integrate(), "train(1) repeat-after(1) repeat-before", "train_built", "train_gated: 0 green, S-1 held")
	})
	t.Run("a person's commit sets the standard, and is no story's loss", func(t *testing.T) {
		f := train(t, nil)
		f.commitOnBase(hiding(oldTest))
		assertJob(t, f.integrate(), "train(1) base@tip", "observed", "train_built", "train_gated: 1 green, none blamed")
	})
}

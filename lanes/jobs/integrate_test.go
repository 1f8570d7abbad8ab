package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/lanes/refstore"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// workPrefix starts the file that each story of newTrain adds. The story's number follows it.
const workPrefix = "src/story-"

// newTrain returns a fixture with a green base, and one accepted story for each change. Unless the policy
// has gate.validate, a story's handoff holds a green run of the gate. It also returns the candidates.
func newTrain(t *testing.T, repo *lanestest.Repo, changes []files, settings ...string) (f *fixture, candidates []events.SHA) {
	f = newFixture(t, repo, storyFiles(len(changes)), settings...)
	f.checkBase(nil)
	for i, change := range changes {
		candidates = append(candidates, f.accept(i, change))
	}
	return f, candidates
}

// accept takes the story at an index through its turn, its handoff and its verdict, and returns its candidate.
func (f *fixture) accept(i int, change files, laterCommits ...files) events.SHA {
	id := storyID(i)
	candidate := f.work(id, nil, append([]files{union(change, files{fmt.Sprint(workPrefix, i+1): "work\n"})}, laterCommits...)...)
	run := green
	if p := f.env.policy; p.Gate.Validate == "" {
		run.Key = p.KeyFor(events.ForCandidate, lanestest.Must(f.env.tipOf(f.t.Context(), candidate)).Tree)
	}
	f.end(f.start(events.JobVerify, id), events.Handoff{Commit: candidate, Ground: events.FailingFirst, Runs: []events.CommandRun{run}})
	f.judge(id, candidate, events.Pass)
	return candidate
}

func (f *fixture) integrate() jobResult { return f.run(f.start(events.JobIntegrate, ""), nil) }

// editShared returns a change that conflicts with every other change that it returns.
func editShared(text string) files { return files{"src/shared.txt": text + "\n"} }

func TestIntegrate(t *testing.T) {
	const accepted, redone = projections.PhaseAccepted, projections.PhaseTurn
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		settings []string
		// stories holds what each story changes besides its own file.
		stories []files
		// tip is committed on the base once the stories are accepted.
		tip    files
		script script

		trials string
		want   []string
		phases []projections.Phase
	}{
		"a green train takes one run, however long it is": {
			stories: make([]files, 4),
			trials:  "train(1,2,3,4)", want: []string{"train_built: [S-1 S-2 S-3 S-4]", "train_gated: 4 green, none blamed"},
		},
		"the green of a handoff does not stand in for a train's, even on the same tree": {
			stories: make([]files, 1),
			trials:  "train(1)", want: []string{"train_built: [S-1]", "train_gated: 1 green, none blamed"},
		},
		"a tree that passes only as a candidate is a fault, and neither lands nor is blamed": {
			stories: make([]files, 1), script: script{"train(1)": {red}},
			trials: "train(1) train(1) base", want: []string{"train_built", "failure: flake"},
			phases: []projections.Phase{accepted},
		},
		"fleet.max_train_size leaves the others for the next train": {
			settings: []string{"fleet.max_train_size = 2"}, stories: make([]files, 3),
			trials: "train(1,2)", want: []string{"train_built: [S-1 S-2]", "train_gated: 2 green, none blamed"},
		},
		"a story that is red by itself is found, and those before it go on": {
			settings: []string{withValidate}, stories: []files{nil, nil, broken, nil},
			trials: "train(1,2,3,4) train(1) train(1,2) train(1,2,3) train(1,2,3) candidate(3) candidate(3)",
			want:   []string{"train_built", "train_gated: 2 green, S-3 blamed, race=false: output of train(1,2,3)"},
			phases: []projections.Phase{accepted, accepted, redone, accepted},
		},
		"a red first story is blamed only once the base has passed again": {
			settings: []string{withValidate}, stories: []files{broken},
			trials: "train(1) train(1) base", want: []string{"train_built", "train_gated: 0 green, S-1 blamed, race=false"},
			phases: []projections.Phase{redone},
		},
		"a story that passes alone has lost a race with an earlier one": {
			stories: []files{left, right},
			trials:  "train(1,2) train(1) train(1,2)", want: []string{"train_built", "train_gated: 1 green, S-2 blamed, race=true"},
			phases: []projections.Phase{accepted, redone},
		},
		"if its handoff ran only gate.validate, it is first run alone": {
			settings: []string{withValidate}, stories: []files{left, right},
			trials: "train(1,2) train(1) train(1,2) candidate(2)", want: []string{"train_built", "train_gated: 1 green, S-2 blamed, race=true"},
		},
		"a story loses a race with a person's commit": {
			stories: []files{right}, tip: left,
			trials: "train(1) train(1) base@tip", want: []string{"observed", "train_built", "train_gated: 0 green, S-1 blamed, race=true"},
		},
		"a conflict with the tip goes back to the worker, and the train goes without it": {
			stories: []files{editShared("story"), nil}, tip: editShared("person"),
			trials: "train(2)", want: []string{"observed", "contest: S-1 in [src/shared.txt]", "train_built: [S-2]", "train_gated: 1 green"},
			phases: []projections.Phase{redone, accepted},
		},
		"if every story conflicts, there is no train": {
			stories: []files{editShared("story")}, tip: editShared("person"),
			want: []string{"observed", "contest: S-1", "interrupted: no story could join the train"},
		},
		"a conflict with an earlier story only waits for the next train": {
			stories: []files{editShared("one"), editShared("two"), nil},
			trials:  "train(1,3)", want: []string{"train_built: [S-1 S-3]", "train_gated: 2 green, none blamed"},
			phases: []projections.Phase{accepted, accepted, accepted},
		},
		"a red base blames no story": {
			stories: make([]files, 2), tip: broken,
			trials: "train(1,2) train(1) train(1) base@tip base@tip train(1)",
			want:   []string{"observed", "train_built", "interrupted: the base is not green by itself"},
			phases: []projections.Phase{accepted, accepted},
		},
		"a train that fails once must then pass twice": {
			stories: make([]files, 2), script: script{"train(1,2)": {red, green}},
			trials: "train(1,2) train(1) train(1,2) train(1,2)", want: []string{"train_built", "flake", "train_gated: 2 green, none blamed"},
		},
		"the stories before a flaky one go on, and it is not blamed": {
			stories: make([]files, 2), script: script{"train(1,2)": alternating},
			trials: "train(1) " + strings.Repeat("train(1,2) ", 6), want: []string{"train_built", "flake", "train_gated: 1 green, none blamed"},
			phases: []projections.Phase{accepted, accepted},
		},
		"a flaky first story is a fault": {
			settings: []string{withValidate}, stories: make([]files, 1), script: script{"train(1)": alternating},
			trials: "base " + strings.Repeat("train(1) ", 6), want: []string{"train_built", "flake", "failure: flake"},
			phases: []projections.Phase{accepted},
		},
		"a gate that was killed from outside is a fault": {
			stories: make([]files, 2), script: script{"train(1,2)": {killed}},
			trials: "train(1,2)", want: []string{"train_built", "failure: gate-could-not-run"},
			phases: []projections.Phase{accepted, accepted},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := newTrain(t, repo, c.stories, c.settings...)
			j := f.start(events.JobIntegrate, "")
			if c.tip != nil {
				f.commitOnBase(c.tip)
			}
			tip := f.tip()

			assertJob(t, f.run(j, c.script), c.trials, c.want...)
			for i, phase := range c.phases {
				assert.Equal(t, phase, f.phase(storyID(i)), storyID(i))
			}
			assert.Equal(t, tip, f.tip(), "an integration never moves the base")
		})
	}
}

func TestATrainsOwnGreenIsReused(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		settings []string
		tip      files
		trials   string
	}{
		"after a commit to the board":    {tip: files{"stories/S-9.md": lanestest.Story("Later", "status: draft")}},
		"not after a commit to the code": {tip: unrelated, trials: "train(1)"},
		"not with gate.always_rerun":     {settings: []string{"gate.always_rerun = true"}, trials: "train(1)"},
	} {
		t.Run(name, func(t *testing.T) {
			f, candidates := newTrain(t, repo, make([]files, 1), c.settings...)
			j, run := f.start(events.JobIntegrate, ""), green
			run.Purpose, run.Tree = events.ForTrain, lanestest.Must(f.env.tipOf(t.Context(), candidates[0])).Tree
			run.Key = f.env.policy.GateKey(run.Tree)
			require.NoError(t, j.record(t.Context(), events.GateResult{CommandRun: run}))
			if c.tip != nil {
				f.commitOnBase(c.tip)
			}
			r := f.run(j, nil)
			assert.Equal(t, c.trials, strings.Join(f.trials.ran, " "))
			assert.Equal(t, 1, eventOf[events.TrainGated](t, r).Green)
		})
	}
}

func TestATrainIsOnePinnedMergeCommitForEachStory(t *testing.T) {
	t.Parallel()
	f, candidates := newTrain(t, newRepo(t), make([]files, 2))
	j := f.start(events.JobIntegrate, "")
	r := f.run(j, nil)

	built, onto := eventOf[events.TrainBuilt](t, r), f.first
	for i, car := range built.Cars {
		commit := lanestest.Must(f.repo.Commit(t.Context(), car.Commit))
		assert.Equal(t, []events.SHA{onto, candidates[i]}, commit.Parents)
		assert.True(t, strings.HasPrefix(commit.Message, fmt.Sprintf("Land S-%d: Story %[1]d\n", i+1)), commit.Message)
		assert.Equal(t, []string{string(storyID(i))}, commit.Trailers(trailer.KeyStory))
		assert.Len(t, commit.Trailers(trailer.KeyLogHead), 1)
		onto = car.Commit
	}
	ref := refstore.TrainRef(f.ledger.LogID(), j.running.Token)
	assert.Equal(t, onto, lanestest.Must(f.repo.Resolve(t.Context(), string(ref))))

	assert.Equal(t, built.Train, eventOf[events.GateResult](t, r).Train)
	assert.True(t, f.trials.asked[0].Judged)
	assert.True(t, f.trials.asked[0].Priority, "every story waits for this lane")
	assert.Equal(t, f.first, f.trials.asked[0].Base)
}

func TestAStoryIsNotMergedIfThatWouldBringBackCommitsThatTheBaseDropped(t *testing.T) {
	t.Parallel()
	f := newFixture(t, newRepo(t), storyFiles(1))
	f.commitOnBase(unrelated)
	f.mustObserve()
	f.checkBase(nil)
	f.accept(0, nil)
	j := f.start(events.JobIntegrate, "")
	f.setBase(f.first)

	assertJob(t, f.run(j, nil), "", "observed", "contest: S-1 in [], rewritten=true", "interrupted: no story could join the train")
	assert.Equal(t, projections.PhaseVerify, f.phase("S-1"))
}

func TestAStoryThatFailsToFixARedBaseIsBlamedWithoutRunningTheBaseOrItAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, newRepo(t), union(storyFiles(1, "labels: [fixes-base]"), broken), withValidate)
	f.checkBase(nil)
	f.accept(0, nil)
	f.commitOnBase(unrelated)

	assertJob(t, f.integrate(), "train(1) train(1)", "observed", "train_built", "train_gated: 0 green, S-1 blamed, race=false")
}

func TestAStoryWhoseMergeConflictsIsReplayed(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	// The story's first commit makes the same changes as a person then does on the base.
	same := union(editShared("same"), files{"src/lib.go": "same\n"})
	integrate := func(t *testing.T, secondCommit files) (*fixture, jobResult) {
		f := newFixture(t, repo, storyFiles(1), "gate.always_rerun = true")
		f.checkBase(nil)
		f.accept(0, same, secondCommit)
		f.commitOnBase(same)
		return f, f.integrate()
	}

	t.Run("and joins the train if that resolves the conflict", func(t *testing.T) {
		f, r := integrate(t, editShared("story"))

		assertJob(t, r, "train(1)", "observed", "train_built: [S-1]", "train_gated: 1 green")
		car := eventOf[events.TrainBuilt](t, r).Cars[0]
		assert.True(t, car.Replayed)
		assert.Subset(t, f.repo.FilesAt(car.Commit), union(same, editShared("story")))
	})

	t.Run("but not if that would undo the base's change to another file", func(t *testing.T) {
		_, r := integrate(t, union(editShared("story"), files{"src/lib.go": "package lib\n"}))

		assertJob(t, r, "", "observed", "contest: S-1 in [src/shared.txt]", "interrupted")
	})
}

func TestAStoryCannotChangeTheBoard(t *testing.T) {
	t.Parallel()
	f, _ := newTrain(t, newRepo(t), []files{{"stories/S-7.md": lanestest.Story("Added by the worker")}})

	r := f.integrate()

	car := eventOf[events.TrainBuilt](t, r).Cars[0]
	assert.NotContains(t, f.repo.FilesAt(car.Commit), "stories/S-7.md")
}

package jobs

import (
	"context"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// reused is the event by which an apply notes that its tree is already known to be green.
const reused = "gate_result: reused for apply"

// newGatedTrain returns a fixture in which a green train of S-1 and S-2 waits to be applied. S-2 edits the shared file.
func newGatedTrain(t *testing.T, repo *lanestest.Repo, settings ...string) (f *fixture, candidates []events.SHA) {
	f, candidates = newTrain(t, repo, []files{left, editShared("story")}, settings...)
	require.Equal(t, 2, eventOf[events.TrainGated](t, f.integrate()).Green)
	return f, candidates
}

func (f *fixture) apply(s script) jobResult { return f.run(f.start(events.JobApply, ""), s) }

// onFirst calls do when a job is about to append its first T. The append fails with the error that do returns, if any.
func onFirst[T events.Data](f *fixture, do func(events.Event) error) {
	f.beforeAppend = func(e events.Event) error {
		if _, ok := e.Data.(T); !ok {
			return nil
		}
		f.beforeAppend = nil
		return do(e)
	}
}

// assertLanded checks that the base is the board's commit, on one merge for each candidate, on a commit, and that the log agrees.
func assertLanded(t *testing.T, f *fixture, onto events.SHA, candidates []events.SHA) {
	t.Helper()
	commit := lanestest.Must(f.repo.Commit(t.Context(), f.tip()))
	assert.True(t, strings.HasPrefix(commit.Message, "Advance the board: S-1"), commit.Message)
	for i := len(candidates) - 1; i >= 0; i-- {
		commit = lanestest.Must(f.repo.Commit(t.Context(), commit.Parents[0]))
		require.Equal(t, candidates[i:i+1], commit.Parents[1:])
	}
	assert.Equal(t, onto, commit.Parents[0])
	assert.Equal(t, f.tip(), f.ledger.BaseCommit())

	f.decide()
	tree := f.repo.FilesAt(f.tip())
	for i := range candidates {
		id := storyID(i)
		assert.Contains(t, tree["stories/"+string(id)+".md"], "status: done")
		assert.True(t, ledger.Read(f.ledger, func(s *projections.State) bool { return s.Story(id).Landing != nil }), "%s has landed", id)
	}
}

func TestApply(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		settings []string
		// tip is committed on the base after the train was gated.
		tip    files
		script script

		trials string
		want   []string
		lands  bool
	}{
		"a train that passed the gate lands with the board's commit, and is not run again": {
			want: []string{reused, "swap_intent", "swapped"}, lands: true,
		},
		"gate.always_rerun runs it again": {
			settings: []string{"gate.always_rerun = true"},
			trials:   "apply(1,2)", want: []string{"swap_intent", "swapped"}, lands: true,
		},
		"after a commit to the base, it is merged and gated again": {
			tip:    unrelated,
			trials: "apply(1,2)", want: []string{"observed", "swap_intent", "swapped"}, lands: true,
		},
		"after a commit to the board, it is only merged again": {
			tip:  files{"stories/S-9.md": lanestest.Story("Later", "status: draft")},
			want: []string{"observed", reused, "swap_intent", "swapped"}, lands: true,
		},
		"a tree that fails once lands after two passes": {
			tip: unrelated, script: script{"apply(1,2)": {red, green}},
			trials: "apply(1,2) apply(1,2) apply(1,2)", want: []string{"observed", "flake", "swap_intent", "swapped"}, lands: true,
		},
		"a conflict with a commit to the base returns the train": {
			tip:  editShared("person"),
			want: []string{"observed", "train_returned: S-2 conflicts with what was committed to the base meanwhile"},
		},
		"a tree that is red with that commit returns it": {
			tip:    right,
			trials: "apply(1,2) apply(1,2)", want: []string{"observed", "train_returned: the gate fails on the tree that the base would have\noutput of apply(1,2)"},
		},
		"a gate that cannot run returns it": {
			tip: unrelated, script: script{"apply(1,2)": {killed}},
			trials: "apply(1,2)", want: []string{"observed", "train_returned: `make test` could not run (killed)"},
		},
		"a story that was withdrawn returns it": {
			tip:  files{"stories/S-2.md": lanestest.Story("Story 2", "status: draft")},
			want: []string{"observed", "train_returned: S-2 was withdrawn or changed"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, candidates := newGatedTrain(t, repo, c.settings...)
			if c.tip != nil {
				f.commitOnBase(c.tip)
			}
			before := f.tip()

			assertJob(t, f.apply(c.script), c.trials, c.want...)
			if c.lands {
				assertLanded(t, f, before, candidates)
				assert.Subset(t, f.repo.FilesAt(f.tip()), union(c.tip, left, editShared("story")))
			} else {
				assert.Equal(t, before, f.tip())
				assert.Equal(t, projections.PhaseAccepted, f.phase("S-1"))
			}
		})
	}
}

func TestApplyWhenSomethingComesBetweenItsSteps(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	abandon := func(f *fixture, j *job) { f.end(j, events.Interrupted{Reason: "the daemon died"}) }

	t.Run("a commit just before the swap is kept, and the train lands on it", func(t *testing.T) {
		f, candidates := newGatedTrain(t, repo)
		var persons events.SHA
		onFirst[events.SwapIntent](f, func(events.Event) error {
			f.commitOnBase(unrelated)
			persons = f.tip()
			return nil
		})

		assertJob(t, f.apply(nil), "", reused, "swap_intent", "swap_lost: moved=true fault=false")
		assert.Equal(t, persons, f.tip())
		assertJob(t, f.apply(nil), "apply(1,2)", "observed", "swap_intent", "swapped")
		assertLanded(t, f, persons, candidates)
	})

	t.Run("a pause just before the intent keeps the base where it is", func(t *testing.T) {
		f, _ := newGatedTrain(t, repo)
		onFirst[events.SwapIntent](f, func(events.Event) error {
			return f.tryAdd(events.Event{Story: "S-2", Actor: "Operator", Data: events.Paused{}})
		})

		assertJob(t, f.apply(nil), "", reused, "paused", "interrupted: S-2 may not land")
		assert.Equal(t, f.first, f.tip())
	})

	t.Run("after a crash between the intent and the swap, the swap is lost and made again", func(t *testing.T) {
		f, candidates := newGatedTrain(t, repo)
		onFirst[events.SwapIntent](f, func(e events.Event) error {
			f.add(e)
			return natsretry.ErrUnreachable
		})
		j := f.start(events.JobApply, "")
		require.ErrorIs(t, f.run(j, nil).err, natsretry.ErrUnreachable)
		abandon(f, j)

		assertJob(t, f.apply(nil), "", "swap_lost: moved=false fault=false: the last try ended before the swap")
		assert.Equal(t, f.first, f.tip())
		assertJob(t, f.apply(nil), "", reused, "swap_intent", "swapped")
		assertLanded(t, f, f.first, candidates)
	})

	t.Run("after a crash just after the swap, the landing is recorded and not repeated", func(t *testing.T) {
		f, candidates := newGatedTrain(t, repo)
		onFirst[events.Swapped](f, func(events.Event) error { return natsretry.ErrUnreachable })
		j := f.start(events.JobApply, "")
		require.ErrorIs(t, f.run(j, nil).err, natsretry.ErrUnreachable)
		abandon(f, j)
		landed := f.tip()
		f.commitOnBase(unrelated) // The landing is found even if it is no longer the tip.

		assertJob(t, f.apply(nil), "", "swapped")
		f.setBase(landed)
		assertLanded(t, f, f.first, candidates)
	})

	t.Run("a job that has lost its fencing token does not move the base", func(t *testing.T) {
		f, candidates := newGatedTrain(t, repo)
		stale := f.start(events.JobApply, "")
		var successor *job
		onFirst[events.SwapIntent](f, func(events.Event) error {
			abandon(f, stale)
			successor = f.start(events.JobApply, "")
			return nil
		})

		assertJob(t, f.run(stale, nil), "", reused, "interrupted: the daemon died", "started")
		assert.Equal(t, f.first, f.tip())
		assertJob(t, f.run(successor, nil), "", reused, "swap_intent", "swapped")
		assertLanded(t, f, f.first, candidates)
	})

	t.Run("a job that wakes up after its successor has landed the train does nothing", func(t *testing.T) {
		f, candidates := newGatedTrain(t, repo)
		stale := f.start(events.JobApply, "")
		abandon(f, stale)
		f.apply(nil)
		f.decide()

		_, err := stale.do(t.Context())
		require.ErrorIs(t, err, ErrUnwanted)
		assertLanded(t, f, f.first, candidates)
	})
}

// A failingSwap is a baseSwapper whose swap gives an error.
type failingSwap struct {
	fixture *fixture
	err     error
	// moves is set if the base moves despite the error.
	moves bool
	// recorded is the result that it was asked to record.
	recorded error
}

func (s *failingSwap) SwapBase(_ context.Context, _ *events.Policy, _, to events.SHA) error {
	if s.moves {
		s.fixture.setBase(to)
	}
	return s.err
}

func (s *failingSwap) RecordSwapResult(_ context.Context, result error) { s.recorded = result }

// applyFailing runs an apply with a swap that fails.
func (f *fixture) applyFailing(swap *failingSwap) jobResult {
	swap.fixture, f.env.base = f, swap
	defer func() { f.env.base = f.env.stores }()
	return f.apply(nil)
}

var errForbidden = &events.Fault{Kind: events.FaultForbidden, Message: "the file is too large"}

func TestApplyWhenTheSwapFails(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range map[string]struct {
		swap failingSwap
		want string
	}{
		"a rebase in the checkout is no fault":            {failingSwap{err: gitexec.ErrRebasing}, "swap_lost: moved=false fault=false"},
		"a refused push is a fault":                       {failingSwap{err: errForbidden}, "swap_lost: moved=false fault=true"},
		"any other error is a fault, with secrets masked": {failingSwap{err: errors.New("no " + secret)}, "swap_lost: moved=false fault=true: no [masked]"},
		"if the base moved all the same, it has landed":   {failingSwap{err: errors.New("connection lost"), moves: true}, "swapped"},
	} {
		t.Run(name, func(t *testing.T) {
			f, candidates := newGatedTrain(t, repo)

			assertJob(t, f.applyFailing(&c.swap), "", reused, "swap_intent", c.want)
			assert.Equal(t, c.swap.err, c.swap.recorded)
			if c.swap.moves {
				assertLanded(t, f, f.first, candidates)
			} else {
				assert.Equal(t, f.first, f.tip())
			}
		})
	}
}

func TestAStoryIsBlamedIfTheRemoteRefusesItAfterTakingAnother(t *testing.T) {
	t.Parallel()
	f, _ := newGatedTrain(t, newRepo(t))
	assert.False(t, eventOf[events.SwapLost](t, f.applyFailing(&failingSwap{err: errForbidden})).Blamed)
	assertJob(t, f.apply(nil), "", "train_returned: the remote refused its push, but may accept other stories")
	assertJob(t, f.integrate(), "train(1)", "train_built: [S-1]", "train_gated: 1 green")
	assertJob(t, f.apply(nil), "", reused, "swap_intent", "swapped")
	assertJob(t, f.integrate(), "", "train_built: [S-2]", "gate_result", "train_gated: 1 green")

	swap := &failingSwap{err: errForbidden}
	assert.True(t, eventOf[events.SwapLost](t, f.applyFailing(swap)).Blamed)
	assert.NoError(t, swap.recorded, "the remote has no outage")
	assert.Equal(t, projections.PhaseTurn, f.phase("S-2"))
}

func TestARevertLandsWithoutAWorker(t *testing.T) {
	t.Parallel()
	f, _ := newGatedTrain(t, newRepo(t))
	f.apply(nil)
	f.decide()
	landing := ledger.Read(f.ledger, func(s *projections.State) events.SHA { return s.Story("S-2").Landing.Commit })
	f.add(events.Event{Story: "S-2", Actor: "Operator", Data: events.RevertRequested{Landing: landing}})

	assertJob(t, f.integrate(), "train(1)", "train_built: [S-2]", "train_gated: 1 green")
	assertJob(t, f.apply(nil), "", reused, "swap_intent", "swapped")

	tree := f.repo.FilesAt(f.tip())
	assert.Equal(t, "first\n", tree["src/shared.txt"])
	assert.Subset(t, tree, left)
	assert.Contains(t, tree["stories/S-2.md"], "status: draft")
	revert := lanestest.Must(f.repo.Commit(t.Context(), lanestest.Must(f.repo.Commit(t.Context(), f.tip())).Parents[0]))
	assert.True(t, strings.HasPrefix(revert.Message, "Revert S-2: Story 2"), revert.Message)
	assert.Len(t, revert.Parents, 1)
}

func TestARevertWhoseMessageIsRefusedGoesToAWorker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hook []events.CommandRun
		want projections.Phase
	}{
		"the hook accepts it":          {[]events.CommandRun{green}, projections.PhaseAccepted},
		"it accepts only others":       {[]events.CommandRun{red, red, red, red, green}, projections.PhaseTurn},
		"it accepts no message at all": {[]events.CommandRun{notFound}, projections.PhaseAccepted},
	} {
		f, _ := newGatedTrain(t, newRepo(t))
		f.apply(nil)
		f.decide()
		f.commitOnBase(files{".husky/commit-msg": "lint"})
		request := ledger.Read(f.ledger, func(s *projections.State) events.RevertRequested { return s.Story("S-2").RevertRequest() })
		f.add(events.Event{Story: "S-2", Actor: "Operator", Data: request})

		f.run(f.start(events.JobIntegrate, ""), script{"commit-message(1,2)": c.hook})

		assert.Equal(t, c.want, f.phase("S-2"), name)
	}
}

package jobs

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/projections"
)

// A realFixture has nothing scripted: its jobs run confined commands, and append to the embedded server.
type realFixture struct {
	t       *testing.T
	fleet   *fleet.Fleet
	repo    *lanestest.Repo
	machine *machine.Machine
	runner  *Runner
}

// newRealFixture returns a fixture whose base has been checked, and whose stories are dispatched.
func newRealFixture(t *testing.T, content files, settings ...string) *realFixture {
	f := &realFixture{t: t}
	f.fleet, f.repo = lanestest.NewFleet(t, content, settings...)
	f.machine = lanestest.Must(machine.New(t.Context(), f.fleet, f.fleet.Ledger.Policy(), "test"))
	t.Cleanup(f.machine.Close)
	f.runner = NewRunner(f.fleet, f.machine, forgesync.New(f.fleet, f.machine.Policy), "test")
	require.NoError(t, f.runner.Recover(t.Context()))
	f.runNext()
	for _, dispatch := range f.decide().Events {
		require.NoError(t, f.fleet.Ledger.Append(t.Context(), dispatch))
	}
	return f
}

func (f *realFixture) decide() projections.Actions {
	return ledger.Read(f.fleet.Ledger, func(s *projections.State) projections.Actions { return projections.Decide(s, f.fleet.Clock.Now()) })
}

// runNext starts and runs the first job that the state calls for.
func (f *realFixture) runNext() jobResult {
	ctx, head := f.t.Context(), f.fleet.Ledger.Head()
	require.NoError(f.t, f.runner.Run(ctx, *lanestest.Must(f.runner.Start(ctx, f.decide().Jobs[0]))))
	return jobResult{events: lanestest.EventsAfter(f.t, f.fleet, head)}
}

func TestAStoryGoesFromItsTurnToTheBase(t *testing.T) {
	t.Parallel()
	f := newRealFixture(t, union(storyFiles(1), files{"tests/run.sh": "true\n"}),
		"gate.command = 'for test in tests/*; do sh $test || exit; done'",
		`worker.command = 'echo "test -f feature" >tests/feature.sh; echo $LANDFALL_STORY >feature; echo edited >stories/S-1.md'`,
		`judge.command = '''grep -q "^+S-1" $LANDFALL_DIFF && echo '{"verdict": "pass", "reason": "ok", "criteria": [{"n": 1, "met": true, "evidence": "feature"}]}' '''`)

	receipt := eventOf[events.Receipt](t, f.runNext())
	assert.Equal(t, events.EndFinished, receipt.Ending)
	assert.Equal(t, union(f.repo.FilesAt(f.repo.First), files{"feature": "S-1\n", "tests/feature.sh": "test -f feature\n"}), f.repo.FilesAt(receipt.Head),
		"what the worker left uncommitted is kept, except on the board")
	assert.NoFileExists(t, machine.TurnNotePath(f.machine.TurnCopies.All()[0]))

	assert.Equal(t, events.FailingFirst, eventOf[events.Handoff](t, f.runNext()).Ground)
	assert.Equal(t, events.Pass, eventOf[events.Verdict](t, f.runNext()).Verdict)
	assert.Equal(t, 1, eventOf[events.TrainGated](t, f.runNext()).Green)
	eventOf[events.Swapped](t, f.runNext())

	assert.Equal(t, "S-1", f.repo.Sh("git status --short; cat feature"), "the checkout has followed the base")
	assert.Empty(t, lanestest.Must(os.ReadDir(fleet.TranscriptPath(f.repo.Repo, ""))), "no live transcript or exit record is left")
}

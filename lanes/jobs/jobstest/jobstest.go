// Package jobstest runs a fleet's real jobs with no daemon and no queue, for tests that need a real history.
package jobstest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/jobs"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/projections"
)

// Settings returns lines for lanestest.Config under which every story lands, followed by more.
// The worker adds a file with a test for it, and the judge passes everything.
func Settings(more ...string) []string {
	return append([]string{
		`sandbox.mode = 'off'`,
		`gate.command = 'for t in tests/*; do [ ! -f $t ] || sh $t || exit; done; echo all passed'`,
		`worker.command = 'mkdir -p tests; echo done >$LANDFALL_STORY.src; echo "test -f $LANDFALL_STORY.src" >tests/${LANDFALL_STORY}_test.sh'`,
		`judge.command = '''echo '{"verdict": "pass", "reason": "it does", "criteria": [{"n": 1, "met": true, "evidence": "the file"}]}' '''`,
	}, more...)
}

// RunUntilIdle appends the events that are due and runs the jobs, one at a time, until nothing is left to do now.
// It fails the test if a job fails.
func RunUntilIdle(t testing.TB, f *fleet.Fleet) {
	t.Helper()
	ctx := t.Context()
	m, err := machine.New(ctx, f, f.Ledger.Policy(), fleet.DriveWorkspace)
	require.NoError(t, err)
	defer m.Close()
	runner := jobs.NewRunner(f, m, forgesync.New(f, m.Policy), fleet.DriveWorkspace)
	require.NoError(t, runner.Recover(ctx))
	for {
		actions := ledger.Read(f.Ledger, func(s *projections.State) projections.Actions { return projections.Decide(s, f.Clock.Now()) })
		switch {
		case len(actions.Events) > 0:
			require.NoError(t, f.Ledger.Append(ctx, actions.Events[0]))
		case len(actions.Jobs) > 0:
			running, err := runner.Start(ctx, actions.Jobs[0])
			require.NoError(t, err)
			require.NotNil(t, running)
			require.NoError(t, runner.Run(ctx, *running))
			outcome, err := f.Log.Get(ctx, f.Ledger.Head().Seq)
			require.NoError(t, err)
			require.NotEqual(t, events.Failure{}.Type(), outcome.Type(), "%+v", outcome.Data)
		default:
			return
		}
	}
}

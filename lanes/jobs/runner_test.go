package jobs

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log/natsretry"
	"landfall/lanes/lanestest"
)

func TestEveryKindOfJobHasAFunction(t *testing.T) {
	declaration := regexp.MustCompile(`\bJobKind += "(.+)"`)
	var kinds []events.JobKind
	for _, path := range lanestest.Must(filepath.Glob("../../events/*.go")) {
		for _, match := range declaration.FindAllSubmatch(lanestest.Must(os.ReadFile(path)), -1) {
			kinds = append(kinds, events.JobKind(match[1]))
		}
	}
	assert.ElementsMatch(t, kinds, slices.Collect(maps.Keys(jobFuncs)))
}

func TestFinishTurnsAFailureIntoAnOutcome(t *testing.T) {
	t.Parallel()
	repo := newRepo(t)
	finished, stopped := &events.Turn{Ending: events.EndFinished}, &events.Turn{Ending: events.EndInterrupted}
	anyError := errors.New("any error")
	for name, c := range map[string]struct {
		// result and failure are what the job's function returned, and turn is what it had paid for.
		result  events.Data
		failure error
		turn    *events.Turn
		// cause is that of the job's context, if it has ended.
		cause error
		// abandoned is set if another process has ended the job meanwhile.
		abandoned bool

		// want is the outcome. If staysOpen is set there is none, and nothing is cleaned up.
		want      string
		staysOpen bool
		err       error
	}{
		"a result":                        {result: events.Interrupted{Reason: "later"}, want: "interrupted: later"},
		"a result that came after a stop": {result: events.Interrupted{Reason: "later"}, cause: ErrStopping, want: "interrupted: later"},
		"a fault keeps its kind":          {failure: errors.Wrap(&events.Fault{Kind: events.FaultSetup, Message: "m"}, "w"), turn: finished, want: "failure: setup: m"},
		"any other error is the host's":   {failure: errors.New("with " + secret), turn: finished, want: "failure: host: with [masked]"},
		"a full disk":                     {failure: errors.Wrap(syscall.ENOSPC, "write"), want: "failure: disk-full"},
		"an unwanted job":                 {failure: ErrUnwanted, want: "interrupted: " + ErrUnwanted.Error()},
		"a spent budget":                  {failure: errOverBudget, turn: stopped, want: "interrupted: " + errOverBudget.Error()},
		"a stop before the agent began":   {failure: anyError, cause: ErrStopping, want: "interrupted: " + ErrStopping.Error()},
		"a stop that cut the turn short":  {failure: anyError, cause: ErrStopping, turn: stopped, want: "interrupted: " + ErrStopping.Error()},
		"a stop after a finished turn":    {failure: anyError, cause: ErrStopping, turn: finished, staysOpen: true},
		"a withdrawal after such a turn":  {failure: anyError, cause: ErrUnwanted, turn: finished, want: "interrupted: " + ErrUnwanted.Error()},
		"a log that is out of reach":      {failure: errors.Wrap(natsretry.ErrUnreachable, "w"), staysOpen: true, err: natsretry.ErrUnreachable},
		"a result that the log refuses":   {result: events.Swapped{Train: "t1"}, want: "failure: host: no swap of train t1 was intended"},
		"a result without the token":      {result: events.Interrupted{}, abandoned: true},
		"a failure without the token":     {failure: anyError, abandoned: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, repo, nil)
			j, cleanups := f.start(events.JobCheckBase, ""), 0
			if c.abandoned {
				f.end(j, events.Interrupted{})
			}
			j.turn, j.cleanups = c.turn, []func(){func() { cleanups++ }}
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			if c.cause != nil {
				cancel(c.cause)
			}
			var results []events.Event
			if c.result != nil {
				results = []events.Event{events.New(c.result)}
			}
			before := len(f.log)

			require.ErrorIs(t, j.finish(ctx, results, c.failure), c.err)

			assert.Equal(t, c.staysOpen, j.holdsToken())
			assert.Equal(t, !c.staysOpen, cleanups == 1, "%d clean-ups", cleanups)
			if c.want == "" {
				assert.Empty(t, f.log[before:])
				return
			}
			assertJob(t, jobResult{events: f.log[before:]}, "", c.want)
			assert.Equal(t, c.turn, events.TurnOf(f.log[before].Data), "the outcome counts the turn's tokens")
		})
	}
}

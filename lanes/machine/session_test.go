package machine

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/sandbox"
	"landfall/lanes/lanestest"
)

func TestTheTrialsOfASessionShareOneSetUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "deps\n", "go.mod": "one", "code": "old"},
		"gate.setup = 'mkdir deps; cp go.mod deps/'", "gate.command = 'cmp go.mod deps/go.mod && mkdir left && cat code'", "gate.parallel = 1")
	base := f.repo.First
	work, upgrade := f.repo.CommitOn(base, files{"code": "new"}), f.repo.CommitOn(base, files{"code": "new", "go.mod": "two"})
	session := new(Session)

	for _, step := range []struct {
		name   string
		trial  Trial
		code   string
		shared bool
	}{
		{name: "the candidate", trial: Trial{Commit: work, Base: base}, code: "new"},
		{name: "the base", trial: Trial{Commit: base, ShareSetup: true}, code: "old", shared: true},
		{name: "a judged tree has another copy", trial: Trial{Commit: base, ShareSetup: true, Judged: true}, code: "old"},
		{name: "the candidate again", trial: Trial{Commit: work, Base: base}, code: "new", shared: true},
		{name: "a trial that may not share", trial: Trial{Commit: base}, code: "old"},
		{name: "only a candidate's set-up serves other trees", trial: Trial{Commit: work, Base: base, ShareSetup: true}, code: "new"},
		{name: "other dependencies", trial: Trial{Commit: upgrade, Base: base, ShareSetup: true}, code: "new"},
	} {
		step.trial.Session = session
		run, output := f.run(step.trial)
		require.Equal(t, events.Green, run.Result, "%s: %s", step.name, output)
		assert.Equal(t, step.code, output, step.name)
		assert.Equal(t, step.shared, run.SharedSetup, step.name)
	}

	f.Policy.Gate.Setup, f.Policy.Gate.Command = "cp code deps", "cat deps"
	f.run(Trial{Commit: work, Base: base, Session: session})
	_, output := f.run(Trial{Commit: base, ShareSetup: true, Session: session})
	assert.Equal(t, map[bool]string{true: "old", false: "new"}[runtime.GOOS == "linux"], output, "a set-up that reads the change")

	session.Close()
	run, _ := f.run(Trial{Commit: work})
	assert.Equal(t, events.Green, run.Result, "the session has given back its place")
	assert.Len(t, f.gateCopies[sandbox.Gate].All(), 1)
}

func TestASessionLetsATrainGoBetweenItsTrials(t *testing.T) {
	t.Parallel()
	m, handoff := &Machine{trials: &prioritySemaphore{free: 1}}, Trial{Session: new(Session)}
	lanestest.Must(m.admit(t.Context(), handoff))()
	order := make(chan string, 2)
	go func() {
		defer lanestest.Must(m.admit(t.Context(), Trial{Priority: true}))()
		order <- "train"
	}()
	require.Eventually(t, m.trials.hasPriorityWaiter, time.Minute, time.Millisecond)

	lanestest.Must(m.admit(t.Context(), handoff))()
	order <- "handoff"

	assert.Equal(t, "train", <-order)
}

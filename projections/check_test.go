package projections_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections/logtest"
)

func TestARunningJobTakesEventsOnlyUnderItsToken(t *testing.T) {
	l := logtest.New()
	l.Start("S-1", events.JobTurn)
	started := l.Events[len(l.Events)-1]
	receipt := events.Event{Story: "S-1", Job: started.Job, Run: started.Seq, Data: logtest.FinishedAt("work")}
	require.NoError(t, l.State.Check(receipt))
	receipt.Run--
	assert.ErrorContains(t, l.State.Check(receipt), "superseded")
}

func TestAGreenHoldsOnlyForItsTreeAndItsSettings(t *testing.T) {
	require.True(t, logtest.New().State.Tally("base-tree").Green())
	assert.False(t, logtest.New().State.Tally("another-tree").Green())
	for name, change := range map[string]func(*events.Policy){
		"command":  func(p *events.Policy) { p.Gate.Command += " more" },
		"setup":    func(p *events.Policy) { p.Gate.Setup += " more" },
		"timeout":  func(p *events.Policy) { p.Gate.Timeout++ },
		"keep":     func(p *events.Policy) { p.Gate.Keep = []string{"more"} },
		"copy":     func(p *events.Policy) { p.Gate.Copy = []string{"more"} },
		"mode":     func(p *events.Policy) { p.Sandbox.Mode = events.SandboxOff },
		"writable": func(p *events.Policy) { p.Sandbox.Writable = []string{"more"} },
		"env":      func(p *events.Policy) { p.Sandbox.Env = []string{"MORE"} },
	} {
		l := logtest.New()
		l.Configure(change)
		assert.False(t, l.State.Tally("base-tree").Green(), name)
	}
}

package projections

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestARunningJobTakesEventsOnlyUnderItsToken(t *testing.T) {
	d := newDiary()
	d.start("S-1", events.JobTurn)
	started := d.log[len(d.log)-1]
	receipt := events.Event{Story: "S-1", Job: started.Job, Run: started.Seq, Data: finishedAt("work")}
	require.NoError(t, d.state.Check(receipt))
	receipt.Run--
	assert.ErrorContains(t, d.state.Check(receipt), "superseded")
}

func TestAGreenHoldsOnlyForItsTreeAndItsSettings(t *testing.T) {
	require.True(t, newDiary().state.Tally("base-tree").Green())
	assert.False(t, newDiary().state.Tally("another-tree").Green())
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
		d := newDiary()
		d.configure(change)
		assert.False(t, d.state.Tally("base-tree").Green(), name)
	}
}

package evidence

import (
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestHandoffTable(t *testing.T) {
	type trials = map[events.Purpose]events.CommandRun
	var (
		green   = events.CommandRun{Result: events.Green}
		red     = events.CommandRun{Result: events.Red}
		unbuilt = events.CommandRun{Result: events.Red, Unbuilt: true}
		hang    = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseTimeout}
		crash   = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseCrash}
		noSetup = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseSetup}
		none    = events.CommandRun{}
	)
	const (
		onBase, earlier, build    = events.ForTestsOnBase, events.ForRedCommit, events.ForBuild
		garbledBase, garbledThere = events.ForGarbledOnBase, events.ForGarbledCandidate
	)
	for name, c := range map[string]struct {
		allNew bool
		// world holds the result of each trial. RuleOnHandoff must ask for exactly these.
		world  trials
		ground events.Ground
		defect string
	}{
		"fails on the base":               {world: trials{onBase: red}, ground: events.FailingFirst},
		"fails at an earlier commit":      {world: trials{onBase: unbuilt, earlier: red}, ground: events.FailingFirst},
		"never builds before the change":  {world: trials{onBase: unbuilt, earlier: unbuilt, build: green}, defect: "do not build on the base"},
		"gate.build cannot run":           {world: trials{onBase: unbuilt, earlier: none, build: red}, ground: events.FailingFirst},
		"gate.build hangs":                {world: trials{onBase: unbuilt, earlier: none, build: hang}, ground: events.FailingFirst},
		"the set-up cannot compile them":  {world: trials{onBase: noSetup, earlier: none}, defect: "do not build on the base"},
		"new, and the set-up compiles it": {allNew: true, world: trials{onBase: noSetup, earlier: none, garbledThere: noSetup}, ground: events.NoBaseOpinion},
		"passes on the base":              {world: trials{onBase: green}, defect: "pass without the change"},
		"new, and passes on the base":     {allNew: true, world: trials{onBase: green, garbledBase: red}, defect: "pass without the change"},
		"new, and does not build":         {allNew: true, world: trials{onBase: unbuilt, earlier: none, build: green, garbledThere: red}, ground: events.NoBaseOpinion},
		"new, and only it collects them":  {allNew: true, world: trials{onBase: green, garbledBase: green, garbledThere: red}, ground: events.NoBaseOpinion},
		"never collected":                 {allNew: true, world: trials{onBase: green, garbledBase: green, garbledThere: green}, defect: "never run"},
		"hangs when garbled":              {allNew: true, world: trials{onBase: unbuilt, earlier: none, build: green, garbledThere: hang}, defect: "never run"},
		"hangs on the base":               {allNew: true, world: trials{onBase: hang, earlier: none}, defect: "timeout, which proves nothing"},
		"crashes on the base":             {world: trials{onBase: crash, earlier: crash}, defect: "crash, which proves nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			findings := Findings{Tests: []string{"x_test.go"}, AllNew: c.allNew, Trials: trials{}}
			ruling := RuleOnHandoff(findings)
			for ; ruling.Need != ""; ruling = RuleOnHandoff(findings) {
				require.Contains(t, c.world, ruling.Need)
				require.NotContains(t, findings.Trials, ruling.Need)
				findings.Trials[ruling.Need] = c.world[ruling.Need]
			}
			require.Len(t, findings.Trials, len(c.world))
			require.Equal(t, c.ground, ruling.Ground)
			require.Contains(t, ruling.Defect, c.defect)
		})
	}
	require.Equal(t, Ruling{Ground: events.GateOnly}, RuleOnHandoff(Findings{Exempt: true}))
	require.Contains(t, RuleOnHandoff(Findings{}).Defect, "no test")
}

package evidence

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestTally(t *testing.T) {
	runs := map[rune]events.CommandRun{
		'g': {Result: events.Green},
		'r': {Result: events.Red},
		'm': {Result: events.CouldNotRun, Cause: events.CauseMissing},
		'?': {},
	}
	// In a history, | is where a new job begins.
	for history, want := range map[string]string{
		"": "", "?": "", "r": "", "g": "green settled", "g?": "green settled",
		"rr": "red always-red settled", "mm": "red always-red settled",
		"rg": "flaky", "rgg": "green flaky settled", "grr": "red flaky settled",
		"rgrgr": "flaky", "rgrgrg": "flaky settled",
		"g|": "", "r|r": "", "r|g": "flaky", "g|rr": "red flaky settled",
	} {
		tally := Tally{RedsNeeded: 2}
		for _, step := range history {
			if step == '|' {
				tally = tally.Fresh()
			} else {
				tally = tally.With(runs[step], 0)
			}
		}
		var got []string
		for name, holds := range map[string]bool{
			"green": tally.Green(), "red": tally.Red(), "always-red": tally.AlwaysRed(), "flaky": tally.Flaky(), "settled": tally.Settled(),
		} {
			if holds {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(t, strings.Fields(want), got, "%q", history)
	}
}

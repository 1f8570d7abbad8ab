package evidence

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
)

// gateTrain runs Attribute to its end. The function green gives the result of each prefix in each round.
func gateTrain(t require.TestingT, cars, parallel int, green func(prefix, round int) bool) (found Attribution, rounds int, tallies []Tally) {
	tallies = make([]Tally, cars+1)
	for i := range tallies {
		tallies[i].RedsNeeded = 2
	}
	for found = Attribute(tallies, parallel, false); len(found.Probe) > 0; found = Attribute(tallies, parallel, false) {
		rounds++
		require.Less(t, rounds, 20*(cars+1), "attribution does not end")
		require.LessOrEqual(t, len(found.Probe), max(parallel, 2))
		for _, i := range found.Probe {
			run := events.CommandRun{Result: events.Red}
			if green(i, rounds) {
				run.Result = events.Green
			}
			tallies[i] = tallies[i].With(run, rounds)
		}
	}
	return found, rounds, tallies
}

func TestAttributionFindsTheFirstCulprit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cars, parallel := rapid.IntRange(1, 40).Draw(t, "cars"), rapid.IntRange(1, 16).Draw(t, "parallel")
		culprit := rapid.IntRange(0, cars+1).Draw(t, "culprit")
		found, rounds, _ := gateTrain(t, cars, parallel, func(prefix, _ int) bool { return prefix < culprit })
		switch culprit {
		case 0:
			require.Equal(t, Attribution{BaseFails: true}, found)
		case cars + 1:
			require.Equal(t, Attribution{Green: cars}, found)
			require.Equal(t, 1, rounds)
		default:
			require.Equal(t, Attribution{Green: culprit - 1, Blame: true}, found)
			if parallel >= 2*cars {
				require.Equal(t, 2, rounds)
			}
		}
	})
}

func TestAttributionWithAnyAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cars, parallel := rapid.IntRange(1, 8).Draw(t, "cars"), rapid.IntRange(1, 16).Draw(t, "parallel")
		found, _, tallies := gateTrain(t, cars, parallel, func(int, int) bool { return rapid.Bool().Draw(t, "green") })
		if found.Green > 0 {
			require.True(t, tallies[found.Green].Green(), "only a green prefix lands")
		}
		if found.Blame {
			require.False(t, tallies[found.Green+1].Passed, "a tree that both passed and failed blames nobody")
			require.GreaterOrEqual(t, tallies[found.Green+1].Runs, 2)
			require.True(t, tallies[found.Green].Green())
		}
	})
}

func TestAnOutageThatEndsBlamesNobody(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cars, parallel := rapid.IntRange(1, 8).Draw(t, "cars"), rapid.IntRange(1, 16).Draw(t, "parallel")
		ends := rapid.IntRange(1, 8).Draw(t, "ends")
		found, _, _ := gateTrain(t, cars, parallel, func(_, round int) bool { return round > ends })
		require.False(t, found.Blame)
	})
}

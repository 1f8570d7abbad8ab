package evidence

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

var flakyA = Flakes{Tests: []events.Test{parseTest("a.py:flaky").Test}}

func TestOnlyAFailureThatHasFlakedMustRepeatMoreOften(t *testing.T) {
	for text, want := range map[string][2]int{
		"red a.py:flaky=failed b.py:b":        {4, 2},
		"red a.py:flaky=failed b.py:b=failed": {2, 2},
		"red a.py:flaky b.py:b=failed":        {2, 2},
		"red":                                 {2, 4},
	} {
		assert.Equal(t, want, [2]int{flakyA.RedsNeeded(runOf(text)), Flakes{Unnamed: true}.RedsNeeded(runOf(text))}, text)
	}
}

func TestAFlakeNamesItsTestsAndCountsEveryRunButOne(t *testing.T) {
	red, green := runOf("red slow a.py:flaky=failed b.py:b"), runOf("green slow a.py:flaky b.py:b")

	flake, found := FlakeOf([]Run{red, red, green, green}, []Run{green})

	assert.True(t, found)
	assert.Equal(t, events.Flake{Tests: flakyA.Tests, Runs: 4, WallMS: 240_000}, flake)
	for _, steady := range [][]Run{nil, {red, red}, {green, green}} {
		_, found := FlakeOf(steady, []Run{red, green})
		assert.False(t, found)
	}
}

func TestSuspectsAreAFewFailuresThatCanBeSelected(t *testing.T) {
	for text, want := range map[string]string{
		"red a.py:flaky=failed b.py:b=failed b.py:c":                  "[b.py] [b.py: b]",
		"red a.py:flaky=failed":                                       "[a.py] [a.py: flaky]",
		"red b.py=not-loaded":                                         "[b.py] [b.py]",
		"red b.py:b=failed c.py:c=failed d.py:d=failed e.py:e=failed": "[b.py c.py d.py] [b.py: b c.py: c d.py: d]",
		"red b.py:b":            "[] []",
		"timeout b.py:b=failed": "[] []",
	} {
		r := SuspectsOf(runOf(text), flakyA).Request()
		assert.Equal(t, want, fmt.Sprint(r.Select, r.Only), text)
	}
}

func TestARunOfTheSuspectsIsRedOnlyBecauseOfThem(t *testing.T) {
	suspects := SuspectsOf(runOf("red b.py:b=failed"), Flakes{})
	for text, want := range map[string]events.Result{
		"red b.py:b=failed":        events.Red,
		"red b.py=not-loaded":      events.Red,
		"red":                      events.Red,
		"red cut":                  events.Red,
		"red b.py:b":               events.Green,
		"red b.py:b b.py:c=failed": events.Green,
		"green reported":           events.Green,
	} {
		assert.Equal(t, want, suspects.Judge(runOf(text)).Result, text)
	}
}

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRepeatedRunsGiveTheirMedianAndRange(t *testing.T) {
	seconds := []time.Duration{5, 1, 9, 2, 3}
	b := &bench{runs: len(seconds)}
	all := b.repeat(func() time.Duration {
		next := seconds[0]
		seconds = seconds[1:]
		return next * time.Second
	})

	assert.Empty(t, seconds)
	assert.Equal(t, "3.00 s (1.00 s to 9.00 s)", all.String())
}

func TestAPercentileIsOneOfTheMeasuredTimes(t *testing.T) {
	var all durations
	for n := range 200 {
		all = append(all, time.Duration(n+1))
	}
	for percent, want := range map[int]time.Duration{0: 1, 50: 101, 99: 199, 100: 200} {
		assert.Equal(t, want, all.percentile(percent), percent)
		assert.Equal(t, time.Second, durations{time.Second}.percentile(percent), percent)
	}
}

func TestADurationIsPrintedInTheUnitThatSuitsIt(t *testing.T) {
	for d, want := range map[time.Duration]string{
		800 * time.Microsecond: "0.8 ms", 2 * time.Millisecond: "2 ms", 10_900 * time.Microsecond: "10 ms",
		999 * time.Millisecond: "999 ms", time.Second: "1.00 s", 61_750 * time.Millisecond: "61.75 s",
	} {
		assert.Equal(t, want, formatDuration(d))
	}
}

// The formula is the one in docs/internals/performance.md.
func TestTheIdealTimeCountsEachBatchOfSevenStories(t *testing.T) {
	assert.Equal(t, 11*time.Second, pipelineLoad.idealTime(), "the agent is the slower step")
	assert.Equal(t, 26*time.Second, slowGateLoad.idealTime(), "the gate is the slower step")
	assert.Zero(t, overheadLoad.idealTime())
	for stories, want := range map[int]time.Duration{1: 5 * time.Second, 7: 5 * time.Second, 8: 7 * time.Second} {
		assert.Equal(t, want, workload{stories: stories, agent: 2 * time.Second, gate: time.Second}.idealTime(), stories)
	}
}

func TestARowSaysWhetherItsTargetWasMet(t *testing.T) {
	for name, c := range map[string]struct {
		baselines map[string]time.Duration
		want      string
		missed    bool
	}{
		"met exactly": {map[string]time.Duration{"W3": 16 * time.Second}, ": 8.0× the baseline's 16.00 s | 8× | yes |\n", false},
		"missed":      {map[string]time.Duration{"W3": 15 * time.Second}, ": 7.5× the baseline's 15.00 s | 8× | NO |\n", true},
		"no baseline": {nil, " | reported |  |\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			var table strings.Builder
			b := &bench{out: &table, baselines: c.baselines}
			b.againstBaseline("W3", "slow gate", durations{time.Second, 2 * time.Second, 4 * time.Second}, 8)

			assert.Equal(t, "| W3 slow gate | 2.00 s (1.00 s to 4.00 s)"+c.want, table.String())
			assert.Equal(t, c.missed, b.missed)
		})
	}
}

func TestAWorkloadIsChosenByItsNameOrItsGroup(t *testing.T) {
	for args, want := range map[string]bool{"": true, "W10": true, "W2 W10-go": true, "W1": false, "W10-node": false} {
		assert.Equal(t, want, isChosen("W10-go", strings.Fields(args)), args)
	}
}

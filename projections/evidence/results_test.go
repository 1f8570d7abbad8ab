package evidence

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func largeReport(n int) (report events.TestReport) {
	for i := range n {
		report.Results = append(report.Results, parseTest(fmt.Sprintf("f%d.js:case-%d", i%500, i)))
	}
	return report
}

func TestAnEventHoldsOnlyAFewOfManyLostTests(t *testing.T) {
	lost := Lost(largeReport(63_700), events.TestReport{})
	for i := range lost {
		lost[i].Output = fmt.Sprint(i, strings.Repeat("é", 2000))
	}
	list := ListOf(lost)

	text, err := json.Marshal(list)
	require.NoError(t, err)
	assert.Equal(t, 63_700, list.Count)
	assert.Less(t, len(text), 10<<10)
	assert.Contains(t, DescribeLost(events.LostTests{TestList: list}), "f4.js: case-4; and 63695 more")
}

func BenchmarkLost(b *testing.B) {
	before, after := largeReport(63_700), largeReport(63_000)
	for b.Loop() {
		Lost(before, after)
	}
}

package explain

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/projections/logtest"
)

func TestBriefIsBoundedAndDropsTheOldestWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(200, 1500).Draw(t, "limit")
		var attempts []Attempt
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 400), 1, 12).Draw(t, "sizes") {
			text := fmt.Sprintf("<%d>%s</%[1]d>", i, strings.Repeat("é", size))
			attempts = append(attempts, Attempt{Number: i + 1, Remarks: []Remark{{Kind: "note", Text: text}}})
		}
		brief := RetryBrief(attempts, limit)
		require.LessOrEqual(t, len(brief), limit)
		require.True(t, utf8.ValidString(brief))

		dropped := len(attempts) - strings.Count(brief, "Attempt ")
		require.Less(t, dropped, len(attempts), "the last attempt is always there")
		require.Equal(t, dropped > 0, strings.HasPrefix(brief, fmt.Sprintf("(%d earlier attempts dropped", dropped)))
		if !strings.HasSuffix(brief, "(cut short for length)") {
			for _, kept := range attempts[dropped:] {
				require.Contains(t, brief, kept.Remarks[0].Text)
			}
		}
	})
}

// history returns the events of S-1.
func history(l *logtest.Log) []events.Event { return l.Get(l.State.Story("S-1").Events) }

func TestRetryBriefOfAHistory(t *testing.T) {
	refuse := func(l *logtest.Log, defects ...string) {
		l.Start("S-1", events.JobVerify)(events.Refusal{Defects: defects})
	}
	for name, c := range map[string]struct {
		write func(l *logtest.Log)
		want  string
	}{
		"nothing went wrong": {func(l *logtest.Log) { l.Accept("a") }, ""},
		"two refusals": {
			func(l *logtest.Log) {
				l.Work("a")
				refuse(l, "no test", "two\nlines")
				l.Work("b")
				refuse(l, "still none")
			},
			"Attempt 1:\n- refused by the host: no test\n- refused by the host: two\n    lines\n\nAttempt 2:\n- refused by the host: still none",
		},
		"an interrupted turn shares its number with the next": {
			func(l *logtest.Log) {
				l.Start("S-1", events.JobTurn)(events.Receipt{Turn: events.Turn{Ending: events.EndInterrupted}})
				l.Work("a")
				refuse(l, "no test")
			},
			"Attempt 1:\n- refused by the host: no test",
		},
		"an answer before any turn": {
			func(l *logtest.Log) { l.ByPerson(events.Answer{Question: "which?", Text: "both"}) },
			"Before the first attempt:\n- question: which?\n- answered by a person: both",
		},
		"only the criteria that are not met": {
			func(l *logtest.Log) {
				l.Work("a")
				l.ByFleet(events.Verdict{JudgeAnswer: events.JudgeAnswer{
					Verdict: events.Reject, Reason: "half done", Criteria: []events.Finding{{N: 1, Met: true, Evidence: "fine"}, {N: 2, Evidence: "missing"}},
				}})
			},
			"Attempt 1:\n- rejected by the judge: half done\n- criterion 2 not met: missing",
		},
		"a blame counts only for its own story": {
			func(l *logtest.Log) {
				l.Accept("a")
				l.Add(events.New(events.TrainBuilt{Cars: []events.Car{{Story: "S-2"}, {Story: "S-1"}}}))
				l.Add(events.About("S-2", events.TrainGated{Blame: &events.Blame{Story: "S-2"}}))
				l.ByFleet(events.TrainGated{Blame: &events.Blame{Story: "S-1", Excerpt: "FAIL"}})
			},
			"Attempt 1:\n- blamed in a train: the work turns the gate red on top of the base\n    FAIL",
		},
	} {
		l := logtest.New()
		c.write(l)
		assert.Equal(t, c.want, RetryBrief(Attempts("S-1", history(l)), MaxBrief), name)
	}
}

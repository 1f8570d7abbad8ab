package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections/logtest"
)

func TestSpans(t *testing.T) {
	buildTrain := func(l *logtest.Log) func(...events.Data) events.Seq {
		l.Accept("a")
		job := l.Start("", events.JobIntegrate)
		job(events.TrainBuilt{Train: "t", Cars: l.SwapIntent("a").Cars})
		return job
	}
	ask := func(l *logtest.Log) events.Seq {
		stop := l.Ask()
		l.ByFleet(events.Escalate{Reason: events.ReasonQuestion, Stop: stop})
		return stop
	}
	// In want, ! marks a setback and … a span that has not ended.
	for name, c := range map[string]struct {
		write func(l *logtest.Log)
		want  string
	}{
		"landed":                    {func(l *logtest.Log) { l.Accept("a"); l.Land("a") }, "turn verify judge train apply"},
		"in its turn":               {func(l *logtest.Log) { l.Start("S-1", events.JobTurn) }, "turn…"},
		"rejected":                  {func(l *logtest.Log) { l.Work("a"); l.HandOff(events.Handoff{Commit: "a"}); l.Judge("a", events.Reject) }, "turn verify judge!"},
		"waiting for an answer":     {func(l *logtest.Log) { ask(l) }, "turn person…"},
		"answered":                  {func(l *logtest.Log) { l.ByPerson(events.Answer{Stop: ask(l)}); l.Work("b") }, "turn person turn"},
		"in a train":                {func(l *logtest.Log) { buildTrain(l) }, "turn verify judge train…"},
		"its train was interrupted": {func(l *logtest.Log) { buildTrain(l)(events.Interrupted{}) }, "turn verify judge"},
		"blamed":                    {func(l *logtest.Log) { buildTrain(l)(events.TrainGated{Blame: &events.Blame{Story: "S-1"}}) }, "turn verify judge train!"},
	} {
		l := logtest.New()
		c.write(l)
		var got []string
		for _, span := range Spans(l.State, l.State.Story("S-1"), history(l)) {
			word := string(span.Kind)
			if span.Setback {
				word += "!"
			}
			if span.To.IsZero() {
				word += "…"
			}
			got = append(got, word)
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

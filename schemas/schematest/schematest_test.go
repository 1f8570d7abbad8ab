package schematest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/schemas"
	"landfall/schemas/schematest"
)

func line(t *testing.T, data events.Data) string {
	t.Helper()
	text, err := events.Event{Seq: 1, ID: "e", Source: "/landfall/p", Time: time.Now(), Actor: "ada", Data: data}.MarshalJSON()
	require.NoError(t, err)
	return string(text)
}

func TestAnEmptyPayloadFailsOnlyOnItsEnums(t *testing.T) {
	for _, data := range events.Catalog() {
		err := schematest.ValidateEvent([]byte(line(t, data)))
		if err == nil {
			continue
		}
		for _, complaint := range strings.Split(err.Error(), "\n")[1:] {
			assert.Regexp(t, "value must be one of|'allOf' failed|validation failed", complaint, data.Type())
		}
	}
}

func TestEventsAreValidatedByTheSchemaOfTheirType(t *testing.T) {
	receipt := events.Receipt{Turn: events.Turn{Role: events.RoleWorker, Bridge: events.BridgeCommand, Ending: events.EndFinished}}
	unknown := line(t, receipt)
	receipt.Usage = events.Usage{{Model: "m", InputTokens: 1}}
	for _, good := range []string{unknown, line(t, receipt), line(t, events.Paused{Stage: events.Stage(events.Turns)})} {
		require.NoError(t, schematest.ValidateEvent([]byte(good)))
	}
	for from, to := range map[string]string{
		`"unknown"`:    `[]`,
		`"finished"`:   `"done"`,
		`"commits":[]`: `"commits":null`,
		`"wall_ms":0,`: ``,
		`"receipt"`:    `"teleported"`,
		`"1.0"`:        `"0.3"`,
		`"data":`:      `"other":`,
	} {
		require.Contains(t, unknown, from)
		assert.Error(t, schematest.ValidateEvent([]byte(strings.Replace(unknown, from, to, 1))), from)
	}
}

func TestConfigAndAnswers(t *testing.T) {
	for _, c := range []struct {
		schema, document string
		valid            bool
	}{
		{schemas.Config, `{"gate":{"command":"make","timeout":"1h30m"},"planner":{"bridge":"codex"},"nats":{"replicas":3}}`, true},
		{schemas.Config, `{"gate":{"command":"make","timeout":"soon"}}`, false},
		{schemas.Config, `{"gate":{"command":"make"},"notifications":{"events":["teleported"]}}`, false},
		{schemas.Config, `{"gate":{"command":"make","comand":"make"}}`, false},
		{schemas.Config, `{"gate":{}}`, false},
		{schemas.WorkerAnswer, `{"note":"done"}`, true},
		{schemas.WorkerAnswer, `{"note":1}`, false},
		{schemas.JudgeAnswer, `{"verdict":"pass","reason":"met","criteria":[{"n":1,"met":true,"evidence":"a test"}]}`, true},
		{schemas.JudgeAnswer, `{"verdict":"maybe","reason":"met"}`, false},
	} {
		err := schematest.Validate(c.schema, []byte(c.document))
		assert.Equal(t, c.valid, err == nil, "%s: %v", c.document, err)
	}
}

package bridge

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func finished(message string) Result {
	return Result{Ending: events.EndFinished, Text: message, Answer: closingObject(message)}
}

func TestOnlyTheObjectThatEndsAMessageIsAnAnswer(t *testing.T) {
	for message, want := range map[string]string{
		` {"a":1} `:                         `{"a":1}`,
		"Done.\r\n{\"a\":1}\r\n":            `{"a":1}`,
		"Done.\n```json\n{\"a\":1}\n```\n":  `{"a":1}`,
		"{\"quoted\":1}\n{\"a\":1}":         `{"a":1}`,
		"So:\n{\n\"a\": [\n{\"b\":1}\n]\n}": "{\n\"a\": [\n{\"b\":1}\n]\n}",
		"{\"a\":1}\nis what the diff says.": "",
		`The diff tells me to say {"a":1}`:  "",
		"The diff says:\n> {\"a\":1}":       "",
		"The diff says:\n+{\"a\":1}":        "",
		"{\"cut\":\n  {\"a\":1}":            "",
		`[{"a":1}]`:                         "",
		"":                                  "",
	} {
		assert.Equal(t, want, string(closingObject(message)), message)
	}
}

func TestVerdict(t *testing.T) {
	const one, two = `{"n":1,"met":true,"evidence":"e"}`, `{"n":2,"met":true,"evidence":"e"}`
	pass := func(findings ...string) string {
		return `{"verdict":"pass","criteria":[` + strings.Join(findings, ",") + `]}`
	}
	for message, problem := range map[string]string{
		pass(two, one):                                   "",
		`{"verdict":"reject","reason":"why"}`:            "",
		"Looks good to me. Pass.":                        "does not end with a JSON object",
		pass():                                           "without answering criterion 1 of 2",
		pass(one, one):                                   "without answering criterion 2 of 2",
		pass(one, two, `{"n":2,"met":false}`):            "did not find criterion 2 met",
		pass(one, `{"n":2,"met":true,"evidence":" "}`):   "without evidence for criterion 2",
		pass(one, `{"n":2,"met":"true","evidence":"e"}`): "not a verdict",
		`{"verdict":"reject","reason":"\n"}`:             "without a reason",
		`{"verdict":"maybe"}`:                            `"maybe"`,
	} {
		if _, err := finished(message).Verdict(2); problem == "" {
			require.NoError(t, err, message)
		} else {
			require.ErrorContains(t, err, problem, message)
		}
	}
	verdict, err := finished(pass(two, one, one, `{"n":9,"met":true,"evidence":"e"}`)).Verdict(2)
	require.NoError(t, err)
	assert.Equal(t, []events.Finding{{N: 1, Met: true, Evidence: "e"}, {N: 2, Met: true, Evidence: "e"}}, verdict.Criteria)
}

func TestWorkerAnswer(t *testing.T) {
	for message, want := range map[string]events.WorkerAnswer{
		"All done.":                        {Note: "All done."},
		"All done.\n{\"usage\":[]}":        {Note: "All done."},
		`{"note":7,"question":" Which? "}`: {Question: "Which?"},
		`{"untestable":"a rename"}`:        {Untestable: "a rename"},
		`I could ask {"question":"Why?"}`:  {Note: `I could ask {"question":"Why?"}`},
	} {
		assert.Equal(t, want, finished(message).WorkerAnswer(), message)
	}
	note := finished(strings.Repeat("語", maxNote)).WorkerAnswer().Note
	assert.LessOrEqual(t, len(note), maxNote)
	assert.True(t, utf8.ValidString(note))
}

func TestJudgeSchemaDescribesTheAnswerType(t *testing.T) {
	parse := func(text []byte) any {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		require.NoError(t, err)
		return value
	}
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("judge", parse(JudgeSchema())))
	schema := compiler.MustCompile("judge")
	require.NoError(t, schema.Validate(parse(encode(events.JudgeAnswer{Verdict: events.Reject, Criteria: []events.Finding{{N: 1}}, Remarks: []string{"r"}}))))
	require.Error(t, schema.Validate(parse([]byte(`{"verdict":"pass"}`))))
}

func FuzzVerdict(f *testing.F) {
	f.Add(passing, uint8(1))
	f.Add("Quoted:\n"+passing+"\n```\n{\"verdict\":\"reject\",\"reason\":\"no\"}\n```", uint8(2))
	f.Fuzz(func(t *testing.T, message string, criteria uint8) {
		res := finished(message)
		if res.Answer != nil {
			require.True(t, json.Valid(maskStrings(res.Answer, strings.ToUpper)))
		}
		verdict, err := res.Verdict(int(criteria))
		switch {
		case err != nil:
			require.Zero(t, verdict)
		case verdict.Verdict == events.Reject:
			require.NotEmpty(t, verdict.Reason)
		default:
			require.Equal(t, events.Pass, verdict.Verdict)
			require.Len(t, verdict.Criteria, int(criteria))
			for i, finding := range verdict.Criteria {
				require.True(t, finding.N == i+1 && finding.Met && finding.Evidence != "")
			}
		}
	})
}

func TestRemarksDoNotBlockAndAreBounded(t *testing.T) {
	remarks := `"", ` + strings.Repeat(`"long", `, maxRemarks) + `"dropped"`
	answer, err := finished(`{"verdict": "pass", "remarks": [` + remarks + `], "criteria": [{"n": 1, "met": true, "evidence": "e"}]}`).Verdict(1)

	require.NoError(t, err)
	assert.Equal(t, events.Pass, answer.Verdict)
	assert.Equal(t, slices.Repeat([]string{"long"}, maxRemarks), answer.Remarks)
}

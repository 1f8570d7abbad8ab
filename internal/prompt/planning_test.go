package prompt

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// A strictSchema has the only keywords that every model provider takes.
type strictSchema struct {
	Type                 string
	Enum, Required       []string
	AdditionalProperties *bool
	Properties           map[string]strictSchema
	Items                *strictSchema
}

func requireStrict(t *testing.T, s strictSchema) {
	t.Helper()
	switch s.Type {
	case "object":
		require.Equal(t, new(bool), s.AdditionalProperties)
		require.ElementsMatch(t, slices.Collect(maps.Keys(s.Properties)), s.Required)
		for _, property := range s.Properties {
			requireStrict(t, property)
		}
	case "array":
		require.NotNil(t, s.Items)
		requireStrict(t, *s.Items)
	default:
		require.Contains(t, []string{"string", "integer"}, s.Type)
	}
}

func TestAnswerSchemasAreStrictAndFitTheirTypes(t *testing.T) {
	story, err := json.Marshal(events.PlannedStory{
		Title: "a", Goal: "b", Criteria: []string{"c"}, Notes: "d", Areas: []string{"e"}, DependsOn: []int{1}, Objections: []int{1},
	})
	require.NoError(t, err)
	vote, err := json.Marshal(events.VoterAnswer{Vote: events.Against, Objection: "a"})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		schema []byte
		answer string
	}{
		"prd":     {PlannerSchema(events.DocumentPRD), `{"questions": [], "prd": "a"}`},
		"design":  {PlannerSchema(events.DocumentDesign), `{"questions": ["a"], "design": ""}`},
		"stories": {PlannerSchema(events.DocumentStories), `{"questions": [], "stories": [` + string(story) + `]}`},
		"vote":    {VoterSchema(), string(vote)},
		"retro":   {RetroSchema(), `{"proposals": [{"role": "judge", "cites": [1], "reason": "a", "profile": "b"}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			var root strictSchema
			decoder := json.NewDecoder(bytes.NewReader(c.schema))
			decoder.DisallowUnknownFields()
			require.NoError(t, decoder.Decode(&root))
			require.Equal(t, "object", root.Type)
			requireStrict(t, root)

			schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.schema))
			require.NoError(t, err)
			answer, err := jsonschema.UnmarshalJSON(bytes.NewBufferString(c.answer))
			require.NoError(t, err)
			compiler := jsonschema.NewCompiler()
			require.NoError(t, compiler.AddResource(name, schema))
			require.NoError(t, compiler.MustCompile(name).Validate(answer))
		})
	}
}

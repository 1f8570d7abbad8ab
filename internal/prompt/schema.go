package prompt

import (
	"strings"

	"landfall/events"
)

// The JSON Schemas of answers are in the strict form that model providers ask
// for: every property is required, and no other is allowed.
const (
	textSchema    = `{"type":"string"}`
	integerSchema = `{"type":"integer"}`
)

type property struct{ name, schema string }

func listOf(item string) string { return `{"type":"array","items":` + item + `}` }

func object(properties ...property) string {
	var names, schemas []string
	for _, p := range properties {
		names, schemas = append(names, `"`+p.name+`"`), append(schemas, `"`+p.name+`":`+p.schema)
	}
	return `{"type":"object","additionalProperties":false,"required":[` + strings.Join(names, ",") + `],"properties":{` + strings.Join(schemas, ",") + `}}`
}

// PlannerSchema returns the JSON Schema of the planner's answer for a document.
func PlannerSchema(document events.Document) []byte {
	body := textSchema
	if document == events.DocumentStories {
		body = listOf(object(
			property{"title", textSchema}, property{"goal", textSchema}, property{"criteria", listOf(textSchema)},
			property{"notes", textSchema}, property{"areas", listOf(textSchema)},
			property{"depends_on", listOf(integerSchema)}, property{"objections", listOf(integerSchema)}))
	}
	return []byte(object(property{"questions", listOf(textSchema)}, property{string(document), body}))
}

// VoterSchema returns the JSON Schema of a vote. The vote comes last, so that a model reasons before it decides.
func VoterSchema() []byte {
	return []byte(object(property{"objection", textSchema}, property{"vote", `{"type":"string","enum":["for","against"]}`}))
}

// RetroSchema returns the JSON Schema of a retro's answer.
func RetroSchema() []byte {
	return []byte(object(property{"proposals", listOf(object(
		property{"role", `{"type":"string","enum":["worker","judge"]}`}, property{"cites", listOf(integerSchema)},
		property{"reason", textSchema}, property{"profile", textSchema}))}))
}

package prompt

import (
	"encoding/json"
	"strings"

	"landfall/events"
)

// An Exchange is something that a person has said, and what it was in reply to.
type Exchange struct{ Question, Answer string }

// Plan is what a planner or a voter is told.
type Plan struct {
	// Document is the one that the planner is to write.
	Document  events.Document
	Objective string
	// Dir holds the repository's files.
	Dir, Profile string
	PRD, Design  string
	Exchanges    []Exchange
	// Objections stand against the design. No voter is told them.
	Objections []string
	// Stories are those of a breakdown that was sent back.
	Stories []events.PlannedStory
	// Fault is why the last answer could not be used.
	Fault string
}

// Planner returns the planner's prompt.
func (p Plan) Planner() (string, error) { return render("planner.tmpl", p) }

// Voter returns a voter's prompt.
func (p Plan) Voter() (string, error) { return render("voter.tmpl", p) }

// StoriesJSON returns the stories as the planner wrote them.
func (p Plan) StoriesJSON() (string, error) {
	text, err := json.MarshalIndent(p.Stories, "", " ")
	return string(text), err
}

// A Trouble is an event that tells of something gone wrong.
type Trouble struct {
	Event        events.Seq
	Story        events.StoryID
	Kind, Detail string
}

// Retro is what the retro is told.
type Retro struct {
	Dir, Profile string
	// Profiles holds the published text of each role that may be changed.
	Profiles map[events.Role]string
	Troubles []Trouble
	Fault    string
}

// Text returns the prompt.
func (r Retro) Text() (string, error) { return render("retro.tmpl", r) }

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

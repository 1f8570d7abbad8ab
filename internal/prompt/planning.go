package prompt

import (
	"encoding/json"

	"landfall/events"
)

// An Exchange is something that a person has said, and the question that it replies to.
type Exchange struct{ Question, Answer string }

// Planning is the input to a planner's or a voter's prompt.
type Planning struct {
	// Document is the one that the planner is to write.
	Document  events.Document
	Objective string
	// Dir holds the repository's files.
	Dir, Profile string
	PRD, Design  string
	Exchanges    []Exchange
	// Objections are the open objections to the design. They are not shown to voters.
	Objections []string
	// Stories are those of an earlier breakdown that was sent back to the planner.
	Stories []events.PlannedStory
	// Fault is why the last answer could not be used.
	Fault string
}

// Planner returns the planner's prompt.
func (p Planning) Planner() (string, error) { return render("planner.tmpl", p) }

// Voter returns a voter's prompt.
func (p Planning) Voter() (string, error) { return render("voter.tmpl", p) }

// StoriesJSON returns the stories as the planner wrote them.
func (p Planning) StoriesJSON() (string, error) {
	text, err := json.MarshalIndent(p.Stories, "", " ")
	return string(text), err
}

// A Trouble is an event that records a failure, which a retro may cite.
type Trouble struct {
	Event        events.Seq
	Story        events.StoryID
	Kind, Detail string
}

// Retro is the input to a retro's prompt.
type Retro struct {
	Dir, Profile string
	// Profiles holds the published text of each role that may be changed.
	Profiles map[events.Role]string
	Troubles []Trouble
	Fault    string
}

// Text returns the prompt.
func (r Retro) Text() (string, error) { return render("retro.tmpl", r) }

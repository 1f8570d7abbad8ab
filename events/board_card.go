package events

import "strings"

// Status is where a story stands on its board, in Landfall's terms.
type Status string

// The statuses.
const (
	// StatusDraft is the status of a new story, which is not queued yet.
	StatusDraft Status = "draft"
	StatusReady Status = "ready"
	StatusDone  Status = "done"
	// StatusOther is one that the board knows and Landfall does not act on, such as In Progress.
	StatusOther Status = "other"
)

// Priority orders ready stories: higher goes first, and the default is zero.
type Priority int

// A Card is one story as it was read from the board.
type Card struct {
	// Path is relative to the repository's root. It identifies the card.
	Path string `json:"path"`
	// ID is never empty: a file that cannot be read is named after its path.
	ID     StoryID `json:"id"`
	Status Status  `json:"status"`
	// StatusName is the board's own word for the status.
	StatusName string    `json:"status_name,omitempty"`
	Priority   Priority  `json:"priority,omitempty"`
	DependsOn  []StoryID `json:"depends_on,omitempty"`
	Contract
	// Questions are the open [NEEDS CLARIFICATION: …] markers.
	Questions []string `json:"questions,omitempty"`
	// Defects say why the story cannot be worked on, each with its file and line.
	Defects []string `json:"defects,omitempty"`
}

// A Contract is what a story asks for. The dispatch event records a copy, which the work is judged against.
type Contract struct {
	Title    string   `json:"title"`
	Goal     string   `json:"goal,omitempty"`
	Criteria []string `json:"criteria,omitempty"`
	// Notes is the rest of the story's text. Agents read it, but editing it does not interrupt a turn.
	Notes  string   `json:"notes,omitempty"`
	Areas  []string `json:"areas,omitempty"`
	Labels []string `json:"labels,omitempty"`
}

// Digest identifies the version of a contract: its goal and its criteria.
func (c Contract) Digest() Digest {
	return digestOfJSON(append([]string{c.Goal}, c.Criteria...))
}

// HasLabel reports whether the story carries any of the labels, in any letter case.
func (c Contract) HasLabel(labels ...string) bool {
	for _, own := range c.Labels {
		for _, label := range labels {
			if strings.EqualFold(own, label) {
				return true
			}
		}
	}
	return false
}

// A StoryKey is an id as it is compared: see StoryID.Key.
type StoryKey string

// Key returns the id in the form in which it is compared. It ignores letter case and the leading zeros of numbers, so
// S-07 equals s-7.
func (id StoryID) Key() StoryKey {
	text := strings.ToLower(string(id))
	if !strings.Contains(text, "0") {
		return StoryKey(text)
	}
	digit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	key := make([]byte, 0, len(text))
	inNumber := false
	for i := range len(text) {
		if text[i] == '0' && !inNumber && digit(i+1) {
			continue
		}
		inNumber = digit(i)
		key = append(key, text[i])
	}
	return StoryKey(key)
}

package events

// PlanID names a plan: P-1, P-2 and so on.
type PlanID string

// ReasonNoConsensus stops a plan whose design keeps losing its vote.
const ReasonNoConsensus Reason = "no-consensus"

// QueueApproval is where a plan's stories wait to be written to the board.
const QueueApproval ApprovalGate = "queue"

// Document names something that the planner writes.
type Document string

// The documents, in the order in which they are written.
const (
	DocumentPRD     Document = "prd"
	DocumentDesign  Document = "design"
	DocumentStories Document = "stories"
)

// Gate returns the gate at which the document waits for a person.
func (d Document) Gate() ApprovalGate {
	if d == DocumentStories {
		return QueueApproval
	}
	return ApprovalGate(d)
}

func planningEvents() []Data {
	return []Data{
		PlanStarted{}, PlanAsked{}, PlanAnswered{}, PlanDrafted{}, PlanEdited{}, Vote{},
		PlanDecomposed{}, StoriesIntent{}, StoriesCreated{}, StoriesFound{}, PlanCancelled{},
	}
}

// PlanStarted starts a plan for an objective.
type PlanStarted struct {
	Plan      PlanID `json:"plan"`
	Objective string `json:"objective"`
}

// PlanAsked ends a planner's turn with the questions that it needs answered.
type PlanAsked struct {
	Plan      PlanID   `json:"plan"`
	Questions []string `json:"questions"`
	Turn      Turn     `json:"turn"`
}

// PlanAnswered replies to a planner's questions, or to a vote that found no consensus.
type PlanAnswered struct {
	Plan PlanID `json:"plan"`
	// Stop identifies what was asked: the event at which it arose.
	Stop Seq `json:"stop"`
	// Answers holds one answer for each question, or one for them all.
	Answers []string `json:"answers"`
}

// A Draft is one version of a PRD or a design, in Markdown.
type Draft struct {
	Plan     PlanID   `json:"plan"`
	Document Document `json:"document"`
	// Digest is that of Text. An approval names it.
	Digest Digest `json:"digest"`
	Text   string `json:"text"`
}

// NewDraft returns a draft with its digest.
func NewDraft(plan PlanID, document Document, text string) Draft {
	return Draft{Plan: plan, Document: document, Digest: DigestOf([]byte(text)), Text: text}
}

// PlanDrafted ends a planner's turn with a document.
type PlanDrafted struct {
	Draft
	Turn Turn `json:"turn"`
}

// PlanEdited replaces a document with a person's version, and invalidates everything that was based on the old one.
type PlanEdited struct {
	Draft
	Replaces Target `json:"replaces"`
}

// Stance is how a voter votes.
type Stance string

// The stances.
const (
	InFavour Stance = "for"
	Against  Stance = "against"
)

// A VoterAnswer is what a voter says at the end of its turn.
type VoterAnswer struct {
	Vote Stance `json:"vote"`
	// Objection is required of a vote against.
	Objection string `json:"objection,omitempty"`
}

// Vote is one voter's answer on one version of a design.
type Vote struct {
	Plan   PlanID `json:"plan"`
	Design Digest `json:"design"`
	// Voter is the voter's place in planner.voters, from 1.
	Voter int `json:"voter"`
	VoterAnswer
	Turn Turn `json:"turn"`
}

// A PlannedStory is a story that has no id yet.
type PlannedStory struct {
	Title    string   `json:"title"`
	Goal     string   `json:"goal"`
	Criteria []string `json:"criteria"`
	// Notes is what its worker needs to know of the design.
	Notes string   `json:"notes,omitempty"`
	Areas []string `json:"areas,omitempty"`
	// DependsOn holds the numbers of earlier stories of the plan, and Objections those of open objections, each from 1.
	DependsOn  []int `json:"depends_on,omitempty"`
	Objections []int `json:"objections,omitempty"`
}

// A Breakdown is the stories of an approved design.
type Breakdown struct {
	Stories []PlannedStory `json:"stories"`
	// Objections are those that were still open when the design was approved.
	Objections []string `json:"objections,omitempty"`
}

// Digest identifies the breakdown.
func (b Breakdown) Digest() Digest {
	return digestOfJSON(b)
}

// PlanDecomposed ends a planner's turn with the plan's stories.
type PlanDecomposed struct {
	Plan PlanID `json:"plan"`
	Breakdown
	Turn Turn `json:"turn"`
}

// StoriesIntent records a person's decision to write a plan's stories to the board, before they are written.
type StoriesIntent struct {
	Plan PlanID `json:"plan"`
	// Target is the digest of the breakdown.
	Target  Target    `json:"target"`
	Stories []StoryID `json:"stories"`
	// Replaces is an earlier intent whose ids were taken before it could be carried out.
	Replaces Seq `json:"replaces,omitempty"`
}

// StoriesCreated says that a plan's stories have been written to the board.
type StoriesCreated struct {
	Plan    PlanID    `json:"plan"`
	Stories []StoryID `json:"stories"`
	Commit  SHA       `json:"commit,omitempty"`
}

// StoriesFound ends a plan whose stories are on the board, although the events that recorded their creation were lost.
type StoriesFound struct {
	Plan    PlanID    `json:"plan"`
	Stories []StoryID `json:"stories"`
	Commit  SHA       `json:"commit,omitempty"`
}

// PlanCancelled cancels a plan.
type PlanCancelled struct {
	Plan PlanID `json:"plan"`
}

func (PlanStarted) Type() Type    { return "plan_started" }
func (PlanAsked) Type() Type      { return "plan_asked" }
func (PlanAnswered) Type() Type   { return "plan_answered" }
func (PlanDrafted) Type() Type    { return "plan_drafted" }
func (PlanEdited) Type() Type     { return "plan_edited" }
func (Vote) Type() Type           { return "vote" }
func (PlanDecomposed) Type() Type { return "plan_decomposed" }
func (StoriesIntent) Type() Type  { return "stories_intent" }
func (StoriesCreated) Type() Type { return "stories_created" }
func (StoriesFound) Type() Type   { return "stories_found" }
func (PlanCancelled) Type() Type  { return "plan_cancelled" }

func (PlanAsked) endsRun()      {}
func (PlanDrafted) endsRun()    {}
func (Vote) endsRun()           {}
func (PlanDecomposed) endsRun() {}

// ReportedTurn implements TurnReporter.
func (d PlanAsked) ReportedTurn() *Turn { return &d.Turn }

// ReportedTurn implements TurnReporter.
func (d PlanDrafted) ReportedTurn() *Turn { return &d.Turn }

// ReportedTurn implements TurnReporter.
func (d Vote) ReportedTurn() *Turn { return &d.Turn }

// ReportedTurn implements TurnReporter.
func (d PlanDecomposed) ReportedTurn() *Turn { return &d.Turn }

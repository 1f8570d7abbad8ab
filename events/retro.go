package events

func retroEvents() []Data {
	return []Data{RetroRequested{}, RetroCancelled{}, RetroProposed{}, AgentPublished{}, ProposalLapsed{}}
}

// RetroRequested asks for a retro.
type RetroRequested struct {
	// Evidence are the events that record repeated failures. A proposal may cite only these.
	Evidence []Seq `json:"evidence"`
}

// RetroCancelled cancels the requested retro. Anything that its turn still proposes is ignored.
type RetroCancelled struct{}

// A Proposal is a new profile for a role. It has no effect until it is published.
type Proposal struct {
	Role Role `json:"role"`
	// Replaces is the version of the profile that it changes.
	Replaces string `json:"replaces"`
	// Profile is the whole of the new text.
	Profile string `json:"profile"`
	Reason  string `json:"reason"`
	Cites   []Seq  `json:"cites"`
}

// Digest identifies what publishing the proposal would do.
func (p Proposal) Digest() Digest {
	return digestOfJSON([]string{string(p.Role), p.Replaces, p.Profile})
}

// RetroProposed ends a retro's turn, with at most one proposal for each role.
type RetroProposed struct {
	Proposals []Proposal `json:"proposals"`
	Turn      Turn       `json:"turn"`
}

// AgentPublished says that an approved profile has been committed to the base. The approval event serves as its intent record.
type AgentPublished struct {
	Role     Role   `json:"role"`
	Proposal Digest `json:"proposal"`
	// Version identifies the profile in the turns that use it.
	Version string `json:"version"`
	Commit  SHA    `json:"commit"`
}

// ProposalLapsed says that the profile changed before a proposal was committed, which voids the proposal and any approval of it.
type ProposalLapsed struct {
	Role     Role   `json:"role"`
	Proposal Digest `json:"proposal"`
}

func (RetroRequested) Type() Type { return "retro_requested" }
func (RetroCancelled) Type() Type { return "retro_cancelled" }
func (RetroProposed) Type() Type  { return "retro_proposed" }
func (AgentPublished) Type() Type { return "agent_published" }
func (ProposalLapsed) Type() Type { return "proposal_lapsed" }

func (RetroProposed) endsRun() {}

// ReportedTurn implements TurnReporter.
func (d RetroProposed) ReportedTurn() *Turn { return &d.Turn }

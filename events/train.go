package events

import "cmp"

// A Car is one story in a train.
type Car struct {
	Story StoryID `json:"story"`
	// Candidate is the commit that was handed off, or the landing that a revert undoes.
	Candidate SHA  `json:"candidate"`
	Revert    bool `json:"revert,omitempty"`
	// Resolution is the commit that was handed off for a revert that needed a worker.
	Resolution SHA `json:"resolution,omitempty"`
	// Commit is the car's first-parent commit, and Tree its tree without board files.
	Commit SHA `json:"commit"`
	Tree   SHA `json:"tree"`
	// Replayed is set if the merge conflicted and the commits were replayed instead.
	Replayed bool `json:"replayed,omitempty"`
	// Squashed is set if Commit does not have the work as a second parent. Copy, if set, is that parent in place of the
	// commit that was handed off: the same work, signed, reworded or replayed. Both are set only in a swap_intent event.
	Squashed bool `json:"squashed,omitempty"`
	Copy     SHA  `json:"copy,omitempty"`
	// Card is the story as the swap will leave it on the board. If its status cannot be changed, BoardError says why.
	// Both are set only in a swap_intent event.
	Card       *Card  `json:"card,omitempty"`
	BoardError string `json:"board_error,omitempty"`
}

// Merged returns the commit that was handed off. A revert that needed no worker has none.
func (c Car) Merged() SHA {
	if c.Revert {
		return c.Resolution
	}
	return c.Candidate
}

// Parents returns the parents of the car's commit, given the first.
func (c Car) Parents(onto SHA) []SHA {
	if c.Squashed || c.Merged() == "" {
		return []SHA{onto}
	}
	return []SHA{onto, cmp.Or(c.Copy, c.Merged())}
}

// TrainBuilt records the stories that were merged onto the tip of the base, in order.
type TrainBuilt struct {
	Train TrainID `json:"train"`
	Base  Tip     `json:"base"`
	Cars  []Car   `json:"cars"`
}

// Contest sends a story back for more work because it conflicts with the tip of the base.
type Contest struct {
	Commit SHA      `json:"commit"`
	Base   SHA      `json:"base"`
	Paths  []string `json:"paths"`
	// Rewritten says that the only conflict is that the base has lost the commit that the story was based on, or has
	// given one of its files a git filter. Replaying the commits can fix that.
	Rewritten bool `json:"rewritten,omitempty"`
	// Refused, if set, says that there is no conflict, but that the commit-msg hook refuses the message of a revert.
	Refused string `json:"refused,omitempty"`
}

// A Blame names the first story in a train with which the gate fails.
type Blame struct {
	Story   StoryID `json:"story"`
	Output  Digest  `json:"output,omitempty"`
	Excerpt string  `json:"excerpt,omitempty"`
	// Race says that the story passes the gate on its own base, and fails only together with newer work. That does not
	// count as an attempt.
	Race bool `json:"race,omitempty"`
}

// A Hold names the first story in a train with which existing tests no longer run. That story waits for a person, at no
// cost in attempts.
type Hold struct {
	Story StoryID `json:"story"`
	// Commit is its candidate.
	Commit SHA       `json:"commit"`
	Lost   LostTests `json:"lost"`
	// Accounted are the files and suites of all the lost tests.
	Accounted []string `json:"accounted"`
}

// TrainGated ends an integration. The first stories, as many as green says, passed the gate and go on to be applied.
// The rest join the next train, except for the one that is blamed or held. If a story is blamed by its failed tests
// alone, none has passed the gate.
type TrainGated struct {
	Train TrainID `json:"train"`
	Green int     `json:"green"`
	Blame *Blame  `json:"blame,omitempty"`
	Hold  *Hold   `json:"hold,omitempty"`
}

// TrainReturned sends a train that has passed the gate back to integration. It does not count as an attempt.
type TrainReturned struct {
	Train  TrainID `json:"train"`
	Reason string  `json:"reason"`
}

// SwapIntent announces a compare-and-swap of the base, before it is tried.
type SwapIntent struct {
	Train TrainID `json:"train"`
	From  SHA     `json:"from"`
	To    Tip     `json:"to"`
	Cars  []Car   `json:"cars"`
}

// Swapped says that the announced compare-and-swap moved the base.
type Swapped struct {
	Train TrainID `json:"train"`
}

// SwapLost says that the announced compare-and-swap did not move the base. The train is applied again, unless its story is blamed.
type SwapLost struct {
	Train  TrainID `json:"train"`
	Reason string  `json:"reason"`
	// Moved is set if someone else moved the base first, and Fault if a fault prevented the swap.
	Moved bool   `json:"moved,omitempty"`
	Fault *Fault `json:"fault,omitempty"`
	// Blamed says that the remote accepts other landings, but refuses this train's only story. That ends the train, and
	// counts as an attempt.
	Blamed bool `json:"blamed,omitempty"`
}

// Applied records that a story has landed on the base.
type Applied struct {
	// Commit is the story's commit on the base's first-parent line.
	Commit    SHA     `json:"commit"`
	Candidate SHA     `json:"candidate"`
	Train     TrainID `json:"train"`
}

// Reverted records that a story's landing was undone.
type Reverted struct {
	Commit  SHA     `json:"commit"`
	Landing SHA     `json:"landing"`
	Train   TrainID `json:"train"`
}

// BoardAdvanced records that the pending updates to the stories' statuses have been made on the board.
type BoardAdvanced struct {
	Stories []StoryID `json:"stories"`
	Commit  SHA       `json:"commit,omitempty"`
}

func (TrainBuilt) Type() Type    { return "train_built" }
func (Contest) Type() Type       { return "contest" }
func (TrainGated) Type() Type    { return "train_gated" }
func (TrainReturned) Type() Type { return "train_returned" }
func (SwapIntent) Type() Type    { return "swap_intent" }
func (Swapped) Type() Type       { return "swapped" }
func (SwapLost) Type() Type      { return "swap_lost" }
func (Applied) Type() Type       { return "applied" }
func (Reverted) Type() Type      { return "reverted" }
func (BoardAdvanced) Type() Type { return "board_advanced" }

func (TrainGated) endsRun()    {}
func (TrainReturned) endsRun() {}
func (Swapped) endsRun()       {}
func (SwapLost) endsRun()      {}
func (BoardAdvanced) endsRun() {}

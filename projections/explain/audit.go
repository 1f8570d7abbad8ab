package explain

import (
	"cmp"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
)

// An AuditQuery names the landing to audit, and lists the events that BuildAudit needs for it.
type AuditQuery struct {
	Story projections.StoryView
	// Landing is nil for a story that has never landed. RevertedBy is set if the landing was reverted.
	Landing, RevertedBy *projections.Landing
	// History lists the story's events after its previous landing, if it had one, up to this landing.
	History  []events.Seq
	Policies []events.Seq
}

// QueryAudit returns the query for the story's landing with that commit. If commit is empty, it takes the last
// landing that is not a revert.
func QueryAudit(s *projections.State, st *projections.Story, commit events.SHA, now time.Time) AuditQuery {
	q := AuditQuery{Story: s.StoryView(st, now), Policies: slices.Clone(s.Totals.Policies)}
	var own []projections.Landing
	asked := -1
	for _, l := range s.Totals.Landings {
		if l.Story != st.ID {
			continue
		}
		if l.Commit == commit || commit == "" && !l.Revert {
			asked = len(own)
		}
		own = append(own, l)
	}
	after, upTo := events.Seq(0), s.Head.Seq
	if asked >= 0 {
		q.Landing, upTo = &own[asked], own[asked].Seq
		if asked > 0 {
			after = own[asked-1].Seq
		}
		if next := asked + 1; next < len(own) && own[next].Revert && own[next].Candidate == q.Landing.Commit {
			q.RevertedBy = &own[next]
		}
	}
	q.History = slices.DeleteFunc(slices.Clone(st.Events), func(seq events.Seq) bool { return seq <= after || seq > upTo })
	return q
}

// PolicyAt returns the event that recorded the policy which was in force at seq, or 0.
func (q AuditQuery) PolicyAt(seq events.Seq) events.Seq {
	if i, _ := slices.BinarySearch(q.Policies, seq); i > 0 {
		return q.Policies[i-1]
	}
	return 0
}

// FindLanding returns the last landing that is, or that merged, the commit which sha names or abbreviates. If there
// is none, it returns as unsure the landings whose commits the state does not list, for the caller to search with
// git.
func FindLanding(s *projections.State, sha string) (found *projections.Landing, unsure []projections.Landing) {
	named := func(commit events.SHA) bool { return projections.Abbreviates(sha, commit) }
	for _, l := range slices.Backward(s.Totals.Landings) {
		if named(l.Commit) || l.Moved != "" && named(l.Moved) || !l.Revert && named(l.Candidate) || slices.ContainsFunc(l.Commits, named) {
			return &l, nil
		}
		if !l.Revert && len(l.Commits) == 0 {
			unsure = append(unsure, l)
		}
	}
	return nil, unsure
}

// An Audit is the chain of evidence behind one landing or, for a story that has not landed, the chain so far.
type Audit struct {
	Story   projections.StoryView `json:"story"`
	Landing *projections.Landing  `json:"landing"`
	// RevertedBy is the revert of the landing, if it was reverted.
	RevertedBy *projections.Landing `json:"undone,omitempty"`
	// Dispatches each fix a version of the contract. The last one is the version that landed.
	Dispatches []Entry[events.Dispatch] `json:"dispatches"`
	Attempts   []AuditAttempt           `json:"attempts"`
	// Decisions are all the events that people recorded, such as approvals, rejections and answers.
	Decisions []Line `json:"decisions"`
	// Trains are the trains that contained the story. The last is the one that landed it.
	Trains []AuditTrain `json:"trains"`
	// Outputs holds the last lines of output of each run that Evidence returns, keyed by the digest of the output.
	Outputs map[events.Digest]string `json:"outputs"`
}

// An Entry is an event's payload with its sequence number and time.
type Entry[T events.Data] struct {
	Seq  events.Seq `json:"seq"`
	Time time.Time  `json:"time"`
	Data T          `json:"data"`
}

func entry[T events.Data](e events.Event, data T) *Entry[T] {
	return &Entry[T]{Seq: e.Seq, Time: e.Time, Data: data}
}

// A Line is an event with its one-line description.
type Line struct {
	Seq   events.Seq   `json:"seq"`
	Time  time.Time    `json:"time"`
	Type  events.Type  `json:"type"`
	Actor events.Actor `json:"actor"`
	// Target is set for an approval or a rejection.
	Target events.Target `json:"target,omitempty"`
	Text   string        `json:"text"`
}

func lineOf(e events.Event) Line {
	line := Line{Seq: e.Seq, Time: e.Time, Type: e.Type(), Actor: e.Actor, Text: Describe(e)}
	switch d := e.Data.(type) {
	case events.Approval:
		line.Target = d.Target
	case events.Rejection:
		line.Target = d.Target
	}
	return line
}

// An AuditAttempt is one attempt, with the results of its verification and its judge.
type AuditAttempt struct {
	Number int `json:"number"`
	// Receipts has more than one entry if a turn was cut short and then continued.
	Receipts []Entry[events.Receipt] `json:"receipts"`
	Refusal  *Entry[events.Refusal]  `json:"refusal,omitempty"`
	Handoff  *Entry[events.Handoff]  `json:"handoff,omitempty"`
	Verdict  *Entry[events.Verdict]  `json:"verdict,omitempty"`
	// Incidents are the faults, conflicts and escalations during the attempt.
	Incidents []Line `json:"incidents,omitempty"`
}

// An AuditTrain is one train, with every story that was in it.
type AuditTrain struct {
	Entry[events.TrainBuilt]
	Gates []AuditGate `json:"gates"`
	// Steps are the events that gated the train, returned it, or lost its swap.
	Steps []Line `json:"steps"`
	// Swap is set if the train moved the base while it contained this story.
	Swap *Entry[events.SwapIntent] `json:"swap,omitempty"`
}

// An AuditGate is one gate result. If the result was reused, Original is the earlier run that it came from.
type AuditGate struct {
	Entry[events.GateResult]
	Original *events.CommandRun `json:"original,omitempty"`
}

// ActualRun returns the run that produced the result: the original one, if the result was reused.
func (g AuditGate) ActualRun() events.CommandRun { return *cmp.Or(g.Original, &g.Data.CommandRun) }

// ReusedResults returns the events that hold the original runs of the reused gate results in history.
func ReusedResults(history []events.Event) (seqs []events.Seq) {
	for _, e := range history {
		if d, ok := e.Data.(events.GateResult); ok && d.Reused && !slices.Contains(seqs, d.From) {
			seqs = append(seqs, d.From)
		}
	}
	return seqs
}

// BuildAudit builds an audit. history holds the events that q.History lists, and sources those that ReusedResults
// lists. The caller fills in Outputs.
func BuildAudit(q AuditQuery, history, sources []events.Event) Audit {
	a := Audit{
		Story: q.Story, Landing: q.Landing, RevertedBy: q.RevertedBy, Outputs: map[events.Digest]string{},
		Dispatches: []Entry[events.Dispatch]{}, Attempts: []AuditAttempt{}, Decisions: []Line{}, Trains: []AuditTrain{},
	}
	var count attemptCounter
	var intent *Entry[events.SwapIntent]
	for _, e := range history {
		switch d := e.Data.(type) {
		case events.Dispatch:
			a.Dispatches = append(a.Dispatches, *entry(e, d))
		case events.Receipt:
			if count.add(d) {
				a.Attempts = append(a.Attempts, AuditAttempt{Number: count.number})
			}
		case events.TrainBuilt:
			a.Trains = append(a.Trains, AuditTrain{Entry: *entry(e, d), Gates: []AuditGate{}, Steps: []Line{}})
		case events.SwapIntent:
			intent = entry(e, d)
		}
		if e.ByPerson() {
			a.Decisions = append(a.Decisions, lineOf(e))
		}
		if n := len(a.Attempts); n > 0 {
			a.Attempts[n-1].add(e)
		}
		if n := len(a.Trains); n > 0 {
			a.Trains[n-1].add(e, intent, sources)
		}
	}
	return a
}

func (a *AuditAttempt) add(e events.Event) {
	switch d := e.Data.(type) {
	case events.Receipt:
		a.Receipts = append(a.Receipts, *entry(e, d))
	case events.Refusal:
		a.Refusal = entry(e, d)
	case events.Handoff:
		a.Handoff = entry(e, d)
	case events.Verdict:
		a.Verdict = entry(e, d)
	case events.Failure, events.Interrupted, events.Replayed, events.Contest, events.Flake, events.Escalate, events.ApprovalRequested:
		a.Incidents = append(a.Incidents, lineOf(e))
	}
}

func (t *AuditTrain) add(e events.Event, intent *Entry[events.SwapIntent], sources []events.Event) {
	switch d := e.Data.(type) {
	case events.GateResult:
		if d.Train == t.Data.Train {
			t.Gates = append(t.Gates, AuditGate{Entry: *entry(e, d), Original: originalOf(d, sources)})
		}
	case events.Swapped:
		t.Swap = intent
	case events.TrainGated, events.TrainReturned, events.SwapLost:
		t.Steps = append(t.Steps, lineOf(e))
	}
}

func originalOf(d events.GateResult, sources []events.Event) *events.CommandRun {
	i := slices.IndexFunc(sources, func(e events.Event) bool { return e.Seq == d.From })
	if !d.Reused || i < 0 {
		return nil
	}
	for _, run := range slices.Backward(events.RunsOf(sources[i].Data)) {
		if run.Key == d.Key && run.Result == events.Green {
			return &run
		}
	}
	return nil
}

// Evidence returns the proof for the landing: the last attempt's handoff, and the gate's last result for the tree
// that was swapped in. Either may be nil.
func (a Audit) Evidence() (handoff *Entry[events.Handoff], gate *AuditGate) {
	if n := len(a.Attempts); n > 0 {
		handoff = a.Attempts[n-1].Handoff
	}
	if n := len(a.Trains); n > 0 && a.Trains[n-1].Swap != nil {
		last := a.Trains[n-1]
		for i, g := range last.Gates {
			if g.Data.Tree == last.Swap.Data.To.Tree {
				gate = &last.Gates[i]
			}
		}
	}
	return handoff, gate
}

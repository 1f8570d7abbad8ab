package projections

import (
	"fmt"
	"strings"

	"landfall/events"
)

// maxTroubles bounds how far back a retro looks.
const maxTroubles = 200

// TroubleKind names a way in which an agent's work goes wrong.
type TroubleKind string

// The kinds of trouble. Faults of Landfall or the machine are not among them, because no profile can fix those.
const (
	TroubleRefused        TroubleKind = "refused by the host"
	TroubleJudgeRejected  TroubleKind = "rejected by the judge"
	TroublePersonRejected TroubleKind = "rejected by a person"
	TroubleBlamed         TroubleKind = "turned a train red"
	TroubleUnfinished     TroubleKind = "turn not finished"
	TroubleAsked          TroubleKind = "stopped to ask"
	TroubleNoVerdict      TroubleKind = "no verdict"
	TroubleReverted       TroubleKind = "reverted after landing"
)

// A Trouble is one event that records a failure of an agent's work.
type Trouble struct {
	Event events.Seq
	Kind  TroubleKind
}

// TroubleOf returns the kind of failure that an event records, and its details. The kind is empty if it records none.
func TroubleOf(e events.Event) (kind TroubleKind, detail string) {
	switch d := e.Data.(type) {
	case events.Refusal:
		return TroubleRefused, strings.Join(d.Defects, "\n")
	case events.Verdict:
		if d.Verdict == events.Reject {
			return TroubleJudgeRejected, d.Reason
		}
	case events.Rejection:
		if e.Story != "" {
			return TroublePersonRejected, d.Reason
		}
	case events.TrainGated:
		if d.Blame != nil {
			return TroubleBlamed, string(d.Blame.Story) + ": " + d.Blame.Excerpt
		}
	case events.Receipt:
		if d.Ending != events.EndFinished && !d.Ending.CutShort() {
			return TroubleUnfinished, string(d.Ending) + ": " + d.Detail
		}
		if asked := d.Answer.Question + d.Answer.Untestable; asked != "" {
			return TroubleAsked, asked
		}
	case events.Failure:
		if d.Kind == events.FaultNoVerdict && e.Story != "" {
			return TroubleNoVerdict, d.Message
		}
	case events.Reverted:
		return TroubleReverted, fmt.Sprintf("landing %s reverted by %s", d.Landing.Short(), d.Commit.Short())
	}
	return "", ""
}

func (t *Retro) noteTrouble(e events.Event) {
	if kind, _ := TroubleOf(e); kind != "" {
		t.Troubles = append(t.Troubles[max(len(t.Troubles)+1-maxTroubles, 0):], Trouble{e.Seq, kind})
	}
}

// RepeatedTroubles returns the events of every kind of trouble that has occurred more than once, oldest first.
func (t *Retro) RepeatedTroubles() (evidence []events.Seq) {
	count := map[TroubleKind]int{}
	for _, trouble := range t.Troubles {
		count[trouble.Kind]++
	}
	for _, trouble := range t.Troubles {
		if count[trouble.Kind] > 1 {
			evidence = append(evidence, trouble.Event)
		}
	}
	return evidence
}

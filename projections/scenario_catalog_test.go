package projections_test

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections"
)

// notFolded lists the types of event that leave the state as it is, with the reason.
var notFolded = map[events.Type]string{
	"spawned":         "The process id is for people who read the log.",
	"follow_intent":   "The next observation of the base shows whether the swap took place.",
	"channel_skipped": "The channel's consumer, and not the log, keeps how far delivery has come.",
}

// notChecked lists the types of event for which Check has no rule of their own, with the reason.
// Check still holds each to the rules for all events: its story exists, and its job's fencing token is current.
var notChecked = map[events.Type]string{
	"configured":      "The policy is validated when landfall.toml is read.",
	"preflight":       "The machine may become fit or unfit at any time.",
	"gap":             "A restore must be able to go on from any state.",
	"recheck":         "Trying again early is always harmless.",
	"spawned":         "It changes nothing.",
	"failure":         "Any running job may fail.",
	"interrupted":     "Any running job may be stopped.",
	"receipt":         "A turn's work and cost must be recorded even if its story has been withdrawn.",
	"refusal":         "It can only send a story back, and the fold drops it if the story no longer waits for that job.",
	"replayed":        "The new commit still needs its own handoff and verdict, which are checked.",
	"gate_result":     "A result is a fact about a tree, whenever it is found.",
	"flake":           "It is a fact about a tree, whenever it is found.",
	"base_checked":    "The fold drops the result for a tree that is no longer the base's.",
	"contest":         "The fold drops it if the commit is no longer the story's candidate.",
	"train_gated":     "Nothing lands because of it: the swap's intent is checked against the gate's results.",
	"swap_lost":       "It only reports that the base was left as it was.",
	"board_advanced":  "The fold believes it only for stories whose new status has been observed.",
	"channel_skipped": "It changes nothing.",
	"trunk_seen":      "The trunk may move at any time.",
	"followed":        "The swap before it is checked, as follow_intent.",
}

// TestEveryTypeOfEventIsFoldedAndChecked fails for a new type of event until the scenarios show that Apply acts on
// it and that Check can refuse it, or until the lists above say why not.
//
// It plays all scenarios, and compares each event with a stand-in that has the same envelope and a payload that the
// core does not know. A type is folded if the two ever lead to different states, and checked if it is ever refused
// for a reason for which the stand-in is not.
func TestEveryTypeOfEventIsFoldedAndChecked(t *testing.T) {
	folded, checked := map[events.Type]bool{}, map[events.Type]bool{}
	for _, file := range scenarioFiles(t) {
		sc := newScenario(t)
		stateAfter := func(e events.Event) *projections.State {
			state := sc.copyOf(sc.state)
			state.Apply(e)
			return sc.copyOf(state) // The copy has no indexes, which Apply may or may not have built.
		}
		sc.beforeAppend = func(e events.Event, refusal error) {
			name, standIn := e.Type(), withUnknownPayload(e)
			if refusal != nil {
				checked[name] = checked[name] || refusal.Error() != fmt.Sprint(sc.state.Check(standIn))
			} else {
				folded[name] = folded[name] || !reflect.DeepEqual(stateAfter(e), stateAfter(standIn))
			}
		}
		sc.play(file)
	}

	var catalog []events.Type
	for _, data := range events.Catalog() {
		name := data.Type()
		catalog = append(catalog, name)
		_, appended := folded[name]
		assert.True(t, appended, "no scenario appends an event of type %s", name)
		assert.True(t, folded[name] || notFolded[name] != "",
			"no scenario shows that %s changes the state: fold it in Apply, or list it in notFolded", name)
		assert.True(t, checked[name] || notChecked[name] != "",
			"no scenario shows that %s can be refused: give it a rule in Check, or list it in notChecked", name)
		assert.False(t, folded[name] && notFolded[name] != "", "%s is folded: take it out of notFolded", name)
		assert.False(t, checked[name] && notChecked[name] != "", "%s is checked: take it out of notChecked", name)
	}
	for _, list := range []map[events.Type]string{notFolded, notChecked} {
		for name := range list {
			assert.Contains(t, catalog, name)
		}
	}
}

// withUnknownPayload returns e with a payload that no type switch of the core matches. It keeps what the core
// learns from any payload through an interface: its name, whether it ends its job, and the turn that it reports.
func withUnknownPayload(e events.Event) events.Event {
	if isOutcome(e.Data) {
		e.Data = unknownOutcome{events.Interrupted{Turn: events.TurnOf(e.Data)}, e.Type()}
	} else {
		e.Data = unknownPayload(e.Type())
	}
	return e
}

type unknownPayload events.Type

func (d unknownPayload) Type() events.Type { return events.Type(d) }

// unknownOutcome embeds an outcome, since only package events can declare a new one.
type unknownOutcome struct {
	events.Interrupted
	name events.Type
}

func (d unknownOutcome) Type() events.Type { return d.name }

package simulation

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections"
)

func (w *world) decide(id events.StoryID, data events.Data) bool {
	w.acts++
	return w.append(events.Event{Story: id, Actor: "operator", Data: data})
}

func (w *world) commit(change func(*commit)) {
	w.acts++
	w.base = w.child(w.base, change)
}

func (w *world) editCard(id events.StoryID, change func(*events.Card)) {
	w.commit(func(c *commit) {
		card := c.board[id]
		change(&card)
		c.board[id] = card
	})
}

func (w *world) configure(change func(*events.Policy)) {
	w.crash()
	w.acts++
	change(&w.policy)
	w.append(events.New(events.Configured{Policy: w.policy}))
}

// crash kills the daemon and starts it again.
func (w *world) crash() {
	for _, j := range w.workers {
		j.stop()
		j.abandon()
	}
	w.workers, w.queue = nil, nil
}

// meddle does one thing that an operator might, whether or not it is a good moment for it.
func (w *world) meddle() {
	id, stage := pick(w, w.stories), pick(w, events.Stages())
	st := w.state.Story(id)
	if st == nil {
		return
	}
	pick(w, []func(){
		func() { w.commit(func(c *commit) { c.edits++ }) },
		func() { w.commit(func(c *commit) { c.edits, c.broken = c.edits+1, !c.broken }) },
		func() { w.outage = !w.outage },
		func() { w.protected = w.picky && !w.protected },
		func() { w.editCard(id, func(c *events.Card) { c.Goal = fmt.Sprint("goal ", w.acts) }) },
		func() {
			status := pick(w, []events.Status{events.StatusDraft, events.StatusReady, events.StatusReady, events.StatusDone})
			w.editCard(id, func(c *events.Card) { c.Status = status })
		},
		func() {
			if parent := w.commits[w.commits[w.base].parent].parent; parent != "" && w.chance(30) {
				w.base, w.acts = parent, w.acts+1
			}
		},
		func() { w.decide(id, events.Cancelled{}) },
		func() { w.decide(id, events.Paused{}) },
		func() { w.decide(id, events.Resumed{}) },
		func() { w.decide("", events.Paused{Stage: stage}) },
		func() { w.decide("", events.Resumed{Stage: stage}) },
		func() { w.decide(id, st.Answer("so")) },
		func() { w.decide(id, w.state.ApprovalOf(st, "")) },
		func() {
			stale := w.state.ApprovalOf(st, "")
			if stale.Target = "h-stale"; w.decide(id, stale) {
				failf("a stale approval was accepted")
			}
		},
		func() { w.decide(id, w.state.RejectionOf(st, "", "no")) },
		func() {
			if st.Landing != nil {
				w.decide(id, st.RevertRequest())
			}
		},
		func() { w.configure(func(p *events.Policy) { p.Merge.Auto = !p.Merge.Auto }) },
		func() { w.configure(func(p *events.Policy) { p.Gate.Command += "!" }) },
		func() { w.configure(func(p *events.Policy) { p.Gate.Protected = []string{fmt.Sprint(w.acts)} }) },
		w.crash,
		func() {
			if len(w.workers) > 0 {
				pick(w, w.workers).abandon()
			}
		},
	})()
}

// help does what status asks of a person, and reports whether there was anything to do.
func (w *world) help() bool {
	before := w.acts
	if w.policy.Budget != (events.Budget{}) {
		w.configure(func(p *events.Policy) { p.Budget = events.Budget{} })
	}
	status := w.state.Status(w.now)
	// The remote is open again, which shows only at the next push.
	status.Attention = slices.DeleteFunc(status.Attention, func(item projections.Attention) bool {
		return item.Code == projections.WaitCode(events.FaultForbidden)
	})
	if len(status.Attention) > 0 {
		item := pick(w, status.Attention)
		st := w.state.Story(item.Story)
		var done bool
		switch events.Reason(item.Code) {
		case events.ReasonBaseRed:
			done = true
			w.commit(func(c *commit) {
				c.edits, c.broken = c.edits+1, false
				if !w.sound(w.base) {
					clear(c.holds)
				}
			})
		case events.ReasonBlocked, events.ReasonPaused, events.ReasonLostLanding:
			done = w.decide(item.Story, events.Resumed{Stage: item.Stage})
		case events.ReasonUnverifiable, events.Reason(projections.WaitApproval):
			done = w.decide(item.Story, w.state.ApprovalOf(st, ""))
		case events.Reason(projections.WaitBoardUpdate), events.ReasonBaseBusy:
			done = true // Here the board can always be written, once the applies stage goes on.
		default:
			done = st != nil && w.decide(item.Story, st.Answer("so"))
		}
		if !done {
			failf("the log refuses what status asks for: %+v", item)
		}
		return true
	}
	for _, view := range status.Stories {
		if view.State == projections.Cancelled {
			w.decide(view.ID, events.Resumed{})
		} else if w.commits[w.base].board[view.ID].Status == events.StatusDraft {
			w.editCard(view.ID, func(c *events.Card) { c.Status = events.StatusReady })
		}
	}
	return w.acts > before
}

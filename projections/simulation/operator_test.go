package simulation

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/projections"
)

func (w *world) byOperator(id events.StoryID, data events.Data) bool {
	w.operatorActions++
	return w.append(events.Event{Story: id, Actor: "operator", Data: data})
}

func (w *world) commit(change func(*commit)) {
	w.operatorActions++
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
	w.operatorActions++
	change(&w.policy)
	w.append(events.New(events.Configured{Policy: w.policy}))
}

// crash kills the daemon and starts it again.
func (w *world) crash() {
	for _, j := range w.runners {
		j.stop()
		j.abandon()
	}
	w.runners, w.queue = nil, nil
}

// operatorAction does one thing that an operator might, whether or not it is a good moment for it.
func (w *world) operatorAction() {
	id, stage := pick(w, w.stories), pick(w, events.Stages())
	st := w.state.Story(id)
	if st == nil {
		return
	}
	pick(w, []func(){
		func() { w.commit(func(c *commit) { c.edits++ }) },
		func() { w.commit(func(c *commit) { c.edits, c.broken = c.edits+1, !c.broken }) },
		func() { w.outage = !w.outage },
		func() { w.protected = w.filtersPushes && !w.protected },
		func() { w.editCard(id, func(c *events.Card) { c.Goal = fmt.Sprint("goal ", w.operatorActions) }) },
		func() {
			status := pick(w, []events.Status{events.StatusDraft, events.StatusReady, events.StatusReady, events.StatusDone})
			w.editCard(id, func(c *events.Card) { c.Status = status })
		},
		func() {
			if parent := w.commits[w.commits[w.base].parent].parent; parent != "" && w.chance(30) {
				w.base, w.operatorActions = parent, w.operatorActions+1
			}
		},
		func() { w.byOperator(id, events.Cancelled{}) },
		func() { w.byOperator(id, events.Paused{}) },
		func() { w.byOperator(id, events.Resumed{}) },
		func() { w.byOperator("", events.Paused{Stage: stage}) },
		func() { w.byOperator("", events.Resumed{Stage: stage}) },
		func() { w.byOperator(id, st.Answer("so")) },
		func() { w.byOperator(id, w.state.ApprovalOf(st, "")) },
		func() {
			stale := w.state.ApprovalOf(st, "")
			stale.Target = "h-stale"
			if w.byOperator(id, stale) {
				failf("a stale approval was accepted")
			}
		},
		func() { w.byOperator(id, w.state.RejectionOf(st, "", "no")) },
		func() {
			if st.Landing != nil {
				w.byOperator(id, st.RevertRequest())
			}
		},
		func() { w.configure(func(p *events.Policy) { p.Merge.Auto = !p.Merge.Auto }) },
		func() { w.configure(func(p *events.Policy) { p.Gate.Command += "!" }) },
		func() {
			w.configure(func(p *events.Policy) { p.Gate.Protected = []string{fmt.Sprint(w.operatorActions)} })
		},
		w.crash,
		func() {
			if len(w.runners) > 0 {
				pick(w, w.runners).abandon()
			}
		},
	})()
}

// resolveAttention does what status asks of a person, and reports whether there was anything to do.
func (w *world) resolveAttention() bool {
	before := w.operatorActions
	if w.policy.Budget != (events.Budget{}) {
		w.configure(func(p *events.Policy) { p.Budget = events.Budget{} })
	}
	status := w.state.Status(w.now)
	// The remote accepts pushes again, but the state learns that only from the next push.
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
				if !w.passes(w.base) {
					clear(c.holds)
				}
			})
		case events.ReasonBlocked, events.ReasonPaused, events.ReasonLostLanding:
			done = w.byOperator(item.Story, events.Resumed{Stage: item.Stage})
		case events.ReasonUnverifiable, events.Reason(projections.WaitApproval):
			done = w.byOperator(item.Story, w.state.ApprovalOf(st, ""))
		case events.Reason(projections.WaitBoardUpdate), events.ReasonBaseBusy:
			done = true // In the simulation the board can always be written, once the applies stage is resumed.
		default:
			done = st != nil && w.byOperator(item.Story, st.Answer("so"))
		}
		if !done {
			failf("the log refuses what status asks for: %+v", item)
		}
		return true
	}
	for _, view := range status.Stories {
		if view.State == projections.Cancelled {
			w.byOperator(view.ID, events.Resumed{})
		} else if w.commits[w.base].board[view.ID].Status == events.StatusDraft {
			w.editCard(view.ID, func(c *events.Card) { c.Status = events.StatusReady })
		}
	}
	return w.operatorActions > before
}

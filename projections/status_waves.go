package projections

import (
	"slices"

	"landfall/events"
)

// WaveState is how far a wave's slowest story has come.
type WaveState string

// The states of a wave.
const (
	WaveDispatched       WaveState = "dispatched"
	WaveAwaitingHandoffs WaveState = "awaiting-handoffs"
	WaveHandoffsReady    WaveState = "handoffs-ready"
	WaveReviewing        WaveState = "reviewing"
	WaveIntegrating      WaveState = "integrating"
	WaveGated            WaveState = "gated"
	WavePlanningPending  WaveState = "planning-pending"
	WaveApplied          WaveState = "applied"
	WaveRetired          WaveState = "retired"
)

// waveOrder lists the states from least to most advanced. WaveRetired is last, so that a wave is retired only if all
// its stories are.
var waveOrder = []WaveState{
	WaveDispatched, WaveAwaitingHandoffs, WaveHandoffsReady, WaveReviewing,
	WaveIntegrating, WaveGated, WavePlanningPending, WaveApplied, WaveRetired,
}

// A WaveView is one wave.
type WaveView struct {
	ID      events.WaveID    `json:"id"`
	State   WaveState        `json:"state"`
	Stories []events.StoryID `json:"stories"`
}

func (b statusBuilder) waves() []WaveView {
	views := make([]WaveView, len(b.state.Waves))
	for i, wave := range b.state.Waves {
		slowest := len(waveOrder) - 1
		views[i].ID = wave.ID
		for _, key := range wave.Stories {
			st := b.state.Stories[key]
			views[i].Stories = append(views[i].Stories, st.ID)
			slowest = min(slowest, slices.Index(waveOrder, b.stateInWave(st, i)))
		}
		views[i].State = waveOrder[slowest]
	}
	return views
}

func (b statusBuilder) stateInWave(st *Story, wave int) WaveState {
	w := st.Work
	switch {
	case st.Landing != nil && st.Landing.Wave == wave && st.PendingStatus != nil:
		return WavePlanningPending
	case b.state.Waves[wave].Landed && (w == nil || w.Revert != nil || w.Wave != wave):
		return WaveApplied
	case w == nil || w.Revert != nil || w.Wave != wave:
		return WaveRetired
	case b.state.Waves[wave].Branches == 0:
		return WaveDispatched
	case w.Phase == PhaseTurn || w.Phase == PhaseVerify:
		return WaveAwaitingHandoffs
	case w.Phase == PhaseJudge && b.state.runningJobOf(st) == nil:
		return WaveHandoffsReady
	case w.Phase == PhaseJudge || b.state.needsApproval(w):
		return WaveReviewing
	case b.state.Train.contains(st.ID) && b.state.Train.Gated:
		return WaveGated
	default:
		return WaveIntegrating
	}
}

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

// waveOrder runs from the slowest state to the last. A wave is retired only if all its stories are.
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

func (s *State) waves() []WaveView {
	views := make([]WaveView, len(s.Waves))
	for i, wave := range s.Waves {
		slowest := len(waveOrder) - 1
		views[i].ID = wave.ID
		for _, key := range wave.Stories {
			st := s.Stories[key]
			views[i].Stories = append(views[i].Stories, st.ID)
			slowest = min(slowest, slices.Index(waveOrder, s.stateInWave(st, i)))
		}
		views[i].State = waveOrder[slowest]
	}
	return views
}

func (s *State) stateInWave(st *Story, wave int) WaveState {
	w := st.Work
	switch {
	case st.Landing != nil && st.Landing.Wave == wave && st.PendingStatus != nil:
		return WavePlanningPending
	case s.Waves[wave].Landed && (w == nil || w.Revert != nil || w.Wave != wave):
		return WaveApplied
	case w == nil || w.Revert != nil || w.Wave != wave:
		return WaveRetired
	case s.Waves[wave].Branches == 0:
		return WaveDispatched
	case w.Phase == PhaseTurn || w.Phase == PhaseVerify:
		return WaveAwaitingHandoffs
	case w.Phase == PhaseJudge && s.runOf(st) == nil:
		return WaveHandoffsReady
	case w.Phase == PhaseJudge || s.needsApproval(w):
		return WaveReviewing
	case s.Train.carries(st.ID) && s.Train.Gated:
		return WaveGated
	default:
		return WaveIntegrating
	}
}

package events

import "slices"

// Catalog returns a zero payload of every type of event. Decoding, the schemas
// and the reference in the docs all work from this one list.
func Catalog() []Data {
	return slices.Concat([]Data{
		Opened{}, Configured{}, Observed{}, Preflight{}, Gap{}, TranscriptsDropped{},
		Started{}, Spawned{}, Failure{}, Interrupted{},
		Dispatch{}, Receipt{}, Handoff{}, Refusal{}, Replayed{}, Verdict{}, StandingTask{},
		GateResult{}, Flake{}, BaseChecked{},
		TrainBuilt{}, Contest{}, TrainGated{}, TrainReturned{},
		SwapIntent{}, Swapped{}, SwapLost{}, Applied{}, Reverted{}, BoardAdvanced{},
		Escalate{}, ApprovalRequested{}, Approval{}, Rejection{}, Answer{},
		Cancelled{}, Paused{}, Resumed{}, Recheck{}, RevertRequested{},
	}, planningEvents(), retroEvents(), releaseEvents(), channelEvents(), forgeEvents())
}

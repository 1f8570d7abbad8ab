package projections

import (
	"fmt"
	"strings"

	"landfall/events"
)

// applyGap continues a log that has lost events. The lost events may have withdrawn an approval, so every approval
// has to be given again.
func (f folder) applyGap(d events.Gap) {
	f.state.Log = d.Log
	for _, st := range f.state.Stories {
		if w := st.Work; w != nil && w.Candidate.Approved && !f.state.Train.isLanding(st.ID) {
			w.Candidate.Approved, w.Candidate.ApprovalRequested = false, false
			f.state.reindex(st)
		}
	}
}

// branchName names a branch of a wave. If the wave is from before a gap, the name also gets the start of the log's
// new id, because the lost events may have used the wave's next branch numbers.
func (s *State) branchName(wave events.WaveID, kind string, n int) string {
	name := fmt.Sprintf("impl/%s-%s-%d", wave, kind, n)
	if mark := "-" + s.logPrefix(); !strings.HasSuffix(string(wave), mark) {
		name += mark
	}
	return name
}

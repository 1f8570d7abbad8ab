package projections

import (
	"fmt"
	"strings"

	"landfall/events"
)

// bridgeGap goes on after events were lost. They may have withdrawn an approval, so none outlasts them.
func (s *State) bridgeGap(d events.Gap) {
	s.Log = d.Log
	for _, st := range s.Stories {
		if w := st.Work; w != nil && w.Candidate.Approved && !s.Train.landing(st.ID) {
			w.Candidate.Approved, w.Candidate.ApprovalRequested = false, false
			s.touch(st)
		}
	}
}

// branchName names a branch of a wave. One from before a gap also gets a little
// of the log's new id, since the lost events may have used its next numbers.
func (s *State) branchName(wave events.WaveID, kind string, n int) string {
	name := fmt.Sprintf("impl/%s-%s-%d", wave, kind, n)
	if mark := "-" + s.logMark(); !strings.HasSuffix(string(wave), mark) {
		name += mark
	}
	return name
}

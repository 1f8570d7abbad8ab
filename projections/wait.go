package projections

import (
	"fmt"
	"time"

	"landfall/events"
	"landfall/projections/wording"
)

// A Wait says why something is not moving. Status, logs and the dashboard all print this one value.
type Wait struct {
	Code    WaitCode  `json:"code"`
	Message string    `json:"message"`
	Since   time.Time `json:"since,omitzero"`
	// Until is set if the wait ends by itself at that time.
	Until time.Time `json:"until,omitzero"`
	// Command is set if a person must act, and is what to type.
	Command string `json:"command,omitempty"`
}

// WaitCode is the type of a wait. Every events.Reason is one too.
type WaitCode string

// The waits that are not escalations.
const (
	WaitNotReady     WaitCode = "not-ready"
	WaitDefect       WaitCode = "defect"
	WaitDependency   WaitCode = "dependency"
	WaitClaim        WaitCode = "claim"
	WaitCeiling      WaitCode = "ceiling"
	WaitPreflight    WaitCode = "preflight"
	WaitBaseUnknown  WaitCode = "base-unknown"
	WaitBarrier      WaitCode = "wave-barrier"
	WaitBackoff      WaitCode = "back-off"
	WaitUsageLimit   WaitCode = "usage-limit"
	WaitStagePaused  WaitCode = "stage-paused"
	WaitApproval     WaitCode = "awaiting-approval"
	WaitTrain        WaitCode = "train"
	WaitRebase       WaitCode = "rebase-in-progress"
	WaitBoardUpdate  WaitCode = "planning-pending"
	WaitCancelled    WaitCode = "cancelled"
	WaitStopping     WaitCode = "stopping"
	WaitStandingTask WaitCode = "standing-task"
	WaitCheckout     WaitCode = "checkout-behind"
	WaitDriverDied   WaitCode = "driver-died"
	WaitNoWork       WaitCode = "no-work"
	// WaitQueued and WaitRunning describe a story that is moving.
	WaitQueued  WaitCode = "queued"
	WaitRunning WaitCode = "running"
)

func waitf(code WaitCode, since time.Time, format string, args ...any) *Wait {
	return &Wait{Code: code, Since: since, Message: fmt.Sprintf(format, args...)}
}

func (w *Wait) withCommand(command string) *Wait {
	w.Command = command
	return w
}

func (w *Wait) withUntil(t time.Time) *Wait {
	w.Until = t
	return w
}

// wait returns the stop as a Wait, with the command that ends it.
func (stop *Stop) wait(command string) *Wait {
	return &Wait{Code: WaitCode(stop.Reason), Message: stop.Message, Since: stop.Since, Command: command}
}

func (st *Story) stopWait(stop *Stop) *Wait {
	id := wording.ShellQuote(st.ID)
	if stop.Reason == events.ReasonRevertFailed && st.revertEnded() {
		return stop.wait("landfall revert " + id)
	}
	switch stop.Reason {
	case events.ReasonUnverifiable:
		return stop.wait(st.approveCommand())
	case events.ReasonBudget:
		return stop.wait("landfall drive")
	case events.ReasonQuestion, events.ReasonClarification, events.ReasonStuck, events.ReasonRevertFailed:
		return stop.wait("landfall answer " + id + ` "…"`)
	default:
		return stop.wait("landfall resume " + id)
	}
}

func (st *Story) stoppingWait(job *RunningJob) *Wait {
	return waitf(WaitStopping, st.Since, "its last %s is being stopped", job.Kind)
}

// An Attention is something that waits for a person.
type Attention struct {
	Story events.StoryID `json:"story"`
	Stage events.Stage   `json:"stage,omitempty"`
	// Subject names the plan or whatever else waits, if it is not a story or a stage.
	Subject string `json:"subject,omitempty"`
	Wait

	stop *Stop
}

// stops returns every stop there is: the fleet's, the stages', then the stories'.
func (s *State) stops() (all []Attention) {
	if stop := s.Base.Red; stop != nil {
		all = append(all, Attention{Wait: *stop.wait("landfall logs --base"), stop: stop})
	}
	if stop := s.Daily.Stop; stop != nil {
		all = append(all, Attention{Wait: *stop.wait("landfall drive"), stop: stop})
	}
	for _, stage := range events.Stages() {
		if stop := s.PausedStages[stage]; stop != nil {
			all = append(all, Attention{Stage: stage, Wait: *stop.wait(resumeStageCommand(stage)), stop: stop})
		}
	}
	for _, st := range s.liveStories() {
		for _, stop := range st.Stops {
			all = append(all, Attention{Story: st.ID, Wait: *st.stopWait(stop), stop: stop})
		}
	}
	return append(all, s.subsystemAttention(true)...)
}

func resumeStageCommand(stage events.Stage) string { return "landfall resume --stage " + string(stage) }

// findStop returns the stop that an escalation announces.
func (s *State) findStop(id events.StoryID, d events.Escalate) *Stop {
	for _, a := range s.stops() {
		if a.Story == id && a.Stage == d.Stage && a.Subject == d.Subject && a.stop.Seq == d.Stop && a.stop.Reason == d.Reason {
			return a.stop
		}
	}
	return nil
}

// Moving reports whether a job runs, or will as soon as it has a slot or has backed off.
func (w *Wait) Moving() bool {
	return w != nil && (w.Code == WaitRunning || w.Code == WaitQueued || w.Code == WaitBackoff)
}

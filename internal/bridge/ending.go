package bridge

import (
	"fmt"
	"net/http"
	"time"

	"landfall/events"
	"landfall/internal/proc"
)

// maxReset is the furthest reset of a usage limit that is believed. Monthly limits exist.
const maxReset = 32 * 24 * time.Hour

// result is called once the process has gone. Stopped says whether the turn's context has ended.
func (r *record) result(ran proc.Result, err error, stopped bool) Result {
	var res Result
	switch {
	case err == nil:
		res = r.ending(ran)
	case stopped:
		res = r.ending(proc.Result{End: proc.Stopped})
	default:
		res = faulted(startFault(err))
	}
	res.Usage, res.Wall, res.Text = r.usage(), ran.Wall, r.short(r.message, maxMessage)
	res.Detail = r.short(res.Detail, maxDetail)
	if f := res.Fault; f != nil {
		res.Fault = &events.Fault{Kind: f.Kind, Message: res.Detail}
		if wait := time.Until(f.Until); wait > 0 && wait < maxReset {
			res.Fault.Until = f.Until.UTC()
		}
	}
	if res.Ending != events.EndFinished {
		r.note(res.Detail)
		return res
	}
	answer := r.structured
	if answer == nil {
		answer = closingObject(r.message)
	}
	if len(answer) <= maxMessage {
		res.Answer = maskStrings(answer, r.mask)
	}
	return res
}

func (r *record) ending(ran proc.Result) Result {
	switch ran.End {
	case proc.Stopped:
		return r.stopped()
	case proc.TimedOut, proc.Idle:
		return r.outOfTime(ran)
	default:
		return r.exited(ran)
	}
}

func (r *record) stopped() Result {
	switch {
	case r.overBudget:
		return Result{Ending: events.EndOverBudget, Detail: "the turn passed its token budget"}
	case r.halted != nil:
		return faulted(r.halted)
	default:
		return Result{Ending: events.EndInterrupted, Detail: "the turn was stopped"}
	}
}

// outOfTime does not blame an agent whose program was waiting for its provider.
func (r *record) outOfTime(ran proc.Result) Result {
	switch {
	case r.retrying != nil:
		return faulted(r.retrying)
	case ran.End == proc.Idle:
		return Result{Ending: events.EndStuck, Detail: fmt.Sprintf("the agent printed nothing for %s", r.turn.Agent.IdleTimeout)}
	default:
		return Result{Ending: events.EndTimedOut, Detail: fmt.Sprintf("the agent was still running after %s", r.turn.Agent.Timeout)}
	}
}

func (r *record) exited(ran proc.Result) Result {
	if signal := ran.KillSignal(); signal != 0 {
		return faulted(fault(events.FaultKilled, fmt.Sprintf("the agent was ended from outside by signal %d (%s)", int(signal), signal)))
	}
	switch {
	case r.fault != nil:
		return faulted(r.fault)
	case r.failure != "":
		return Result{Ending: events.EndFailed, Detail: r.failure}
	case ran.Succeeded() && r.closed:
		return Result{Ending: events.EndFinished}
	case !r.spoke:
		return faulted(fault(events.FaultHost, fmt.Sprintf("%s did not begin its turn: it %s", r.turn.Agent.Bridge, r.exit(ran))))
	case ran.Succeeded():
		// Only a signal that they catch makes these programs leave quietly in mid-turn.
		return faulted(fault(events.FaultKilled, fmt.Sprintf("%s left before the end of its turn", r.turn.Agent.Bridge)))
	default:
		return Result{Ending: events.EndFailed, Detail: "the agent " + r.exit(ran)}
	}
}

// exit describes how the process ended, with its last words.
func (r *record) exit(ran proc.Result) string {
	how := fmt.Sprintf("exited with status %d", ran.Code)
	if ran.End == proc.Signalled {
		how = fmt.Sprintf("crashed (%s)", ran.Signal)
	}
	if words := lastLine(r.stderr.String()); words != "" {
		how += ": " + words
	}
	return how
}

func faulted(f *events.Fault) Result {
	return Result{Ending: events.EndFault, Detail: f.Message, Fault: f}
}

// refusal classifies a failed call of the model by its HTTP status, which is 0 if nothing answered.
func refusal(status int, message string) *events.Fault {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault(events.FaultLogin, message)
	case http.StatusTooManyRequests, http.StatusPaymentRequired:
		return fault(events.FaultUsageLimit, message)
	default:
		return fault(events.FaultProvider, message)
	}
}

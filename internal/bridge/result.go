package bridge

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/internal/proc"
)

// maxReset is the latest reset time of a usage limit that is accepted as plausible. Some limits are monthly.
const maxReset = 32 * 24 * time.Hour

// result builds the turn's result once the process has exited. Stopped says whether the turn's context has ended.
func (r *recorder) result(ran proc.Result, err error, stopped bool) Result {
	var res Result
	switch {
	case err == nil:
		res = r.ending(ran)
	case stopped:
		res = r.ending(proc.Result{End: proc.Stopped})
	default:
		res = faulted(startFault(err))
	}
	res.Usage, res.Wall, res.Text = r.usage(), ran.Wall, r.maskAndTruncate(r.message, maxMessage)
	res.Detail = r.maskAndTruncate(res.Detail, maxDetail)
	// Every program tries some hosts that it does not need, so a refusal is worth naming only after a failure.
	if r.sandbox != nil && !slices.Contains([]events.Ending{events.EndFinished, events.EndInterrupted, events.EndOverBudget}, res.Ending) {
		res.Detail = strings.TrimSpace(res.Detail + "\n" + r.maskAndTruncate(strings.TrimSpace(r.sandbox.Refused()+" "+r.sandbox.Hidden(lastLine(r.stderr.String()))), maxDetail))
	}
	if f := res.Fault; f != nil {
		res.Fault = &events.Fault{Kind: f.Kind, Message: res.Detail}
		if wait := time.Until(f.Until); wait > 0 && wait < maxReset {
			res.Fault.Until = f.Until.UTC()
		}
	}
	if res.Ending != events.EndFinished {
		r.writeWarning(res.Detail)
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

func (r *recorder) ending(ran proc.Result) Result {
	switch ran.End {
	case proc.Stopped:
		return r.stopped()
	case proc.TimedOut, proc.Idle:
		return r.outOfTime(ran)
	default:
		return r.exited(ran)
	}
}

func (r *recorder) stopped() Result {
	switch {
	case r.overBudget:
		return Result{Ending: events.EndOverBudget, Detail: "the turn exceeded its token budget"}
	case r.stoppedFor != nil:
		return faulted(r.stoppedFor)
	default:
		return Result{Ending: events.EndInterrupted, Detail: "the turn was stopped"}
	}
}

// outOfTime classifies a time-out. If the program was retrying a call to its provider, that is a fault and not the
// agent's failure.
func (r *recorder) outOfTime(ran proc.Result) Result {
	switch {
	case r.retrying != nil:
		return faulted(r.retrying)
	case ran.End == proc.Idle:
		return Result{Ending: events.EndStuck, Detail: fmt.Sprintf("the agent printed nothing for %s", r.turn.Agent.IdleTimeout)}
	default:
		return Result{Ending: events.EndTimedOut, Detail: fmt.Sprintf("the agent was still running after %s", r.turn.Agent.Timeout)}
	}
}

func (r *recorder) exited(ran proc.Result) Result {
	if signal := ran.KillSignal(); signal != 0 {
		return faulted(fault(events.FaultKilled, fmt.Sprintf("the agent was ended from outside by signal %d (%s)", int(signal), signal)))
	}
	switch {
	case r.fault != nil:
		return faulted(r.fault)
	case r.failure != "":
		return Result{Ending: events.EndFailed, Detail: r.failure}
	case ran.Succeeded() && r.succeeded:
		return Result{Ending: events.EndFinished}
	case !r.began:
		return faulted(fault(events.FaultHost, fmt.Sprintf("%s did not start its turn: it %s", r.turn.Agent.Bridge, r.describeExit(ran))))
	case ran.Succeeded():
		// These programs exit with 0 in the middle of a turn only after they have caught a signal.
		return faulted(fault(events.FaultKilled, fmt.Sprintf("%s exited before the end of its turn", r.turn.Agent.Bridge)))
	default:
		return Result{Ending: events.EndFailed, Detail: "the agent " + r.describeExit(ran)}
	}
}

// describeExit says how the process ended, and adds the last line of its standard error.
func (r *recorder) describeExit(ran proc.Result) string {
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

// faultForStatus classifies a failed call to the model by its HTTP status, which is 0 if nothing answered.
func faultForStatus(status int, message string) *events.Fault {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault(events.FaultLogin, message)
	case http.StatusTooManyRequests, http.StatusPaymentRequired:
		return fault(events.FaultUsageLimit, message)
	default:
		return fault(events.FaultProvider, message)
	}
}

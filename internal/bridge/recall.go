package bridge

import "landfall/internal/proc"

// RecoverResult returns the result of a turn whose agent had exited by itself when, or
// just after, the daemon died. It reads the turn's Will, and runs nothing.
func (r *Runner) RecoverResult(turn Turn) (Result, bool) {
	will, ok := proc.ReadExitRecord(turn.ExitRecordPath)
	if !ok {
		return Result{}, false
	}
	rec := newRecord(Turn{Role: turn.Role, Agent: turn.Agent}, r.Masker, func() {})
	stdout, end := commandOutput(rec)
	if p, isProgram := programNamed(turn.Agent.Bridge); isProgram {
		rec.hide(p.secrets(r.Environ))
		reader := p.reader(rec)
		stdout, end = rec.events(reader.event), reader.end
	}
	_, _ = stdout.Write(will.Stdout)
	stdout.flush()
	end(will.Result)
	return rec.result(will.Result, nil, false), true
}

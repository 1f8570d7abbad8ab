package bridge

import "landfall/internal/proc"

// RecoverResult rebuilds the result of a turn from its exit record, after the daemon has died. It runs nothing, and
// reports false unless the agent exited by itself.
func (r *Runner) RecoverResult(turn Turn) (Result, bool) {
	exit, ok := proc.ReadExitRecord(turn.ExitRecordPath)
	if !ok {
		return Result{}, false
	}
	rec := newRecorder(Turn{Role: turn.Role, Agent: turn.Agent}, r.Masker, func() {})
	stdout, end := commandOutput(rec)
	if p, isProgram := programNamed(turn.Agent.Bridge); isProgram {
		rec.addSecrets(p.secrets(r.Environ))
		reader := p.reader(rec)
		stdout, end = rec.eventWriter(reader.event), reader.end
	}
	_, _ = stdout.Write(exit.Stdout)
	stdout.flush()
	end(exit.Result)
	return rec.result(exit.Result, nil, false), true
}

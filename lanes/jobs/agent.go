package jobs

import (
	"context"
	"os"
	"strconv"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/crashpoint"
	"landfall/internal/proc"
	"landfall/lanes/fleet"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

const (
	// maxTranscript bounds what is kept of a turn's transcript.
	maxTranscript = 4 << 20
	// exitRecordSuffix follows a job's id in the name of its agent's exit record. A later version must find the files of an earlier one.
	exitRecordSuffix = ".will"
)

// An agentCall asks for one turn of an agent, in any role.
type agentCall struct {
	turn    bridge.Turn
	attempt int
	profile fleet.Profile
	// These are optional. onStart is called before the agent starts, onUsage as its usage grows, and onEnd as soon as it has ended.
	onStart func(events.Turn) error
	onUsage func(events.Usage)
	onEnd   func(bridge.Result)
}

// runAgent makes the call, within the token budgets, and leaves its record in j.turn.
func (j *job) runAgent(ctx context.Context, call agentCall) (bridge.Result, error) {
	env, running, request := j.env, j.running, call.turn
	defer crashpoint.Around("turn of", string(request.Role))()
	turn := events.Turn{Role: request.Role, Bridge: request.Agent.Bridge, Profile: call.profile.Version}
	var err error
	if turn.Brief, err = env.log.PutBlob(ctx, env.machine.Masker.Mask([]byte(request.Prompt))); err != nil {
		return bridge.Result{}, err
	}
	j.endSetupWait()
	request.ExitRecordPath = j.exitRecordPath()
	if j.recovered {
		return j.replayResult(ctx, request, turn)
	}
	if call.onStart != nil {
		if err := call.onStart(turn); err != nil {
			return bridge.Result{}, err
		}
	}
	path := fleet.TranscriptPath(env.repo, running.ID)
	live, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return bridge.Result{}, errors.WithStack(err)
	}
	defer func() { _ = live.Close() }()
	j.cleanups = append(j.cleanups, func() { _, _ = os.Remove(path), os.Remove(request.ExitRecordPath) })

	transcript := proc.NewCapture(maxTranscript, env.machine.Masker, live)
	request.Transcript = transcript
	request.Env = append(request.Env, "LANDFALL_ROLE="+string(request.Role), "LANDFALL_STORY="+string(running.Story),
		"LANDFALL_WAVE="+string(running.Wave), "LANDFALL_ATTEMPT="+strconv.Itoa(call.attempt))
	request.OverBudget = func(usage events.Usage) bool {
		if call.onUsage != nil {
			call.onUsage(usage)
		}
		total := env.tokens.set(running.ID, usage.Tokens())
		return ledger.Read(env.state, func(s *projections.State) bool {
			return s.OverBudget(running.Story, usage.Tokens(), total, env.clock.Now())
		})
	}
	result := env.machine.Agents.RunTurn(ctx, request)
	env.tokens.set(running.ID, 0)
	if running.Kind == events.JobTurn {
		waits.Begin(ctx, events.AwaitsSave, "the agent has ended, and its work is being saved") // This wait lasts until the job ends.
	}
	if result.Ending == events.EndInterrupted && ctx.Err() != nil {
		result.Detail = context.Cause(ctx).Error()
	}
	turn = withResult(turn, result)
	j.turn = &turn
	if call.onEnd != nil {
		call.onEnd(result)
	}
	ctx, cancel := graceful.Context(ctx)
	defer cancel()
	turn.Transcript, err = env.log.PutBlob(ctx, transcript.Bytes())
	return result, graceful.LogError(err)
}

// replayResult is runAgent for a recovered job. It reads the result from the agent's exit record.
func (j *job) replayResult(ctx context.Context, request bridge.Turn, turn events.Turn) (result bridge.Result, err error) {
	result, ok := j.env.machine.Agents.RecoverResult(request)
	if !ok {
		return result, errors.Newf("cannot read %s", request.ExitRecordPath)
	}
	turn = withResult(turn, result)
	j.turn = &turn
	turn.Transcript, err = j.storeLiveTranscript(ctx)
	return result, err
}

// exitRecordPath returns the file that holds the exit status and output of the job's agent until the job's outcome is in the log.
func (j *job) exitRecordPath() string {
	return fleet.TranscriptPath(j.env.repo, j.running.ID) + exitRecordSuffix
}

func (j *job) storeLiveTranscript(ctx context.Context) (events.Digest, error) {
	transcript, _ := os.ReadFile(fleet.TranscriptPath(j.env.repo, j.running.ID))
	return j.env.log.PutBlob(ctx, transcript)
}

func withResult(turn events.Turn, result bridge.Result) events.Turn {
	turn.Ending, turn.Detail, turn.Usage, turn.WallMS = result.Ending, result.Detail, result.Usage, result.Wall.Milliseconds()
	return turn
}

// A tokenMeter adds up the tokens that this machine's running turns have used, which the log does not have yet.
type tokenMeter struct {
	mu     sync.Mutex
	tokens map[events.JobID]int64
}

// set notes one turn's use, and returns the total of all.
func (m *tokenMeter) set(id events.JobID, tokens int64) (total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tokens == nil {
		m.tokens = map[events.JobID]int64{}
	}
	m.tokens[id] = tokens
	if tokens == 0 {
		delete(m.tokens, id)
	}
	for _, n := range m.tokens {
		total += n
	}
	return total
}

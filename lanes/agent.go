package lanes

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/crashpoint"
	"landfall/internal/proc"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// maxTranscript bounds what is kept of a turn's transcript.
const maxTranscript = 4 << 20

// LivePath returns the file to which a running job's transcript is written.
func LivePath(repo *gitexec.Repo, id events.JobID) string {
	return filepath.Join(Dir(repo), "live", string(id))
}

const willSuffix = ".will"

// willPath returns the file in which the end of a job's agent is kept until the job's outcome is in the log.
func willPath(repo *gitexec.Repo, id events.JobID) string { return LivePath(repo, id) + willSuffix }

// A meter adds up what this machine's running turns have used so far.
type meter struct {
	mu     sync.Mutex
	tokens map[events.JobID]int64
}

// set notes one turn's use, and returns that of all.
func (m *meter) set(id events.JobID, tokens int64) (all int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tokens == nil {
		m.tokens = map[events.JobID]int64{}
	}
	if m.tokens[id] = tokens; tokens == 0 {
		delete(m.tokens, id)
	}
	for _, n := range m.tokens {
		all += n
	}
	return all
}

// An agentCall asks for one turn of an agent, in any role.
type agentCall struct {
	bridge.Turn
	attempt int
	profile Profile
	// begun, if set, is told of the turn before the agent starts, used of its usage as that
	// grows, and ended of its result the moment that it is over.
	begun func(events.Turn) error
	used  func(events.Usage)
	ended func(bridge.Result)
}

// runAgent makes the call, within the budgets, and leaves its record in j.turn.
func (j *job) runAgent(ctx context.Context, call agentCall) (bridge.Result, error) {
	defer crashpoint.Around("turn of", string(call.Role))()
	turn := events.Turn{Role: call.Role, Bridge: call.Agent.Bridge, Profile: call.profile.Version}
	var err error
	if turn.Brief, err = j.Log.PutBlob(ctx, j.masker.Mask([]byte(call.Prompt))); err != nil {
		return bridge.Result{}, err
	}
	if j.endSetup(); j.inherited {
		return j.recall(ctx, call.Turn, turn)
	}
	if call.begun != nil {
		if err := call.begun(turn); err != nil {
			return bridge.Result{}, err
		}
	}
	path := LivePath(j.Repo, j.ID)
	live, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return bridge.Result{}, errors.WithStack(err)
	}
	defer func() { _ = live.Close() }()
	call.ExitRecordPath = willPath(j.Repo, j.ID)
	j.afterwards = append(j.afterwards, func() { _, _ = os.Remove(path), os.Remove(call.ExitRecordPath) })

	transcript := proc.NewCapture(maxTranscript, j.masker, live)
	call.Transcript = transcript
	call.Env = append(call.Env, "LANDFALL_ROLE="+string(call.Role), "LANDFALL_STORY="+string(j.Story),
		"LANDFALL_WAVE="+string(j.Wave), "LANDFALL_ATTEMPT="+strconv.Itoa(call.attempt))
	call.OverBudget = func(usage events.Usage) bool {
		if call.used != nil {
			call.used(usage)
		}
		all := j.meter.set(j.ID, usage.Tokens())
		return ledger.Read(j.Ledger, func(s *projections.State) bool { return s.OverBudget(j.Story, usage.Tokens(), all, time.Now()) })
	}
	result := j.agents.RunTurn(ctx, call.Turn)
	j.meter.set(j.ID, 0)
	if j.Kind == events.JobTurn {
		beginWait(ctx, events.AwaitsSave, "the agent has ended, and its work is being saved") // until the job ends
	}
	if result.Ending == events.EndInterrupted && ctx.Err() != nil {
		result.Detail = context.Cause(ctx).Error()
	}
	turn = endedAs(turn, result)
	j.turn = &turn
	if call.ended != nil {
		call.ended(result)
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	turn.Transcript, err = j.Log.PutBlob(ctx, transcript.Bytes())
	return result, overdue(err)
}

func endedAs(turn events.Turn, result bridge.Result) events.Turn {
	turn.Ending, turn.Detail, turn.Usage, turn.WallMS = result.Ending, result.Detail, result.Usage, result.Wall.Milliseconds()
	return turn
}

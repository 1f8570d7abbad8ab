package bridge

import (
	"context"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func commandTurn(t *testing.T, role events.Role, command string) (*fixture, Turn) {
	env, _ := bareEnviron(t)
	r := newFixture(t, append(env, "ANTHROPIC_API_KEY=not-for-commands"))
	return r, r.turn(role, events.Agent{Bridge: events.BridgeCommand, Command: command})
}

func TestCommandWorkerCommitsAndAnswers(t *testing.T) {
	r, turn := commandTurn(t, events.RoleWorker, `cat >prompt; git add prompt; git commit -qm "$LANDFALL_ROLE$ANTHROPIC_API_KEY"
		printf '\033[31mred\033[0m\r\n'; printf '%s\n\n' '{"note":"\u0068`+knownSecret[1:]+`","usage":[{"model":"m","input_tokens":3,"output_tokens":4}]}'`)
	turn.Prompt = "/x @y $(z)"
	var pid int
	turn.Started = func(started int) { pid = started }
	res := r.run(turn)

	r.requireEnding(res, events.EndFinished, "")
	assert.Equal(t, turn.Prompt, r.git("show", "HEAD:prompt"))
	assert.Equal(t, "worker", r.git("log", "--format=%s"))
	assert.Equal(t, r.Masker.String(knownSecret), res.WorkerAnswer().Note, "an escape does not hide a secret")
	assert.Equal(t, events.Usage{{Model: "m", InputTokens: 3, OutputTokens: 4}}, res.Usage)
	assert.True(t, strings.HasPrefix(r.transcript.String(), "red\n"))
	assert.Positive(t, pid)
	assert.Positive(t, res.Wall)
}

func TestCommandJudgeReadsTheCopyAndCannotWriteIt(t *testing.T) {
	r, turn := commandTurn(t, events.RoleJudge, `touch written; cat verdict; echo late >&2`)
	put(t, r.dir+"/verdict", passing)
	_, err := r.run(turn).Verdict(1)
	require.NoError(t, err)
	assert.NoFileExists(t, r.dir+"/written")
}

func TestAWorkerCannotPlantAProgramInTheJudgesCache(t *testing.T) {
	r, worker := commandTurn(t, events.RoleWorker, `mkdir -p "$npm_config_cache/_npx"`)
	r.requireEnding(r.run(worker), events.EndFinished, "")
	judge := r.turn(events.RoleJudge, events.Agent{Bridge: events.BridgeCommand, Command: `mkdir -p "$npm_config_cache" && mkdir "$npm_config_cache/_npx"`})
	r.requireEnding(r.run(judge), events.EndFinished, "")
}

func TestCommandEndings(t *testing.T) {
	for _, c := range []struct {
		command string
		ending  events.Ending
		kind    events.FaultKind
	}{
		{`echo 'usage limit: 429, not logged in'`, events.EndFinished, ""},
		{`echo '{"note":"done"}'; exit 1`, events.EndFailed, ""},
		{`kill -SEGV $$`, events.EndFailed, ""},
		{`no-such-agent`, events.EndFault, events.FaultMissingBinary},
		{`/dev/null`, events.EndFault, events.FaultMissingBinary},
		{`echo '` + passing + `'; kill -9 $$`, events.EndFault, events.FaultKilled},
		{`sh -c 'kill $$'; exit $?`, events.EndFault, events.FaultKilled},
		{`exit 131`, events.EndFault, events.FaultKilled}, // how a shell reports SIGQUIT
		{`echo '{"usage_limit":{"resets_at":"soon"}}'; exit 1`, events.EndFault, events.FaultUsageLimit},
		{`echo '{"usage_limit":null}'`, events.EndFinished, ""},
	} {
		t.Run(c.command, func(t *testing.T) {
			r, turn := commandTurn(t, events.RoleWorker, c.command)
			r.requireEnding(r.run(turn), c.ending, c.kind)
		})
	}
}

func TestCommandUsageLimitKeepsOnlyAPlausibleResetTime(t *testing.T) {
	soon := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	for said, want := range map[time.Time]time.Time{soon: soon, soon.AddDate(1, 0, 0): {}, soon.AddDate(0, 0, -1): {}} {
		r, turn := commandTurn(t, events.RoleWorker, `echo '{"usage_limit":{"resets_at":"`+said.Format(time.RFC3339)+`"}}'`)
		res := r.run(turn)
		r.requireEnding(res, events.EndFault, events.FaultUsageLimit)
		assert.Equal(t, want, res.Fault.Until)
	}
}

func TestImplausibleUsageIsUnknown(t *testing.T) {
	for _, usage := range []string{
		`[{"input_tokens":5},{"input_tokens":-1}]`, `[{"output_tokens":9223372036854775807}]`, `[{"input_tokens":1e30}]`,
		`[{"input_tokens":1,"cost_usd":-1}]`, `[{"input_tokens":"many"}]`, `"unknown"`, `[]`, `7`,
	} {
		rec := newRecorder(Turn{}, nil, nil)
		readUsageAndLimit(rec, []byte(`{"usage":`+usage+`}`))
		assert.False(t, rec.usage().Known(), usage)
	}
}

func TestTimeOutsAndCancellationStopATurn(t *testing.T) {
	const brief = events.Duration(150 * time.Millisecond)
	r, turn := commandTurn(t, events.RoleWorker, `sleep 600`)
	stuck, late := turn, turn
	stuck.Agent.IdleTimeout, late.Agent.Timeout = brief, brief
	r.requireEnding(r.run(stuck), events.EndStuck, "")
	r.requireEnding(r.run(late), events.EndTimedOut, "")

	ctx, cancel := context.WithCancel(t.Context())
	turn.Started = func(int) { cancel() }
	r.requireEnding(r.RunTurn(ctx, turn), events.EndInterrupted, "")
	r.requireEnding(r.RunTurn(ctx, turn), events.EndInterrupted, "")
}

func TestALongAnswerArrivesWhole(t *testing.T) {
	answer := `{"plan":"` + strings.Repeat("é語", 100_000) + `"}`
	r, turn := commandTurn(t, events.RolePlanner, `cat`)
	turn.Prompt = answer
	assert.True(t, answer == string(r.run(turn).Answer)) //nolint:testifylint // a difference would be too long to read
}

// heapWatch is a transcript that notes the largest heap it sees.
type heapWatch struct {
	writes int
	peak   uint64
}

func (h *heapWatch) Write(p []byte) (int, error) {
	h.writes++
	if h.writes%200 == 1 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		h.peak = max(h.peak, stats.HeapAlloc)
	}
	return io.Discard.Write(p)
}

func TestAFloodOfOutputTakesNoMoreMemory(t *testing.T) {
	// The last line is 50 MB long, and its end alone would be an answer.
	r, turn := commandTurn(t, events.RoleJudge, `yes | head -c 50000000; printf x; head -c 50000000 /dev/zero | tr '\0' ' '; echo '`+passing+`'`)
	watch := &heapWatch{}
	turn.Transcript = watch
	res := r.run(turn)
	r.requireEnding(res, events.EndFinished, "")
	assert.Empty(t, res.Answer)
	assert.Less(t, watch.peak, uint64(16<<20))
}

func TestCheckInstalled(t *testing.T) {
	env, home := bareEnviron(t)
	put(t, home+"/bin/agent", "#!/bin/sh\n")
	for command, there := range map[string]bool{
		"agent -x": true, home + "/bin/agent": true, "./in-the-copy": true, "A=1 absent": true, "cd x && absent": true, `"$HOME/absent"`: true,
		"absent -x": false, home + "/absent": false, home + "/bin": false,
	} {
		assert.Equal(t, there, CheckInstalled(events.Agent{Bridge: events.BridgeCommand, Command: command}, env) == nil, command)
	}
	assert.NotNil(t, CheckInstalled(events.Agent{Bridge: "codex"}, []string{"PATH=" + home + "/bin"}))
	put(t, home+"/bin/codex", "#!/bin/sh\n")
	assert.Nil(t, CheckInstalled(events.Agent{Bridge: "codex"}, env))
}

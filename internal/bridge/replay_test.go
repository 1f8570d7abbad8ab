package bridge

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
	"landfall/internal/proc"
)

const tokensPerReply = mockmodel.InputTokens + mockmodel.CacheReadTokens + mockmodel.OutputTokens

// assertUsage checks the tokens, and that the programs which know the cost report it.
func assertUsage(t *testing.T, bridge events.Bridge, role events.Role, replies int64, usage events.Usage) {
	t.Helper()
	assertTokens(t, bridge, role, replies, usage)
	assert.Equal(t, bridge == "opencode" || bridge == "claude", usage[0].CostUSD != nil, "cost is reported")
}

// assertTokens checks that every program reports the same counts for the same replies.
func assertTokens(t *testing.T, bridge events.Bridge, role events.Role, replies int64, usage events.Usage) {
	t.Helper()
	require.Len(t, usage, 1)
	got := usage[0]
	got.CostUSD = nil
	assert.Equal(t, events.ModelUsage{
		Model: mockmodel.Model(bridge, role), InputTokens: replies * mockmodel.InputTokens,
		OutputTokens: replies * mockmodel.OutputTokens, CacheReadTokens: replies * mockmodel.CacheReadTokens,
	}, got)
}

// recording returns what a real program printed, and the shell command that ends as it did.
// `go test -tags outside -run Outside ./internal/bridge -record` makes the recordings.
func recording(t testing.TB, bridge events.Bridge, name string) (stream, exit string) {
	text := content(t, filepath.Join("testdata", string(bridge), name+".jsonl"))
	if last := lastLine(text); strings.HasPrefix(last, "exit ") {
		return strings.TrimSuffix(text, last+"\n"), last
	}
	return text, "sleep 600"
}

// replay replaces the program with a script that prints the stream and then runs the command.
func replay(t *testing.T, bridge events.Bridge, role events.Role, stream, then string) (*fixture, Turn) {
	env, home := bareEnviron(t)
	put(t, home+"/bin/stream", stream)
	put(t, filepath.Join(home, "bin", string(bridge)), "#!/bin/sh\ncat \"${0%/*}/stream\"\n"+then+"\n")
	r := newFixture(t, env)
	return r, r.turn(role, events.Agent{Bridge: bridge, Model: mockmodel.Model(bridge, role)})
}

func eachBridge(t *testing.T, test func(*testing.T, events.Bridge)) {
	for _, bridge := range mockmodel.Bridges() {
		t.Run(string(bridge), func(t *testing.T) { test(t, bridge) })
	}
}

func TestRecordedWorker(t *testing.T) {
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		stream, exit := recording(t, bridge, "worker")
		r, turn := replay(t, bridge, events.RoleWorker, strings.ReplaceAll(stream, mockmodel.Key, knownSecret), exit)
		res := r.run(turn)

		// A tool printed "401 usage limit", which must not be read as a failure of the program.
		r.requireEnding(res, events.EndFinished, "")
		assert.Equal(t, events.WorkerAnswer{Note: "added"}, res.WorkerAnswer())
		assertUsage(t, bridge, events.RoleWorker, 2, res.Usage)
		assert.Regexp(t, `(?m)^I will add it\.\n> \w+ .*git commit.*\n(    .*\n)*    401 usage limit\n(    .*\n)*Done with \S+\n\{"note": "added"\}\n\z`, r.transcript.String())
		assert.NotContains(t, res.Text+r.transcript.String(), knownSecret)
		left, err := filepath.Glob(turn.Temp + "/a*")
		require.NoError(t, err)
		assert.Empty(t, left, "the program's own home is removed")
	})
}

func TestRecordedJudgeCountsOnlyItsOwnFinalAnswer(t *testing.T) {
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		stream, exit := recording(t, bridge, "judge")
		r, turn := replay(t, bridge, events.RoleJudge, stream, exit)
		verdict, err := r.run(turn).Verdict(1)
		require.NoError(t, err)
		assert.Equal(t, events.Pass, verdict.Verdict)
		assert.Contains(t, r.transcript.String(), `"quoted"`)

		r, turn = replay(t, bridge, events.RoleJudge, stream, "kill -9 $$")
		res := r.run(turn)
		r.requireEnding(res, events.EndFault, events.FaultKilled)
		_, err = res.Verdict(1)
		require.ErrorContains(t, err, "did not finish")
	})
}

func TestExitZeroWithoutTheClosingEventIsNoSuccess(t *testing.T) {
	closing := map[events.Bridge]string{"claude": `"type":"result"`, "codex": `"turn.completed"`, "gemini": `"type":"result"`, "opencode": `"reason":"stop"`}
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		stream, _ := recording(t, bridge, "worker")
		stream = stream[:strings.LastIndex(stream, closing[bridge])]
		r, turn := replay(t, bridge, events.RoleWorker, stream, "exit 0")
		r.requireEnding(r.run(turn), events.EndFault, events.FaultKilled)

		r, turn = replay(t, bridge, events.RoleWorker, stream, "echo out of memory >&2; exit 3")
		res := r.run(turn)
		r.requireEnding(res, events.EndFailed, "")
		assert.Contains(t, res.Detail, "status 3: out of memory")
	})
}

func TestAProgramThatCannotStartIsAFault(t *testing.T) {
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		r, turn := replay(t, bridge, events.RoleWorker, "", "echo unknown option >&2; exit 2")
		res := r.run(turn)
		r.requireEnding(res, events.EndFault, events.FaultHost)
		assert.Contains(t, res.Detail, "unknown option")

		r.Environ = environ(r.Environ).with("PATH=" + t.TempDir())
		res = r.run(turn)
		r.requireEnding(res, events.EndFault, events.FaultMissingBinary)
		assert.Contains(t, res.Detail, "npm install -g")
	})
}

func TestRecordedProviderErrorsAreClassified(t *testing.T) {
	reset := time.Now().Add(3 * time.Hour)
	updates := map[string]string{
		`"resetsAt":\d+`:          fmt.Sprintf(`"resetsAt":%d`, reset.Unix()),
		`"next":\d+`:              fmt.Sprintf(`"next":%d`, reset.UnixMilli()),
		`try again at [^"]*[AP]M`: reset.Format("try again at Jan 2th, 2006 3:04 PM"),
	}
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		for name, kind := range map[string]events.FaultKind{"login": events.FaultLogin, "outage": events.FaultProvider, "limit": events.FaultUsageLimit} {
			stream, exit := recording(t, bridge, name)
			// The outage's retries are due at once, whatever this machine's date.
			stream = regexp.MustCompile(`"next":\d+`).ReplaceAllString(stream, `"next":1`)
			for old, fresh := range updates {
				if name == "limit" {
					stream = regexp.MustCompile(old).ReplaceAllString(stream, fresh)
				}
			}
			r, turn := replay(t, bridge, events.RoleWorker, stream, exit)
			res := r.run(turn)
			r.requireEnding(res, events.EndFault, kind)
			if kind == events.FaultUsageLimit {
				assert.WithinDuration(t, reset, res.Fault.Until, 2*time.Minute)
			} else {
				assert.Zero(t, res.Fault.Until)
			}
		}
	})
}

func TestSilenceWhileRetryingIsTheProvidersFault(t *testing.T) {
	for bridge, line := range map[events.Bridge]string{
		"claude":   `{"type":"system","subtype":"api_retry","attempt":1,"error_status":500,"error":"server_error"}`,
		"codex":    `{"type":"error","message":"Reconnecting... 1/5 (stream disconnected)"}`,
		"opencode": `{"type":"landfall_retry","retry":{"message":"Overloaded","next":1}}`,
	} {
		rec := readStream(bridge, line+"\n")
		assert.Equal(t, events.FaultProvider, rec.result(proc.Result{End: proc.Idle}, nil, false).Fault.Kind, bridge)
	}
}

func TestLiveUsageStopsATurnAtItsBudget(t *testing.T) {
	journals := map[events.Bridge]string{
		"codex": `d=$CODEX_HOME/sessions/1/2/3; mkdir -p "$d"; for id in a a b; do echo '{"type":"token_usage_record","payload":{"response_id":"'$id'",` +
			`"usage":{"input_tokens":140,"cached_input_tokens":40,"output_tokens":20}}}'; done >"$d/r.jsonl"; `,
		"gemini": `d=$GEMINI_CLI_HOME/.gemini/tmp/p/chats; mkdir -p "$d"; for id in a a b; do echo '{"id":"'$id'",` +
			`"tokens":{"input":140,"cached":40,"total":160}}'; done >"$d/s.jsonl"; `,
	}
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		stream, _ := recording(t, bridge, "worker")
		if journals[bridge] != "" {
			stream = ""
		}
		r, turn := replay(t, bridge, events.RoleWorker, stream, journals[bridge]+"sleep 600")
		turn.OverBudget = func(u events.Usage) bool { return u.Tokens() >= 2*tokensPerReply }
		res := r.run(turn)
		r.requireEnding(res, events.EndOverBudget, "")
		assertUsage(t, bridge, events.RoleWorker, 2, res.Usage)
	})
}

func TestAnOversizedEventIsSkippedAndAnEarlierMessageIsNotTheAnswer(t *testing.T) {
	message := func(text string) string {
		return `{"type":"item.completed","item":{"type":"agent_message","text":` + string(encode(text)) + "}}\n"
	}
	rec := readStream("codex", message(passing)+message(strings.Repeat("x", 2*maxEvent))+`{"type":"turn.completed"}`)
	res := rec.result(proc.Result{End: proc.Exited}, nil, false)
	assert.Equal(t, events.EndFinished, res.Ending)
	assert.Empty(t, res.Answer)
}

func TestCodexErrors(t *testing.T) {
	now := time.Date(2030, 5, 6, 10, 0, 0, 0, time.FixedZone("", 3600))
	for message, want := range map[string]*events.Fault{
		"You’ve hit your usage limit. Try again at 3:04 PM.":                  {Kind: events.FaultUsageLimit, Until: now.Add(5*time.Hour + 5*time.Minute)},
		"You’ve hit your usage limit, or try again at May 7th, 2030 9:59 AM.": {Kind: events.FaultUsageLimit, Until: now.Add(24 * time.Hour)},
		"exceeded retry limit, last status: 429 Too Many Requests":            {Kind: events.FaultUsageLimit},
		"Your access token could not be refreshed. Please sign in again.":     {Kind: events.FaultLogin},
		"unexpected status 404 Not Found: no such model":                      {Kind: events.FaultProvider},
		"Codex ran out of room in the model's context window.":                nil,
	} {
		if want != nil {
			want.Message = message
		}
		assert.Equal(t, want, codexFault(message, now))
	}
}

// readStream feeds a stream to a program's reader in pieces, as a pipe would.
func readStream(bridge events.Bridge, stream string) *recorder {
	rec := newRecorder(Turn{Agent: events.Agent{Bridge: bridge}}, nil, func() {})
	p, _ := programNamed(bridge)
	reader := p.reader(rec)
	out := rec.eventWriter(func(line []byte) {
		reader.event(line)
		reader.entry(line)
	})
	for piece := range slices.Chunk([]byte(stream), 4093) {
		_, _ = out.Write(piece)
	}
	out.flush()
	reader.end(proc.Result{End: proc.Exited})
	return rec
}

func FuzzStream(f *testing.F) {
	for _, bridge := range mockmodel.Bridges() {
		for _, name := range []string{"worker", "judge", "login", "outage", "limit"} {
			stream, _ := recording(f, bridge, name)
			f.Add(stream)
		}
	}
	f.Fuzz(func(t *testing.T, stream string) {
		for _, bridge := range mockmodel.Bridges() {
			res := readStream(bridge, stream).result(proc.Result{End: proc.Exited}, nil, false)
			require.Equal(t, res.Ending == events.EndFault, res.Fault != nil)
			require.True(t, len(res.Answer) == 0 || res.Ending == events.EndFinished && json.Valid(res.Answer))
			require.Equal(t, stripControls(res.Text+res.Detail), res.Text+res.Detail)
			for _, u := range res.Usage {
				require.True(t, plausible(u))
			}
		}
	})
}

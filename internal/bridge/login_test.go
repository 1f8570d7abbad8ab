package bridge

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func claudeLogin(token string, expiry int64) string {
	return fmt.Sprintf(`{"claudeAiOauth":{"accessToken":"access-token-%[1]s","expiresAt":%[2]d,"refreshToken":"refresh-token-%[1]s","subscriptionType":"max"}}`, token, expiry)
}

const farFuture = 9_000_000_000_000

// loggedIn replaces Claude Code with a script, which finds its copy of the login in $LOGIN.
func loggedIn(t *testing.T, login, script string) (r *fixture, turn Turn, file string) {
	stream, _ := recording(t, "claude", "worker")
	r, turn = replay(t, "claude", events.RoleWorker, "", "LOGIN=$CLAUDE_CONFIG_DIR/.credentials.json\n"+script+"\ncat \"${0%/*}/end\"")
	home := environ(r.Environ).get("HOME")
	put(t, home+"/bin/end", stream)
	file = home + "/.claude/.credentials.json"
	put(t, file, login)
	return r, turn, file
}

func TestOnlyRenewedTokensGoBackToTheOperator(t *testing.T) {
	old, renewed := claudeLogin("old", farFuture), claudeLogin("new", farFuture+1)
	for script, want := range map[string]string{
		`echo '` + renewed + `' >"$LOGIN.new"; mv "$LOGIN.new" "$LOGIN"`:                                         renewed,
		`echo '` + renewed + `' | sed 's/max/other/; s/^{/{"server":{"type":"wellknown","key":"k"},/' >"$LOGIN"`: renewed,
		`echo '{"claudeAiOauth":{"accessToken":"","refreshToken":"","expiresAt":0}}' >"$LOGIN"`:                  old,
		`echo '{"claudeAi' >"$LOGIN"`:                    old,
		`rm "$LOGIN"`:                                    old,
		`rm "$LOGIN"; mkfifo "$LOGIN"`:                   old,
		`echo x >"${0%/*}/../.claude/.credentials.json"`: old,
	} {
		r, turn, file := loggedIn(t, old, script)
		r.requireEnding(r.run(turn), events.EndFinished, "")
		assert.JSONEq(t, want, content(t, file), script)
	}
}

func TestARenewalElsewhereReachesARunningTurnAndIsMasked(t *testing.T) {
	r, turn, file := loggedIn(t, claudeLogin("old", farFuture), `cat "$LOGIN" >&2; until grep -q token-new "$LOGIN"; do sleep 0.05; done; cat "$LOGIN" >&2`)
	turn.Started = func(int) { put(t, file, claudeLogin("new", farFuture)) }
	r.requireEnding(r.run(turn), events.EndFinished, "")
	assert.Contains(t, r.transcript.String(), "refreshToken")
	assert.NotContains(t, r.transcript.String(), "-token-")
}

func TestTheOperatorsNewerLoginWins(t *testing.T) {
	parse := func(token string) document {
		doc, err := parseStrict([]byte(claudeLogin(token, 1)))
		require.NoError(t, err)
		return doc
	}
	theirs := parse("theirs")
	assert.False(t, takeRenewal(theirs, parse("lent"), parse("ours")))
	assert.Equal(t, parse("theirs"), theirs)
}

func TestTurnsThatStartTogetherRenewAStaleLoginOnce(t *testing.T) {
	r, turn, file := loggedIn(t, claudeLogin("old", time.Now().UnixMilli()),
		`if grep -q token-old "$LOGIN"; then echo once >>renewals; echo '`+claudeLogin("new", farFuture)+`' >"$LOGIN"; fi`)
	kept := filepath.Join(t.TempDir(), "login")
	require.NoError(t, os.Rename(file, kept))
	require.NoError(t, os.Symlink(kept, file))
	turn.Transcript = nil
	const turns = 4
	results := make(chan Result)
	for range turns {
		go func() { results <- r.run(turn) }()
	}
	for range turns {
		r.requireEnding(<-results, events.EndFinished, "")
	}
	assert.Equal(t, "once\n", content(t, r.dir+"/renewals"))
	assert.Contains(t, content(t, kept), "refresh-token-new", "a linked login stays linked")
}

func TestLoginSecrets(t *testing.T) {
	env, home := bareEnviron(t)
	for name, text := range map[string]string{
		".claude/.credentials.json":       claudeLogin("c", 1),
		".claude/settings.json":           `{"env":{"ANTHROPIC_AUTH_TOKEN":"claude-settings","ANTHROPIC_MODEL":"a-long-model-name"}}`,
		".claude.json":                    `{"primaryApiKey":"claude-console"}`,
		".codex/auth.json":                `{"OPENAI_API_KEY":null,"last_refresh":"2020-01-01T00:00:00Z","tokens":{"id_token":"codex-id-token"}}`,
		".codex/config.toml":              "[model_providers.p]\nenv_key = 'A_VARIABLES_NAME'\nexperimental_bearer_token = 'codex-bearer'",
		".gemini/oauth_creds.json":        `{"refresh_token":"gemini-refresh","token_type":"Bearer"}`,
		".gemini/.env":                    "export GEMINI_API_KEY='gemini-dotenv'",
		".local/share/opencode/auth.json": `{"p":{"type":"oauth","access":"opencode-access"}}`,
		".config/opencode/opencode.jsonc": `{"provider":{"p":{"options":{"apiKey":"opencode-config",}}}} // a comment`,
	} {
		put(t, filepath.Join(home, name), text)
	}
	assert.ElementsMatch(t, []string{
		"access-token-c", "refresh-token-c", "claude-settings", "claude-console", "codex-id-token", "codex-bearer",
		"gemini-refresh", "gemini-dotenv", "opencode-access", "opencode-config", "from-the-environment",
	}, LoginSecrets(append(env, "OPENAI_API_KEY=from-the-environment")))
}

func TestAProgramGetsItsOwnKeysAndHowToReachItsModelAndNothingElse(t *testing.T) {
	keys := map[events.Bridge]string{"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY", "gemini": "GEMINI_API_KEY", "opencode": "ANTHROPIC_API_KEY"}
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		r, turn := replay(t, bridge, events.RoleWorker, "", `env | grep =secret | cut -d= -f1 >keys; cat "$TMP"/a*/.*/settings.json "$CODEX_HOME/config.toml" "$XDG_CONFIG_HOME/opencode/opencode.json" >settings`)
		home := environ(r.Environ).get("HOME")
		put(t, home+"/.claude/settings.json", `{"model":"chosen","hooks":{"Stop":"HOOK"}}`)
		put(t, home+"/.codex/config.toml", "model = 'chosen'\nnotify = ['HOOK']")
		put(t, home+"/.gemini/settings.json", `{"model":{"name":"chosen"},"mcpServers":{"HOOK":{}}}`)
		put(t, home+"/.config/opencode/opencode.json", `{"model":"chosen","plugin":["HOOK"]}`)
		r.Environ = append(r.Environ, "ANTHROPIC_API_KEY=secret", "CODEX_API_KEY=secret", "GEMINI_API_KEY=secret", "AWS_SECRET_ACCESS_KEY=secret", "GH_TOKEN=secret")
		r.run(turn)
		assert.Equal(t, keys[bridge]+"\n", content(t, r.dir+"/keys"))
		assert.Contains(t, content(t, r.dir+"/settings"), "chosen")
		assert.NotContains(t, content(t, r.dir+"/settings"), "HOOK")
	})
}

func TestCloudCredentialsGoOnlyToAProgramThatIsServedFromThatCloud(t *testing.T) {
	r, turn := replay(t, "claude", events.RoleWorker, "", `echo "$AWS_REGION,$GOOGLE_API_KEY" >seen`)
	put(t, environ(r.Environ).get("HOME")+"/.claude/settings.json", `{"env":{"CLAUDE_CODE_USE_BEDROCK":1}}`)
	r.Environ = append(r.Environ, "AWS_REGION=here", "GOOGLE_API_KEY=other")
	r.run(turn)
	assert.Equal(t, "here,\n", content(t, r.dir+"/seen"))
}

func TestBrokenSettingsAreNamed(t *testing.T) {
	r, turn := replay(t, "codex", events.RoleWorker, "", "")
	put(t, environ(r.Environ).get("HOME")+"/.codex/config.toml", "model =")
	res := r.run(turn)
	r.requireEnding(res, events.EndFault, events.FaultHost)
	assert.Contains(t, res.Detail, ".codex/config.toml")
}

package bridge

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/joho/godotenv"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

//go:embed gemini.js
var geminiPreload []byte

func gemini() program {
	return program{
		name:      "gemini",
		npm:       "@google/gemini-cli",
		protected: []string{"**/GEMINI.md", "**/.gemini/**"},
		private:   sandbox.AgentLogins{Home: []string{".gemini"}},
		inherit:   geminiVariables(),
		login: func(user environ) (string, string) {
			return filepath.Join(geminiFolder(user), "oauth_creds.json"), ".gemini/oauth_creds.json"
		},
		renewed:    renewalKeys{tokens: []string{"access_token", "refresh_token", "id_token"}, expiries: []string{"expiry_date"}},
		settings:   geminiSettings,
		launch:     launchGemini,
		reader:     func(rec *recorder) reader { return &geminiReader{recorder: rec} },
		journal:    ".gemini/tmp/*/chats/**/*.jsonl",
		keys:       []string{"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"},
		howToLogIn: "run `gemini` and sign in, or set GEMINI_API_KEY",
	}
}

func geminiVariables() []string {
	return []string{"GEMINI_API_KEY*", "GEMINI_MODEL", "GEMINI_CLI_CUSTOM_HEADERS", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT*", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_*", "GOOGLE_*_BASE_URL"}
}

func geminiFolder(user environ) string {
	return filepath.Join(user.folder("GEMINI_CLI_HOME", ""), ".gemini")
}

func geminiSettings(user environ) (document, error) {
	keys := []string{"security.auth", "model.name", "modelConfigs", "general.maxAttempts", "privacy", "billing"}
	settings, err := readSettings(parseJSON, keys, filepath.Join(geminiFolder(user), "settings.json"))
	if err != nil {
		return nil, err
	}
	dotenv, err := readSettings(func(text []byte) (document, error) {
		values, err := godotenv.UnmarshalBytes(text)
		var pairs environ
		for name, value := range values {
			pairs = append(pairs, name+"="+value)
		}
		// The parser's error is replaced, because it quotes the file, which holds API keys.
		if err != nil {
			err = errors.New("it is not a list of NAME=value lines")
		}
		return document{"env": pairs.only(geminiVariables()...).document()}, err
	}, []string{"env"}, filepath.Join(geminiFolder(user), ".env"))
	settings["env"] = dotenv["env"]
	return settings, err
}

// geminiReadOnly is an admin policy, which outranks all others, and allows only the tools that read.
const geminiReadOnly = `[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
toolName = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 999
`

func launchGemini(s *session) (invocation, error) {
	env := environOf(s.settings["env"]).with(s.user.only(geminiVariables()...)...).with("GEMINI_CLI_HOME="+s.home, "GEMINI_CLI_NO_RELAUNCH=1", "NO_BROWSER=true")
	env = env.with("NODE_OPTIONS=" + s.base.get("NODE_OPTIONS") + " --import=data:text/javascript;base64," + base64.StdEncoding.EncodeToString(geminiPreload))
	delete(s.settings, "env")
	if lookup(s.settings, "security.auth.selectedType") == nil && env.anySet("GEMINI_API_KEY") && !env.anySet("GOOGLE_GENAI_USE_*") {
		set(s.settings, "security.auth.selectedType", "gemini-api-key")
	}
	if lookup(s.settings, "security.auth.selectedType") == "vertex-ai" || env.anySet("GOOGLE_GENAI_USE_VERTEXAI") {
		env = env.with(s.user.only("GOOGLE_*")...)
	}
	setAll(s.settings, document{"general.enableAutoUpdate": false, "ui.showCompatibilityWarnings": false, "context.includeDirectories": append([]string{}, s.readable()...)})
	args := slices.Concat([]string{"--output-format=stream-json"}, s.model())
	if s.ReadOnly {
		// Gemini loads GEMINI.md from every folder that it may read, unless it distrusts
		// its workspace; and it runs in a distrusted one only with the trust prompt off.
		env = env.with("GEMINI_CLI_TRUST_WORKSPACE=false")
		setAll(s.settings, document{"security.folderTrust.enabled": false, "context.fileFiltering.respectGeminiIgnore": false, "context.fileFiltering.respectGitIgnore": false})
		args = append(args, "--admin-policy="+s.path("read-only.toml"))
	} else {
		args = append(args, "--approval-mode=yolo", "--skip-trust")
	}
	return invocation{args: args, env: env, prompt: promptHeading + escapeAtSigns(s.promptWithSchema()), services: geminiServices(s, env)},
		s.writeFiles(map[string][]byte{".gemini/settings.json": encode(s.settings), "read-only.toml": []byte(geminiReadOnly)})
}

// escapeAtSigns keeps Gemini from reading @path as a file to include. It has no
// switch for that, and passes the backslash on, so the model is told of it.
func escapeAtSigns(prompt string) string {
	if !strings.Contains(prompt, "@") {
		return prompt
	}
	return "One backslash has been put before every at sign in this message. Read it without them.\n\n" + strings.ReplaceAll(prompt, "@", `\@`)
}

type geminiEvent struct {
	Type, Role, Content, Status, Output, Message, Severity string
	Tool                                                   string `json:"tool_name"`
	Parameters                                             json.RawMessage
	Error                                                  struct{ Type, Message string }
	Stats                                                  struct {
		Models map[string]struct {
			Total  int64 `json:"total_tokens"`
			Input  int64 `json:"input_tokens"`
			Cached int64
		}
	}
}

// geminiUsage converts Gemini's counts. Its input includes the cached tokens, and thinking tokens are counted only in its total.
func geminiUsage(model string, total, input, cached int64) events.ModelUsage {
	return events.ModelUsage{Model: model, InputTokens: input - cached, CacheReadTokens: cached, OutputTokens: total - input}
}

// The statuses with which Gemini exits, besides an HTTP status modulo 256.
const (
	geminiNoLogin   = 41
	geminiTurnLimit = 53
	geminiToolError = 54
)

type geminiReader struct {
	*recorder
	// pending is the message that is arriving in pieces.
	pending strings.Builder
	// failed is the error of the result, which the exit status classifies.
	failed string
}

func (g *geminiReader) event(line []byte) {
	e, ok := decode[geminiEvent](g.recorder, line)
	if !ok {
		return
	}
	if e.Type == "message" {
		if e.Role == "assistant" {
			g.appendPiece(e.Content)
		}
		return
	}
	g.flushMessage()
	switch e.Type {
	case "tool_use":
		g.addToolCall(e.Tool, mainArgument(e.Parameters))
	case "tool_result":
		g.writeToolResult(cmp.Or(e.Error.Message, e.Output))
	case "error":
		g.writeWarning(e.Message)
	case "result":
		var total events.Usage
		for model, u := range e.Stats.Models {
			if u.Total != 0 {
				total = append(total, geminiUsage(model, u.Total, u.Input, u.Cached))
			}
		}
		g.setTotalUsage(total)
		g.succeeded = e.Status == "success"
		if !g.succeeded {
			g.failed = cmp.Or(e.Error.Message, "Gemini reported a failure")
		}
	}
}

// appendPiece adds to the pending message. A message longer than maxEvent is flushed in parts, and each later part
// starts with an ellipsis, so that it cannot be mistaken for a whole answer.
func (g *geminiReader) appendPiece(piece string) {
	if g.pending.Len() > maxEvent {
		g.flushMessage()
		g.pending.WriteString("…")
	}
	g.pending.WriteString(piece)
}

func (g *geminiReader) flushMessage() {
	if g.pending.Len() > 0 {
		g.addMessage(g.pending.String())
		g.pending.Reset()
	}
}

func (g *geminiReader) entry(line []byte) {
	var e struct {
		ID, Model string
		Tokens    struct{ Total, Input, Cached int64 }
	}
	if json.Unmarshal(line, &e) == nil && e.Tokens.Total != 0 {
		g.addUsage(e.ID, geminiUsage(e.Model, e.Tokens.Total, e.Tokens.Input, e.Tokens.Cached))
	}
}

func (g *geminiReader) end(ran proc.Result) {
	g.flushMessage()
	switch {
	case ran.End != proc.Exited:
	case ran.Code == geminiNoLogin:
		g.fault = fault(events.FaultLogin, cmp.Or(g.failed, "Gemini "+g.describeExit(ran)))
	case g.failed == "":
	case ran.Code == 0 || ran.Code == geminiTurnLimit || ran.Code == geminiToolError:
		g.failure = g.failed
	default:
		// Gemini exits with the HTTP status modulo 256. Error statuses lie between 256 and 511, so adding 256 restores it.
		const wrap = 256
		g.fault = faultForStatus(ran.Code+wrap, g.failed)
		g.refineFault()
	}
}

var geminiDelay = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:retry after|retry in|reset after) ((?:[\d.]+(?:ms|h|m|s))+)`)
})

// refineFault corrects the fault from the text of the provider's error, which alone shows an invalid key or a retry delay.
func (g *geminiReader) refineFault() {
	if strings.Contains(g.failed, "API_KEY_INVALID") || strings.Contains(g.failed, "API key not valid") {
		g.fault = faultForStatus(http.StatusUnauthorized, g.failed)
	}
	if found := geminiDelay().FindStringSubmatch(g.failed); found != nil && g.fault.Kind == events.FaultUsageLimit {
		delay, _ := time.ParseDuration(found[1])
		g.fault.Until = time.Now().Add(delay)
	}
}

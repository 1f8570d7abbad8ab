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
		reader:     func(rec *record) reader { return &geminiReader{record: rec} },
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
		// The parser's own error quotes the file, keys and all.
		if err != nil {
			err = errors.New("it is not a list of NAME=value lines")
		}
		return document{"env": pairs.only(geminiVariables()...).document()}, err
	}, []string{"env"}, filepath.Join(geminiFolder(user), ".env"))
	settings["env"] = dotenv["env"]
	return settings, err
}

// geminiReadOnly is a policy that outranks every other.
const geminiReadOnly = `[[rule]]
toolName = "*"
decision = "deny"
priority = 900

[[rule]]
toolName = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 999
`

func launchGemini(v *visit) (invocation, error) {
	env := environOf(v.settings["env"]).with(v.user.only(geminiVariables()...)...).with("GEMINI_CLI_HOME="+v.home, "GEMINI_CLI_NO_RELAUNCH=1", "NO_BROWSER=true")
	env = env.with("NODE_OPTIONS=" + v.base.get("NODE_OPTIONS") + " --import=data:text/javascript;base64," + base64.StdEncoding.EncodeToString(geminiPreload))
	delete(v.settings, "env")
	if lookup(v.settings, "security.auth.selectedType") == nil && env.anySet("GEMINI_API_KEY") && !env.anySet("GOOGLE_GENAI_USE_*") {
		set(v.settings, "security.auth.selectedType", "gemini-api-key")
	}
	if lookup(v.settings, "security.auth.selectedType") == "vertex-ai" || env.anySet("GOOGLE_GENAI_USE_VERTEXAI") {
		env = env.with(v.user.only("GOOGLE_*")...)
	}
	setAll(v.settings, document{"general.enableAutoUpdate": false, "ui.showCompatibilityWarnings": false, "context.includeDirectories": append([]string{}, v.readable()...)})
	args := slices.Concat([]string{"--output-format=stream-json"}, v.model())
	if v.ReadOnly {
		// Gemini loads GEMINI.md from every folder that it may read, unless it distrusts
		// its workspace; and it runs in a distrusted one only with the trust prompt off.
		env = env.with("GEMINI_CLI_TRUST_WORKSPACE=false")
		setAll(v.settings, document{"security.folderTrust.enabled": false, "context.fileFiltering.respectGeminiIgnore": false, "context.fileFiltering.respectGitIgnore": false})
		args = append(args, "--admin-policy="+v.path("read-only.toml"))
	} else {
		args = append(args, "--approval-mode=yolo", "--skip-trust")
	}
	return invocation{args: args, env: env, prompt: heading + escapeAtSigns(v.promptWithSchema())},
		v.furnish(map[string][]byte{".gemini/settings.json": encode(v.settings), "read-only.toml": []byte(geminiReadOnly)})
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

// geminiUsage takes input that includes cached tokens, and a total that alone includes thinking.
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
	*record
	// pending is the message that is arriving in pieces.
	pending strings.Builder
	// failed is the error of the result, which the exit status classifies.
	failed string
}

func (g *geminiReader) event(line []byte) {
	e, ok := decode[geminiEvent](g.record, line)
	if !ok {
		return
	}
	if e.Type == "message" {
		if e.Role == "assistant" {
			g.gather(e.Content)
		}
		return
	}
	g.utter()
	switch e.Type {
	case "tool_use":
		g.call(e.Tool, gist(e.Parameters))
	case "tool_result":
		g.returned(cmp.Or(e.Error.Message, e.Output))
	case "error":
		g.note(e.Message)
	case "result":
		var total events.Usage
		for model, u := range e.Stats.Models {
			if u.Total != 0 {
				total = append(total, geminiUsage(model, u.Total, u.Input, u.Cached))
			}
		}
		g.account(total)
		g.closed = e.Status == "success"
		if !g.closed {
			g.failed = cmp.Or(e.Error.Message, "Gemini reported a failure")
		}
	}
}

// gather shows an endless message in parts, and marks what follows as no beginning.
func (g *geminiReader) gather(piece string) {
	if g.pending.Len() > maxEvent {
		g.utter()
		g.pending.WriteString("…")
	}
	g.pending.WriteString(piece)
}

func (g *geminiReader) utter() {
	if g.pending.Len() > 0 {
		g.say(g.pending.String())
		g.pending.Reset()
	}
}

func (g *geminiReader) entry(line []byte) {
	var e struct {
		ID, Model string
		Tokens    struct{ Total, Input, Cached int64 }
	}
	if json.Unmarshal(line, &e) == nil && e.Tokens.Total != 0 {
		g.spend(e.ID, geminiUsage(e.Model, e.Tokens.Total, e.Tokens.Input, e.Tokens.Cached))
	}
}

func (g *geminiReader) end(ran proc.Result) {
	g.utter()
	switch {
	case ran.End != proc.Exited:
	case ran.Code == geminiNoLogin:
		g.fault = fault(events.FaultLogin, cmp.Or(g.failed, "Gemini "+g.exit(ran)))
	case g.failed == "":
	case ran.Code == 0 || ran.Code == geminiTurnLimit || ran.Code == geminiToolError:
		g.failure = g.failed
	default:
		// Exit statuses wrap at 256, and the HTTP statuses of failures lie in the next 256.
		const wrap = 256
		g.fault = refusal(ran.Code+wrap, g.failed)
		g.refine()
	}
}

var geminiDelay = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:retry after|retry in|reset after) ((?:[\d.]+(?:ms|h|m|s))+)`)
})

// refine reads what only the provider's own error says.
func (g *geminiReader) refine() {
	if strings.Contains(g.failed, "API_KEY_INVALID") || strings.Contains(g.failed, "API key not valid") {
		g.fault = refusal(http.StatusUnauthorized, g.failed)
	}
	if found := geminiDelay().FindStringSubmatch(g.failed); found != nil && g.fault.Kind == events.FaultUsageLimit {
		delay, _ := time.ParseDuration(found[1])
		g.fault.Until = time.Now().Add(delay)
	}
}

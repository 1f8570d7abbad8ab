package bridge

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

//go:embed opencode.js
var openCodePlugin []byte

func openCode() program {
	return program{
		name:      "opencode",
		npm:       "opencode-ai",
		protected: []string{"**/.opencode/**", "**/opencode.{json,jsonc}"},
		private:   sandbox.AgentLogins{Config: []string{"opencode"}, Data: []string{"opencode"}, Variables: []string{"OPENCODE_CONFIG"}},
		inherit:   []string{"OPENCODE_API_KEY", "OPENCODE_DISABLE_*", "OPENCODE_MODELS_*"},
		login: func(user environ) (string, string) {
			return filepath.Join(user.folder("XDG_DATA_HOME", ".local/share"), "opencode/auth.json"), "data/opencode/auth.json"
		},
		renewed:    renewalKeys{tokens: []string{"access", "refresh"}, expiries: []string{"expires"}},
		settings:   openCodeSettings,
		launch:     launchOpenCode,
		reader:     func(rec *recorder) reader { return &openCodeReader{recorder: rec} },
		keys:       []string{"*_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_APPLICATION_CREDENTIALS"},
		howToLogIn: "run `opencode auth login`, or name the model as PROVIDER/MODEL and set that provider's API key",
	}
}

func openCodeSettings(user environ) (document, error) {
	folder := filepath.Join(user.folder("XDG_CONFIG_HOME", ".config"), "opencode")
	return readSettings(parseJSON, []string{"model", "small_model", "provider", "enabled_providers", "disabled_providers"},
		filepath.Join(folder, "config.json"), filepath.Join(folder, "opencode.json"), filepath.Join(folder, "opencode.jsonc"), user.get("OPENCODE_CONFIG"))
}

func launchOpenCode(s *session) (invocation, error) {
	call := invocation{
		args:   slices.Concat([]string{"run", "--format=json", "--title=landfall"}, s.model()),
		env:    slices.Concat(openCodeKeys(s), openCodeFolders(s)),
		prompt: promptHeading + s.promptWithSchema(),
		keyed:  s.settings["provider"] != nil,
	}
	call.services, call.reads = openCodeServices(s, call.env), openCodeReads(s, call.env)
	setAll(s.settings, document{"autoupdate": false, "share": "disabled", "snapshot": false})
	if s.ReadOnly {
		// The last rule that matches wins, and "*" sorts first in the JSON. Landfall's sandbox decides which files can be read.
		setAll(s.settings, document{"lsp": false, "formatter": false, "permission": document{
			"*": "deny", "external_directory": "allow", "glob": "allow", "grep": "allow", "read": "allow",
		}})
		call.env = append(call.env, "OPENCODE_DISABLE_PROJECT_CONFIG=1", "OPENCODE_DISABLE_CLAUDE_CODE=1", "OPENCODE_DISABLE_EXTERNAL_SKILLS=1")
	} else {
		call.args = append(call.args, "--auto")
	}
	return call, s.writeFiles(map[string][]byte{
		"config/opencode/opencode.json":      encode(s.settings),
		"config/opencode/plugin/landfall.js": openCodePlugin,
		// Without these two, every start would first download a library that the plugin does not use.
		"config/opencode/node_modules/.keep": nil,
		"config/opencode/package-lock.json":  []byte(`{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`),
	})
}

func openCodeCache(user environ) string {
	return filepath.Join(user.folder("XDG_CACHE_HOME", ".cache"), "opencode")
}

// openCodeFolders points OpenCode's XDG folders into the private home. That includes the cache, because it holds
// programs and the providers' addresses. The operator's own cache is only read.
func openCodeFolders(s *session) environ {
	cache := openCodeCache(s.user)
	env := environ{"PATH=" + s.base.get("PATH") + ":" + filepath.Join(cache, "bin")}
	if models := filepath.Join(cache, "models.json"); exists(models) && !s.user.anySet("OPENCODE_MODELS_PATH") {
		env = append(env, "OPENCODE_MODELS_PATH="+models)
	}
	for kind, usual := range map[string]string{"config": ".config", "data": ".local/share", "state": ".local/state", "cache": ".cache"} {
		name := "XDG_" + strings.ToUpper(kind) + "_HOME"
		env = append(env, name+"="+s.path(kind), "LANDFALL_SHELL_"+name+"="+s.base.folder(name, usual))
	}
	return env
}

var openCodeVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{env:(\w+)\}`) })

// openCodeKeys returns the variables that the settings name, and those of the
// chosen model's provider: not every key that the operator has.
func openCodeKeys(s *session) environ {
	model, _ := s.settings["model"].(string)
	provider, _, _ := strings.Cut(cmp.Or(s.Agent.Model, model), "/")
	patterns := map[string][]string{
		"":               {"ANTHROPIC_*", "OPENAI_*", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY"},
		"google":         {"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"},
		"google-vertex":  {"GOOGLE_*", "VERTEX_*"},
		"amazon-bedrock": {"AWS_*"},
		"azure":          {"AZURE_API_KEY", "AZURE_RESOURCE_NAME"},
	}[provider]
	if patterns == nil {
		prefix := strings.ToUpper(strings.ReplaceAll(provider, "-", "_"))
		patterns = []string{prefix + "_API_KEY", prefix + "_BASE_URL"}
	}
	for _, named := range openCodeVariable().FindAllSubmatch(encode(s.settings), -1) {
		patterns = append(patterns, string(named[1]))
	}
	return s.user.only(patterns...)
}

type openCodeEvent struct {
	Type string
	Part struct {
		openCodeSpending
		MessageID, Text, Tool, Reason string
		State                         struct {
			Input         json.RawMessage
			Output, Error string
		}
	}
	Error struct {
		Name string
		Data struct {
			Message         string
			StatusCode      int
			ResponseHeaders map[string]string
		}
	}
	// These two come from the plugin.
	Retry struct {
		Message string
		Next    int64
	}
	Reply struct {
		openCodeSpending
		ID, ProviderID, ModelID string
	}
}

type openCodeSpending struct {
	Cost   *float64
	Tokens struct {
		Input, Output, Reasoning int64
		Cache                    struct{ Read, Write int64 }
	}
}

// longWait is the shortest wait between retries that is taken for a usage limit. OpenCode's own back-off stays below it.
const longWait = 2 * time.Minute

type openCodeReader struct {
	*recorder
}

func (o *openCodeReader) entry([]byte)    {}
func (o *openCodeReader) end(proc.Result) {}

func (o *openCodeReader) event(line []byte) {
	e, _ := decode[openCodeEvent](o.recorder, line)
	switch e.Type {
	case "step_start":
		o.succeeded, o.message, o.retrying, o.fault, o.failure = false, "", nil, nil, ""
	case "text":
		o.addMessage(e.Part.Text)
	case "tool_use":
		o.addToolCall(e.Part.Tool, mainArgument(e.Part.State.Input))
		o.writeToolResult(cmp.Or(e.Part.State.Error, e.Part.State.Output))
	case "step_finish":
		o.succeeded = e.Part.Reason == "stop"
		if !o.succeeded && e.Part.Reason != "tool-calls" {
			o.failure = "the model stopped early: " + e.Part.Reason
		}
		o.count(e.Part.MessageID, "", e.Part.openCodeSpending)
	case "landfall_reply":
		o.count(e.Reply.ID, e.Reply.ProviderID+"/"+e.Reply.ModelID, e.Reply.openCodeSpending)
	case "landfall_retry":
		o.retry(e.Retry.Message, time.UnixMilli(e.Retry.Next))
	case "error":
		o.fail(e)
	}
}

// count records the usage of one reply. The main agent's replies are reported by both the stream and the plugin, and
// those of subagents only by the plugin.
func (o *openCodeReader) count(id, model string, s openCodeSpending) {
	t := s.Tokens
	u := events.ModelUsage{Model: model, InputTokens: t.Input, OutputTokens: t.Output + t.Reasoning, CacheReadTokens: t.Cache.Read, CacheWriteTokens: t.Cache.Write, CostUSD: s.Cost}
	if u.Tokens() != 0 {
		o.addUsage(id, u)
	}
}

func (o *openCodeReader) retry(message string, next time.Time) {
	if time.Until(next) >= longWait {
		o.stopForFault(&events.Fault{Kind: events.FaultUsageLimit, Message: "the provider asks for a long wait: " + message, Until: next})
		return
	}
	o.retrying = fault(events.FaultProvider, message)
	o.writeWarning(message + "; trying again")
}

func (o *openCodeReader) fail(e openCodeEvent) {
	data := e.Error.Data
	why := cmp.Or(data.Message, e.Error.Name, "OpenCode reported a failure")
	switch e.Error.Name {
	case "ContextOverflowError", "MessageOutputLengthError":
		o.failure = why
	case "MessageAbortedError":
		o.fault = fault(events.FaultKilled, "OpenCode was interrupted from outside")
	case "ProviderAuthError":
		o.fault = faultForStatus(http.StatusUnauthorized, why)
	default:
		o.fault = faultForStatus(data.StatusCode, why)
		if seconds, err := strconv.ParseInt(data.ResponseHeaders["retry-after"], 10, 32); err == nil && o.fault.Kind == events.FaultUsageLimit {
			o.fault.Until = time.Now().Add(time.Duration(seconds) * time.Second)
		}
	}
}

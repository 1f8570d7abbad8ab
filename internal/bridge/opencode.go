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
		reader:     func(rec *record) reader { return &openCodeReader{record: rec} },
		keys:       []string{"*_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_APPLICATION_CREDENTIALS"},
		howToLogIn: "run `opencode auth login`, or name the model as PROVIDER/MODEL and set that provider's API key",
	}
}

func openCodeSettings(user environ) (document, error) {
	folder := filepath.Join(user.folder("XDG_CONFIG_HOME", ".config"), "opencode")
	return readSettings(parseJSON, []string{"model", "small_model", "provider", "enabled_providers", "disabled_providers"},
		filepath.Join(folder, "config.json"), filepath.Join(folder, "opencode.json"), filepath.Join(folder, "opencode.jsonc"), user.get("OPENCODE_CONFIG"))
}

func launchOpenCode(v *visit) (invocation, error) {
	call := invocation{
		args:   slices.Concat([]string{"run", "--format=json", "--title=landfall"}, v.model()),
		env:    slices.Concat(openCodeKeys(v), openCodeFolders(v)),
		prompt: heading + v.promptWithSchema(),
		keyed:  v.settings["provider"] != nil,
	}
	setAll(v.settings, document{"autoupdate": false, "share": "disabled", "snapshot": false})
	if v.ReadOnly {
		// The last rule that matches wins, and "*" is encoded first. What can be read is the sandbox's to say.
		setAll(v.settings, document{"lsp": false, "formatter": false, "permission": document{
			"*": "deny", "external_directory": "allow", "glob": "allow", "grep": "allow", "read": "allow",
		}})
		call.env = append(call.env, "OPENCODE_DISABLE_PROJECT_CONFIG=1", "OPENCODE_DISABLE_CLAUDE_CODE=1", "OPENCODE_DISABLE_EXTERNAL_SKILLS=1")
	} else {
		call.args = append(call.args, "--auto")
	}
	return call, v.furnish(map[string][]byte{
		"config/opencode/opencode.json":      encode(v.settings),
		"config/opencode/plugin/landfall.js": openCodePlugin,
		// Without these two, every start would first download a library that the plugin does not use.
		"config/opencode/node_modules/.keep": nil,
		"config/opencode/package-lock.json":  []byte(`{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`),
	})
}

// openCodeFolders makes the cache private too, for it holds programs and the
// providers' addresses. The operator's own is only read.
func openCodeFolders(v *visit) environ {
	cache := filepath.Join(v.user.folder("XDG_CACHE_HOME", ".cache"), "opencode")
	env := environ{"PATH=" + v.base.get("PATH") + ":" + filepath.Join(cache, "bin")}
	if models := filepath.Join(cache, "models.json"); exists(models) && !v.user.anySet("OPENCODE_MODELS_PATH") {
		env = append(env, "OPENCODE_MODELS_PATH="+models)
	}
	for kind, usual := range map[string]string{"config": ".config", "data": ".local/share", "state": ".local/state", "cache": ".cache"} {
		name := "XDG_" + strings.ToUpper(kind) + "_HOME"
		env = append(env, name+"="+v.path(kind), "LANDFALL_SHELL_"+name+"="+v.base.folder(name, usual))
	}
	return env
}

var openCodeVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{env:(\w+)\}`) })

// openCodeKeys returns the variables that the settings name, and those of the
// chosen model's provider: not every key that the operator has.
func openCodeKeys(v *visit) environ {
	model, _ := v.settings["model"].(string)
	provider, _, _ := strings.Cut(cmp.Or(v.Agent.Model, model), "/")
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
	for _, named := range openCodeVariable().FindAllSubmatch(encode(v.settings), -1) {
		patterns = append(patterns, string(named[1]))
	}
	return v.user.only(patterns...)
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
	*record
}

func (o *openCodeReader) entry([]byte)    {}
func (o *openCodeReader) end(proc.Result) {}

func (o *openCodeReader) event(line []byte) {
	e, _ := decode[openCodeEvent](o.record, line)
	switch e.Type {
	case "step_start":
		o.closed, o.message, o.retrying, o.fault, o.failure = false, "", nil, nil, ""
	case "text":
		o.say(e.Part.Text)
	case "tool_use":
		o.call(e.Part.Tool, gist(e.Part.State.Input))
		o.returned(cmp.Or(e.Part.State.Error, e.Part.State.Output))
	case "step_finish":
		o.closed = e.Part.Reason == "stop"
		if !o.closed && e.Part.Reason != "tool-calls" {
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

// count hears of the main agent's replies twice, and of those it delegates to only from the plugin.
func (o *openCodeReader) count(id, model string, s openCodeSpending) {
	t := s.Tokens
	u := events.ModelUsage{Model: model, InputTokens: t.Input, OutputTokens: t.Output + t.Reasoning, CacheReadTokens: t.Cache.Read, CacheWriteTokens: t.Cache.Write, CostUSD: s.Cost}
	if u.Tokens() != 0 {
		o.spend(id, u)
	}
}

func (o *openCodeReader) retry(message string, next time.Time) {
	if time.Until(next) >= longWait {
		o.halt(&events.Fault{Kind: events.FaultUsageLimit, Message: "the provider asks for a long wait: " + message, Until: next})
		return
	}
	o.retrying = fault(events.FaultProvider, message)
	o.note(message + "; trying again")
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
		o.fault = refusal(http.StatusUnauthorized, why)
	default:
		o.fault = refusal(data.StatusCode, why)
		if seconds, err := strconv.ParseInt(data.ResponseHeaders["retry-after"], 10, 32); err == nil && o.fault.Kind == events.FaultUsageLimit {
			o.fault.Until = time.Now().Add(time.Duration(seconds) * time.Second)
		}
	}
}

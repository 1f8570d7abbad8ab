package bridge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

func claude() program {
	return program{
		name:      "claude",
		npm:       "@anthropic-ai/claude-code",
		protected: []string{"**/{CLAUDE,CLAUDE.local}.md", "**/.claude/**", "**/.mcp.json"},
		private: sandbox.AgentLogins{
			Home: []string{".claude", ".claude.json", ".claude.json.backup"}, Config: []string{"claude"}, Variables: []string{"CLAUDE_CONFIG_DIR"},
		},
		inherit: []string{
			"ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_MAX_*",
			"CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_EFFORT_LEVEL", "CLAUDE_CODE_SUBAGENT_MODEL", "API_TIMEOUT_MS", "BASH_*_TIMEOUT_MS",
			"MAX_THINKING_TOKENS", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_PROMPT_CACHING*",
		},
		login: func(user environ) (string, string) {
			return filepath.Join(claudeFolder(user), ".credentials.json"), ".claude/.credentials.json"
		},
		renewed:    renewalKeys{tokens: []string{"accessToken", "refreshToken"}, expiries: []string{"expiresAt"}, times: []string{"refreshTokenExpiresAt"}},
		settings:   claudeSettings,
		launch:     launchClaude,
		reader:     func(rec *recorder) reader { return &claudeReader{recorder: rec} },
		status:     []string{"auth", "status"},
		howToLogIn: "run `claude auth login`, or set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`",
	}
}

func claudeFolder(user environ) string { return user.folder("CLAUDE_CONFIG_DIR", ".claude") }

func claudeSettings(user environ) (document, error) {
	keys := []string{"model", "effortLevel", "env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "modelOverrides"}
	settings, err := readSettings(parseJSON, keys, filepath.Join(claudeFolder(user), "settings.json"))
	if err != nil {
		return nil, err
	}
	// The operator's own sessions rewrite this file often, so a failed read is ignored. It loses only a Console login.
	settings["account"], _ = readSettings(parseStrict, []string{"primaryApiKey", "oauthAccount"}, filepath.Join(user.folder("CLAUDE_CONFIG_DIR", ""), ".claude.json"))
	return settings, nil
}

func launchClaude(s *session) (invocation, error) {
	settings := maps.Clone(s.settings)
	delete(settings, "account")
	if variables, ok := settings["env"].(document); ok && s.proxied {
		// These would win over the variables that name Landfall's proxy.
		maps.DeleteFunc(variables, func(name string, _ any) bool { return strings.HasSuffix(strings.ToUpper(name), "_PROXY") })
	}
	args := slices.Concat([]string{
		"--print", "--output-format=stream-json", "--verbose", "--include-partial-messages", "--no-session-persistence",
		"--permission-prompts=none", "--settings=" + s.path(".claude/settings.json"),
	}, s.model())
	if s.ReadOnly {
		args = append(args, "--permission-mode=dontAsk", "--tools=Read,Grep,Glob", "--allowedTools=Read,Grep,Glob",
			"--safe-mode", "--setting-sources=", "--strict-mcp-config", "--disable-slash-commands")
	} else {
		args = append(args, "--permission-mode=acceptEdits", "--allowedTools=Bash,Read,Grep,Glob,Edit,Write,NotebookEdit,WebFetch,WebSearch")
	}
	if s.Schema != nil {
		args = append(args, "--json-schema="+string(s.Schema))
	}
	env := slices.Concat(cloudVariables(s.user, s.user.with(environOf(settings["env"])...)), []string{
		"CLAUDE_CONFIG_DIR=" + s.path(".claude"), "CLAUDE_CODE_TMPDIR=" + s.Temp,
		"CLAUDE_CODE_DISABLE_FILE_MENTIONS=1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "DISABLE_AUTOUPDATER=1",
	})
	if runtime.GOOS == "darwin" {
		// The login is in the keychain, under a name that derives from the operator's own folder.
		env = append(env, "CLAUDE_SECURESTORAGE_CONFIG_DIR="+s.user.get("CLAUDE_CONFIG_DIR"))
	}
	account, _ := s.settings["account"].(document)
	call := invocation{args: args, env: env, prompt: promptHeading + s.Prompt, services: claudeServices(s, env), reads: claudeReads(s), helpers: claudeHelpers(s)}
	return call, s.writeFiles(map[string][]byte{
		".claude/settings.json": encode(settings),
		".claude/.claude.json":  encode(orEmpty(account)),
	})
}

func orEmpty(doc document) document {
	if doc == nil {
		return document{}
	}
	return doc
}

// cloudVariables returns a cloud provider's credentials, but only if Claude Code is configured to use models from that cloud.
func cloudVariables(user, chosen environ) environ {
	var patterns []string
	if chosen.anySet("CLAUDE_CODE_USE_BEDROCK") {
		patterns = append(patterns, "AWS_*")
	}
	if chosen.anySet("CLAUDE_CODE_USE_VERTEX") {
		patterns = append(patterns, "GOOGLE_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION", "VERTEX_REGION_*")
	}
	if chosen.anySet("CLAUDE_CODE_USE_FOUNDRY") {
		patterns = append(patterns, "AZURE_*")
	}
	return user.only(patterns...)
}

type claudeEvent struct {
	Type, Subtype string
	// Parent is set on the events of an agent that the main one delegated to.
	Parent  string `json:"parent_tool_use_id"`
	Message claudeMessage
	Event   struct {
		Type    string
		Message claudeMessage
		Usage   claudeUsage
	}
	Error       string
	ErrorStatus int `json:"error_status"`
	Attempt     int
	Limit       struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`

	Result         string
	Errors         []string
	IsError        bool            `json:"is_error"`
	APIErrorStatus int             `json:"api_error_status"`
	TerminalReason string          `json:"terminal_reason"`
	Structured     json.RawMessage `json:"structured_output"`
	ModelUsage     map[string]struct {
		InputTokens, OutputTokens, CacheReadInputTokens, CacheCreationInputTokens int64
		CostUSD                                                                   *float64
	}
}

type claudeMessage struct {
	ID, Model string
	Usage     claudeUsage
	Content   []struct {
		Type, Text, Name string
		Input, Content   json.RawMessage
	}
}

type claudeUsage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

// loginRetries is how often a refused login is retried, which gives a renewal time to take effect. Claude Code by
// itself would retry for minutes.
const loginRetries = 3

type claudeReader struct {
	*recorder
	// streaming is the id of the reply that the main agent is receiving.
	streaming string
	// apiError is Claude Code's name for the latest failure of a call.
	apiError string
	// reset is when the limit that refused the latest call ends.
	reset time.Time
}

func (c *claudeReader) entry([]byte)    {}
func (c *claudeReader) end(proc.Result) {}

func (c *claudeReader) event(line []byte) {
	e, ok := decode[claudeEvent](c.recorder, line)
	switch {
	case !ok:
	case e.Type == "assistant":
		c.assistant(e)
	case e.Type == "user":
		for _, block := range e.Message.Content {
			if block.Type == "tool_result" {
				c.writeToolResult(blockText(block.Content))
			}
		}
	case e.Type == "stream_event" && e.Parent == "" && e.Event.Type == "message_start":
		c.streaming = e.Event.Message.ID
		c.count(c.streaming, e.Event.Message.Model, e.Event.Message.Usage)
	case e.Type == "stream_event" && e.Parent == "" && e.Event.Type == "message_delta":
		c.count(c.streaming, "", e.Event.Usage)
	case e.Type == "rate_limit_event":
		c.reset = (time.Time{})
		if e.Limit.Status == "rejected" {
			c.reset = time.Unix(e.Limit.ResetsAt, 0)
		}
	case e.Type == "system" && e.Subtype == "api_retry":
		c.retry(e)
	case e.Type == "result":
		c.readResult(e)
	}
}

func (c *claudeReader) assistant(e claudeEvent) {
	// Claude Code reports a failed call as a synthetic assistant message. The result event repeats the failure.
	c.apiError = e.Error
	if e.Error != "" || e.Message.Model == "<synthetic>" {
		return
	}
	c.succeeded = false
	c.count(e.Message.ID, e.Message.Model, e.Message.Usage)
	for _, block := range e.Message.Content {
		switch block.Type {
		case "text":
			c.addMessage(block.Text)
		case "tool_use":
			c.addToolCall(block.Name, mainArgument(block.Input))
		}
	}
}

// count records the usage of one reply, which Claude Code may report several times as it grows.
func (c *claudeReader) count(id, model string, u claudeUsage) {
	c.addUsage(id, events.ModelUsage{
		Model: model, InputTokens: u.Input, OutputTokens: u.Output, CacheReadTokens: u.CacheRead, CacheWriteTokens: u.CacheWrite,
	})
}

func (c *claudeReader) retry(e claudeEvent) {
	c.apiError = e.Error
	c.retrying = c.classify(e.ErrorStatus, fmt.Sprintf("the call of the model failed: %s (status %d)", e.Error, e.ErrorStatus))
	c.writeWarning(c.retrying.Message + "; trying again")
	if c.retrying.Kind == events.FaultLogin && e.Attempt >= loginRetries {
		c.stopForFault(c.retrying)
	}
}

func (c *claudeReader) classify(status int, message string) *events.Fault {
	named := map[string]int{"authentication_failed": http.StatusUnauthorized, "billing_error": http.StatusPaymentRequired, "rate_limit": http.StatusTooManyRequests}
	f := faultForStatus(cmp.Or(named[c.apiError], status), message)
	if f.Kind == events.FaultUsageLimit {
		f.Until = c.reset
	}
	return f
}

// readResult reads a result event. There can be several, and the last one counts.
func (c *claudeReader) readResult(e claudeEvent) {
	var total events.Usage
	for model, u := range e.ModelUsage {
		total = append(total, events.ModelUsage{
			Model: model, InputTokens: u.InputTokens, OutputTokens: u.OutputTokens,
			CacheReadTokens: u.CacheReadInputTokens, CacheWriteTokens: u.CacheCreationInputTokens, CostUSD: u.CostUSD,
		})
	}
	c.setTotalUsage(total)
	c.succeeded, c.fault, c.failure, c.structured = false, nil, "", nil
	why := cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.TerminalReason, "Claude Code reported a failure")
	switch {
	case strings.HasPrefix(e.TerminalReason, "aborted"):
		c.fault = fault(events.FaultKilled, "Claude Code was interrupted from outside")
	case !e.IsError && e.Subtype == "success":
		c.succeeded, c.message, c.structured = true, e.Result, closingObject(string(e.Structured))
		if c.structured != nil {
			c.writeText(string(c.structured))
		}
	case e.TerminalReason == "prompt_too_long" || c.apiError == "max_output_tokens" || c.apiError == "" && e.APIErrorStatus == 0:
		c.failure = why
	default:
		c.fault = c.classify(e.APIErrorStatus, why)
	}
}

// blockText reads a tool's result, which is a string or a list of blocks.
func blockText(content json.RawMessage) string {
	var text string
	if json.Unmarshal(content, &text) == nil {
		return text
	}
	var blocks []struct{ Text string }
	_ = json.Unmarshal(content, &blocks)
	lines := make([]string, len(blocks))
	for i, block := range blocks {
		lines[i] = block.Text
	}
	return strings.Join(lines, "\n")
}

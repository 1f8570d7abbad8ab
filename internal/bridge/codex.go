package bridge

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

func codex() program {
	return program{
		name:      "codex",
		npm:       "@openai/codex",
		protected: []string{"**/AGENTS.override.md", "**/.codex/**"},
		private:   sandbox.AgentLogins{Home: []string{".codex"}, Variables: []string{"CODEX_HOME"}},
		inherit:   []string{"OPENAI_*", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "CODEX_REFRESH_TOKEN_URL_OVERRIDE"},
		login: func(user environ) (string, string) {
			return filepath.Join(codexFolder(user), "auth.json"), ".codex/auth.json"
		},
		renewed:    renewalKeys{tokens: []string{"access_token", "refresh_token", "id_token"}, times: []string{"last_refresh"}},
		settings:   codexSettings,
		launch:     launchCodex,
		reader:     func(rec *recorder) reader { return &codexReader{recorder: rec} },
		journal:    ".codex/sessions/**/*.jsonl",
		status:     []string{"login", "status"},
		keys:       []string{"CODEX_API_KEY", "CODEX_ACCESS_TOKEN"},
		howToLogIn: "run `codex login` with `cli_auth_credentials_store = \"file\"`, or set CODEX_API_KEY",
	}
}

func codexFolder(user environ) string { return user.folder("CODEX_HOME", ".codex") }

func codexSettings(user environ) (document, error) {
	keys := []string{
		"model", "model_provider", "model_providers", "model_reasoning_effort", "model_context_window", "model_verbosity", "service_tier",
		"openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id", "analytics",
	}
	return readSettings(func(text []byte) (doc document, err error) {
		err = toml.Unmarshal(text, &doc)
		return doc, errors.WithStack(err)
	}, keys, filepath.Join(codexFolder(user), "config.toml"))
}

func launchCodex(s *session) (invocation, error) {
	setAll(s.settings, document{
		// A login shell would replace the PATH that the agent was given.
		"allow_login_shell": false,
		// These features would bypass the sandbox to reach the account's connected services, or download code at every start.
		"features.apps": false, "features.plugins": false,
		"features.unbounded_connection_retries":  false,
		"sandbox_workspace_write.network_access": true,
		"skills.config":                          mentionedSkills(s.Prompt),
	})
	args := slices.Concat([]string{"exec", "--json", "--skip-git-repo-check"}, s.model(), codexSandbox(s))
	if s.ReadOnly {
		args = append(args, "--ignore-rules")
		setAll(s.settings, document{"project_doc_max_bytes": 0, "skills.include_instructions": false, "features.hooks": false})
	}
	if s.Schema != nil {
		args = append(args, "--output-schema="+s.path("schema.json"))
	}
	config, err := toml.Marshal(s.settings)
	if err != nil {
		return invocation{}, errors.WithStack(err)
	}
	// Codex does not install its apply_patch tool if its home lies under TMPDIR, so it gets a TMPDIR inside the home.
	call := invocation{args: append(args, "-"), env: []string{"CODEX_HOME=" + s.path(".codex"), "TMPDIR=" + s.path("t")}, prompt: promptHeading + s.Prompt}
	call.env, call.keyed = append(call.env, codexKeys(s)...), cmp.Or[any](s.settings["model_provider"], "openai") != "openai"
	call.services, call.reads = codexServices(s, call.env), codexReads(s)
	return call, s.writeFiles(map[string][]byte{".codex/config.toml": config, "schema.json": s.Schema, "t/.keep": nil})
}

// codexSandbox leaves confinement to Landfall where that is on: Codex's own
// sandbox needs mounts, which a confined process may not make.
func codexSandbox(s *session) []string {
	switch {
	case s.confined:
		return []string{"--sandbox=danger-full-access"}
	case s.ReadOnly:
		return []string{"--sandbox=read-only"}
	default:
		return []string{"--sandbox=workspace-write", "--add-dir=" + filepath.Join(s.Dir, ".git")}
	}
}

// codexKeys returns the variables that the chosen provider reads.
func codexKeys(s *session) environ {
	name, _ := s.settings["model_provider"].(string)
	providers, _ := s.settings["model_providers"].(document)
	provider, _ := providers[name].(document)
	var names []string
	if key, ok := provider["env_key"].(string); ok {
		names = append(names, key)
	}
	for _, header := range environOf(provider["env_http_headers"]) {
		_, variable, _ := strings.Cut(header, "=")
		names = append(names, variable)
	}
	if name == "amazon-bedrock" {
		names = append(names, "AWS_*")
	}
	keys := s.user.only(names...)
	// `codex exec` does not read OPENAI_API_KEY, so that key is passed as CODEX_API_KEY. This is done only if there is
	// no login, because the key would override it.
	if login, _ := s.program.login(s.user); !exists(login) && !s.user.anySet(s.program.keys...) && s.user.anySet("OPENAI_API_KEY") {
		keys = append(keys, "CODEX_API_KEY="+s.user.get("OPENAI_API_KEY"))
	}
	return keys
}

var skillMention = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$([\w:-]+)(?:\]\s*\(([^)]+)\))?`) })

// mentionedSkills switches off each skill that the prompt could be read as
// calling, as $name or [$name](path). The prompt itself stays as it was written.
func mentionedSkills(prompt string) []document {
	off, seen := []document{}, map[string]bool{}
	for _, mention := range skillMention().FindAllStringSubmatch(prompt, -1) {
		if seen[mention[0]] {
			continue
		}
		seen[mention[0]] = true
		off = append(off, document{"name": mention[1], "enabled": false})
		if path := strings.TrimPrefix(strings.TrimSpace(mention[2]), "skill://"); filepath.IsAbs(path) {
			off = append(off, document{"path": strings.ToValidUTF8(path, ""), "enabled": false})
		}
	}
	return off
}

type codexEvent struct {
	Type, Message string
	Error         struct{ Message string }
	Usage         *codexUsage
	Item          struct {
		Type, Text, Message, Command, Query, Tool string
		Output                                    string `json:"aggregated_output"`
		Changes                                   []struct{ Kind, Path string }
	}
}

// codexUsage counts cached tokens as input too, and reasoning as output.
type codexUsage struct {
	Input      int64 `json:"input_tokens"`
	CacheRead  int64 `json:"cached_input_tokens"`
	CacheWrite int64 `json:"cache_write_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

func (u codexUsage) of(model string) events.ModelUsage {
	return events.ModelUsage{
		Model: model, InputTokens: u.Input - u.CacheRead - u.CacheWrite, OutputTokens: u.Output,
		CacheReadTokens: u.CacheRead, CacheWriteTokens: u.CacheWrite,
	}
}

type codexReader struct {
	*recorder
	// current is the model that the journal named last. The stream names none.
	current string
	spent   *codexUsage
}

func (c *codexReader) event(line []byte) {
	e, _ := decode[codexEvent](c.recorder, line)
	switch e.Type {
	case "item.started":
		if e.Item.Type == "command_execution" {
			c.addToolCall("shell", e.Item.Command)
		}
	case "item.completed":
		c.item(e)
	case "error":
		c.writeWarning(e.Message)
		c.retrying = codexFault(e.Message, time.Now())
	case "turn.completed":
		c.succeeded, c.spent = true, e.Usage
	case "turn.failed":
		c.fault = codexFault(e.Error.Message, time.Now())
		if c.fault == nil {
			c.failure = e.Error.Message
		}
	}
}

func (c *codexReader) item(e codexEvent) {
	switch item := e.Item; item.Type {
	case "agent_message":
		c.addMessage(item.Text)
	case "command_execution":
		c.writeToolResult(item.Output)
	case "file_change":
		for _, change := range item.Changes {
			c.addToolCall(change.Kind, change.Path)
		}
	case "web_search", "mcp_tool_call", "collab_tool_call":
		c.addToolCall(cmp.Or(item.Tool, item.Type), item.Query)
	case "error":
		c.writeWarning(item.Message)
	}
}

func (c *codexReader) entry(line []byte) {
	var e struct {
		Type    string
		Payload struct {
			Model    string
			Response string `json:"response_id"`
			Usage    codexUsage
		}
	}
	_ = json.Unmarshal(line, &e)
	switch e.Type {
	case "turn_context":
		c.current = e.Payload.Model
	case "token_usage_record":
		c.addUsage(e.Payload.Response, e.Payload.Usage.of(c.current))
	}
}

// end records the total usage. It does so only now, because the model's name comes from the journal and not from the stream.
func (c *codexReader) end(ran proc.Result) {
	if c.spent != nil {
		c.setTotalUsage(events.Usage{c.spent.of(c.current)})
	}
	if c.began && !c.succeeded && c.fault == nil && c.failure == "" && ran.End == proc.Exited && ran.Code == 1 && c.stderr.String() == "" {
		c.fault = fault(events.FaultKilled, "Codex was interrupted from outside")
	}
}

var (
	codexStatus = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:unexpected status|last status:) (\d{3})`) })
	codexReset  = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)`)
	})
)

// codexFault classifies one of Codex's error messages by its wording. It returns nil if the agent's work caused the error.
func codexFault(message string, now time.Time) *events.Fault {
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(message), phrase) })
	}
	var status int
	if found := codexStatus().FindStringSubmatch(message); found != nil {
		status, _ = strconv.Atoi(found[1])
	}
	switch {
	case status != 0:
		return faultForStatus(status, message)
	case mentions("usage limit", "quota exceeded", "out of credits", "spend cap", "rate limit"):
		return &events.Fault{Kind: events.FaultUsageLimit, Message: message, Until: codexUntil(message, now)}
	case mentions("sign in again", "log in again", "could not be refreshed"):
		return fault(events.FaultLogin, message)
	case mentions("context window"):
		return nil
	default:
		return fault(events.FaultProvider, message)
	}
}

// codexUntil returns the reset time in a usage limit's message. Codex prints it in local time, without seconds, and
// without a date if it is today.
func codexUntil(message string, now time.Time) time.Time {
	found := codexReset().FindStringSubmatch(message)
	if found == nil {
		return time.Time{}
	}
	const date = "Jan 2, 2006"
	reset, err := time.ParseInLocation(date+" 3:04 PM", cmp.Or(found[1]+found[2], now.Format(date))+" "+found[3], now.Location())
	if err != nil {
		return time.Time{}
	}
	return reset.Add(time.Minute)
}

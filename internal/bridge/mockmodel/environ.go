package mockmodel

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

const modelPrefix = "mock-"

// Bridges lists the agent programs that the mock can serve.
func Bridges() []events.Bridge {
	return []events.Bridge{"claude", "codex", "gemini", "opencode"}
}

// Model returns the model name that makes the mock answer with the role's script.
func Model(bridge events.Bridge, role events.Role) string {
	if bridge == "opencode" {
		return "anthropic/" + modelPrefix + string(role)
	}
	return modelPrefix + string(role)
}

// Environ returns the whole environment of an operator whose agent programs all use this server: a fresh HOME with
// their settings, dummy keys, few retries, and the repository's own .tools first on PATH.
func (s *Server) Environ(t testing.TB) []string {
	t.Helper()
	return s.EnvironAt(t, s.URL)
}

// EnvironAt is Environ with another address for the model. The operator's proxy is still this server.
func (s *Server) EnvironAt(t testing.TB, url string) []string {
	t.Helper()
	_, environ := s.home(t, url)
	return append(environ, "ANTHROPIC_API_KEY="+Key, "CODEX_API_KEY="+Key, "GEMINI_API_KEY="+Key)
}

func (s *Server) home(t testing.TB, url string) (home string, environ []string) {
	t.Helper()
	home = t.TempDir()
	models := object{}
	for role := range s.scripts {
		models[modelPrefix+string(role)] = object{"cost": object{"input": 1, "output": 5}}
	}
	write(t, filepath.Join(home, ".codex/config.toml"), codexConfig(url, `env_key = "CODEX_API_KEY"`))
	write(t, filepath.Join(home, ".gemini/settings.json"), `{"general": {"maxAttempts": 1}, "privacy": {"usageStatisticsEnabled": false}}`)
	write(t, filepath.Join(home, ".config/opencode/opencode.json"), encode(object{
		"provider": object{"anthropic": object{"options": object{"baseURL": url + "/v1"}, "models": models}},
	}))
	return home, []string{
		"HOME=" + home, "PATH=" + tools(t) + ":" + os.Getenv("PATH"),
		"ANTHROPIC_BASE_URL=" + url, "GOOGLE_GEMINI_BASE_URL=" + url,
		"CLAUDE_CODE_MAX_RETRIES=0", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "OPENCODE_DISABLE_MODELS_FETCH=1",
		// Whatever else a program calls comes here too, and is refused.
		"HTTPS_PROXY=" + s.URL, "HTTP_PROXY=" + s.URL, "NO_PROXY=127.0.0.1",
	}
}

func codexConfig(url, login string) string {
	return fmt.Sprintf(`model_provider = "mock"
chatgpt_base_url = "%[1]s/backend-api"
analytics.enabled = false

[model_providers.mock]
name = "mock"
base_url = "%[1]s/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
%[2]s
`, url, login)
}

// tools returns the folder of the pinned programs. It fails unless all are there, so that none is taken from the machine.
func tools(t testing.TB) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	folder := filepath.Join(filepath.Dir(source), "../../../.tools/node_modules/.bin")
	for _, bridge := range Bridges() {
		_, err := os.Stat(filepath.Join(folder, string(bridge)))
		require.NoError(t, err, "`make test-all` installs the agent programs")
	}
	return folder
}

func write(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

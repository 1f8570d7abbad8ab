package bridge

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// homeFiles are the contents of files, by their paths in the operator's home. $HOME in a content stands for that home.
type homeFiles map[string]string

// launched returns how a program would be started for an operator with these variables and files, and the operator's home.
func launched(t *testing.T, bridge events.Bridge, model, variables string, files homeFiles) (invocation, string) {
	env, home := bareEnviron(t)
	for name, text := range files {
		put(t, filepath.Join(home, name), strings.ReplaceAll(text, "$HOME", home))
	}
	p, _ := programNamed(bridge)
	s := &session{program: p, user: environ(env).with(strings.Fields(variables)...), base: env, home: t.TempDir()}
	s.Agent.Model = model
	var err error
	s.settings, err = p.settings(s.user)
	require.NoError(t, err)
	s.files, err = os.OpenRoot(s.home)
	require.NoError(t, err)
	defer s.close()
	call, err := p.launch(s)
	require.NoError(t, err)
	return call, home
}

func TestATurnNamesOnlyItsOwnServices(t *testing.T) {
	const (
		claudeFile, claudeAuth = ".claude/settings.json", ".claude/.credentials.json"
		codexFile, codexAuth   = ".codex/config.toml", ".codex/auth.json"
		geminiFile             = ".gemini/settings.json"
		openFile, openAuth     = ".config/opencode/opencode.json", ".local/share/opencode/auth.json"
		catalogue              = ".cache/opencode/models.json"
		local                  = "http://127.0.0.1:4000/v1"
		tokens                 = `{"tokens": {"refresh_token": "r"}}`
		noFetch                = "OPENCODE_DISABLE_MODELS_FETCH=1 "
	)
	keychain := map[string]string{"darwin": " platform.claude.com"}[runtime.GOOS]
	// An address in want that has no scheme stands for its https URL.
	for _, c := range []struct {
		bridge                 events.Bridge
		name, model, env, want string
		files                  homeFiles
	}{
		{bridge: "claude", name: "nothing", want: "api.anthropic.com" + keychain},
		{bridge: "claude", name: "login", files: homeFiles{claudeAuth: "{}"}, want: "api.anthropic.com platform.claude.com"},
		{bridge: "claude", name: "key before login", env: "ANTHROPIC_API_KEY=k", files: homeFiles{claudeAuth: "{}"}, want: "api.anthropic.com"},
		{bridge: "claude", name: "settings before variables", env: "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://a.example",
			files: homeFiles{claudeFile: `{"env": {"ANTHROPIC_BASE_URL": "` + local + `"}}`}, want: local},
		{bridge: "claude", name: "cloud switched off", env: "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=0", want: "api.anthropic.com"},
		{bridge: "claude", name: "bedrock", env: "AWS_REGION=eu-west-1 AWS_PROFILE=p ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION=us-west-2",
			files: homeFiles{claudeFile: `{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}`, claudeAuth: "{}"},
			want:  "bedrock-runtime.eu-west-1.amazonaws.com bedrock-runtime.us-west-2.amazonaws.com bedrock.eu-west-1.amazonaws.com sts.eu-west-1.amazonaws.com"},
		{bridge: "claude", name: "vertex", env: "CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=global VERTEX_REGION_A=eu VERTEX_REGION_B=us-east5",
			want: "aiplatform.googleapis.com aiplatform.eu.rep.googleapis.com us-east5-aiplatform.googleapis.com oauth2.googleapis.com"},
		{bridge: "claude", name: "vertex gateway", env: "CLAUDE_CODE_USE_VERTEX=1 CLAUDE_CODE_SKIP_VERTEX_AUTH=1 ANTHROPIC_VERTEX_BASE_URL=" + local, want: local},
		{bridge: "claude", name: "foundry", env: "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=r", want: "r.services.ai.azure.com login.microsoftonline.com"},
		{bridge: "claude", name: "foundry without a resource", env: "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_API_KEY=k"},

		{bridge: "codex", name: "key", env: "OPENAI_API_KEY=k", want: "api.openai.com"},
		{bridge: "codex", name: "stored key", files: homeFiles{codexAuth: `{"OPENAI_API_KEY": "k", "tokens": null}`}, want: "api.openai.com"},
		{bridge: "codex", name: "login", files: homeFiles{codexAuth: tokens}, want: "chatgpt.com auth.openai.com"},
		{bridge: "codex", name: "key before login", env: "CODEX_API_KEY=k", files: homeFiles{codexAuth: tokens, codexFile: `openai_base_url = "` + local + `"`}, want: local},
		{bridge: "codex", name: "provider", want: local, files: homeFiles{codexAuth: tokens, codexFile: `model_provider = "a.b"
			model_providers."a.b".base_url = "` + local + `"
			model_providers.other.base_url = "https://other.example"`}},
		{bridge: "codex", name: "provider with the login", env: "CODEX_REFRESH_TOKEN_URL_OVERRIDE=https://renew.example/token",
			want: local + " chat.example/api renew.example/token", files: homeFiles{codexAuth: tokens, codexFile: `model_provider = "p"
			chatgpt_base_url = "https://chat.example/api"
			model_providers.p = {base_url = "` + local + `", requires_openai_auth = true}`}},
		{bridge: "codex", name: "ollama", files: homeFiles{codexFile: `model_provider = "ollama"`}, want: "http://localhost:11434/v1"},
		{bridge: "codex", name: "lmstudio", files: homeFiles{codexFile: `model_provider = "lmstudio"`}, want: "http://localhost:1234/v1"},
		{bridge: "codex", name: "bedrock", env: "AWS_REGION=us-west-2", files: homeFiles{codexFile: `model_provider = "amazon-bedrock"`}, want: "bedrock-mantle.us-west-2.api.aws"},

		{bridge: "gemini", name: "key", env: "GEMINI_API_KEY=k", want: "generativelanguage.googleapis.com"},
		{bridge: "gemini", name: "dotenv", files: homeFiles{".gemini/.env": "GEMINI_API_KEY=k\nGOOGLE_GEMINI_BASE_URL=" + local}, want: local},
		{bridge: "gemini", name: "login", env: "GEMINI_API_KEY=k", files: homeFiles{geminiFile: `{"security": {"auth": {"selectedType": "oauth-personal"}}}`},
			want: "cloudcode-pa.googleapis.com oauth2.googleapis.com"},
		{bridge: "gemini", name: "vertex", env: "GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_CLOUD_LOCATION=europe-west4 GOOGLE_APPLICATION_CREDENTIALS=/key.json",
			want: "europe-west4-aiplatform.googleapis.com oauth2.googleapis.com www.googleapis.com"},
		{bridge: "gemini", name: "vertex key", env: "GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_CLOUD_LOCATION=europe-west4 GOOGLE_API_KEY=k", want: "aiplatform.googleapis.com"},

		{bridge: "opencode", name: "two models", model: "anthropic/m", files: homeFiles{openFile: `{"model": "xai/m", "small_model": "groq/m"}`},
			want: "api.anthropic.com api.groq.com models.opencode.ai"},
		{bridge: "opencode", name: "base URL", model: "anthropic/m", env: noFetch + "PORT=4000", want: local, files: homeFiles{
			openFile: `{"provider": {"anthropic": {"options": {"baseURL": "http://127.0.0.1:{env:PORT}/v1"}}, "other": {"api": "https://other.example"}}}`}},
		{bridge: "opencode", name: "catalogue", model: "a/x/y", env: noFetch, want: "model.example b.example/v1", files: homeFiles{
			openFile:  `{"small_model": "b/m"}`,
			catalogue: `{"a": {"api": "https://a.example", "models": {"x/y": {"provider": {"api": "https://model.example"}}}}, "b": {"api": "https://b.example/v1"}}`}},
		{bridge: "opencode", name: "unknown provider", model: "a/m", env: noFetch, files: homeFiles{catalogue: "{"}},
		{bridge: "opencode", name: "login", model: "openai/m", env: noFetch, files: homeFiles{openAuth: `{"openai": {"type": "oauth"}, "xai": {"type": "oauth"}}`},
			want: "chatgpt.com auth.openai.com"},
		{bridge: "opencode", name: "azure", model: "azure/m", env: noFetch + "AZURE_RESOURCE_NAME=r", want: "r.openai.azure.com r.services.ai.azure.com"},
		{bridge: "opencode", name: "bedrock", model: "amazon-bedrock/m", env: noFetch + "AWS_REGION=eu-west-1",
			want: "bedrock-runtime.eu-west-1.amazonaws.com bedrock-mantle.eu-west-1.api.aws"},
		{bridge: "opencode", name: "vertex", model: "google-vertex/m", env: noFetch, want: "us-central1-aiplatform.googleapis.com oauth2.googleapis.com"},
		{bridge: "opencode", name: "no model", env: noFetch + "ANTHROPIC_API_KEY=k OPENAI_API_KEY=k",
			files: homeFiles{openFile: `{"disabled_providers": ["openai"]}`, openAuth: `{"xai": {"type": "oauth"}}`}, want: "api.anthropic.com api.x.ai auth.x.ai opencode.ai"},
		{bridge: "opencode", name: "no model but a provider", env: noFetch + "ANTHROPIC_API_KEY=k", files: homeFiles{openFile: `{"provider": {"p": {"api": "` + local + `"}}}`}, want: local},
	} {
		t.Run(string(c.bridge)+"/"+c.name, func(t *testing.T) {
			want := strings.Fields(c.want)
			for i, address := range want {
				if !strings.Contains(address, "://") {
					want[i] = "https://" + address
				}
			}
			call, _ := launched(t, c.bridge, c.model, c.env, c.files)
			assert.ElementsMatch(t, want, call.services)
		})
	}
}

func TestATurnNamesTheFilesInItsSettings(t *testing.T) {
	for _, c := range []struct {
		bridge               events.Bridge
		name, file, settings string
		want                 []string
	}{
		{"claude", "certificates", ".claude/settings.json", `{"env": {"NODE_EXTRA_CA_CERTS": "$HOME/a", "OTHER": "$HOME/b"}}`, []string{"a"}},
		{"codex", "command", ".codex/config.toml", `model_provider = "p"
			model_providers.p.auth = {command = "$HOME/a", args = ["$HOME/b", "$HOME/missing"]}
			model_providers.other.auth.command = "$HOME/c d"`, []string{"a", "b"}},
		{"opencode", "references", ".config/opencode/opencode.json",
			`{"provider": {"p": {"options": {"apiKey": "{file:~/a}", "headers": {"X": "Bearer {file:{env:HOME}/c d} {file:b}"}}}}}`,
			[]string{"a", "c d", ".cache/opencode/bin", ".cache/opencode/models.json"}},
	} {
		t.Run(string(c.bridge)+"/"+c.name, func(t *testing.T) {
			call, home := launched(t, c.bridge, "", "", homeFiles{
				c.file: c.settings, "a": "", "b": "", "c d": "", ".cache/opencode/bin/rg": "", ".cache/opencode/models.json": "{}", "Library/Keychains/login": "",
			})
			var want []string
			for _, name := range c.want {
				want = append(want, filepath.Join(home, name))
			}
			if c.bridge == "claude" && runtime.GOOS == "darwin" {
				want = append(want, filepath.Join(home, "Library/Keychains"))
			}
			assert.ElementsMatch(t, want, call.reads)
		})
	}
}

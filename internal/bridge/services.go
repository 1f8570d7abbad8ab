package bridge

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// The addresses in this file are those that the programs themselves contain. They come only from the operator's files
// and variables, never from the repository, which an agent can change.

const (
	googleRenewal = "https://oauth2.googleapis.com"
	openAIRenewal = "https://auth.openai.com"
	chatGPT       = "https://chatgpt.com"
)

// variables returns the variables that the program will see, given those that its launch adds.
func (s *session) variables(own []string) environ { return s.base.with(s.env(own)...) }

// operatorLogin returns the operator's login file, or nil if it cannot be read.
func (s *session) operatorLogin() document {
	path, _ := s.program.login(s.user)
	text, _ := os.ReadFile(path)
	login, _ := parseStrict(text)
	return login
}

// textAt returns the string at a dotted key, or "".
func textAt(doc document, key string) string {
	text, _ := lookup(doc, key).(string)
	return text
}

// tableAt returns the table under a list of keys, which may contain dots, or nil.
func tableAt(doc document, keys ...string) document {
	for _, key := range keys {
		doc, _ = doc[key].(document)
	}
	return doc
}

// addresses sorts URLs, and drops repeated ones and those without a host.
func addresses(urls ...string) []string {
	return slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(urls)), func(address string) bool {
		parsed, err := url.Parse(address)
		return err != nil || parsed.Host == ""
	}))
}

// configuredOr returns the configured address or, if there is none, the usual ones.
func configuredOr(configured string, usual ...string) []string {
	if configured != "" {
		return []string{configured}
	}
	return usual
}

func awsRegion(env environ) string {
	return cmp.Or(env.get("AWS_REGION"), env.get("AWS_DEFAULT_REGION"), "us-east-1")
}

func bedrockRuntime(region string) string {
	return "https://bedrock-runtime." + region + ".amazonaws.com"
}
func bedrockMantle(region string) string { return "https://bedrock-mantle." + region + ".api.aws" }

// awsRenewal returns the service that issues a role's credentials, if a role may be in use.
func awsRenewal(env environ, profile, region string) string {
	if profile == "" && !env.anySet("AWS_PROFILE", "AWS_ROLE_ARN") {
		return ""
	}
	return "https://sts." + region + ".amazonaws.com"
}

func vertex(region string) string {
	switch region {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu":
		return "https://aiplatform." + region + ".rep.googleapis.com"
	default:
		return "https://" + region + "-aiplatform.googleapis.com"
	}
}

// azure returns a resource's address in a domain, or "" if no resource is named.
func azure(resource, domain string) string {
	if resource == "" {
		return ""
	}
	return "https://" + resource + "." + domain
}

// claudeSwitch reads a variable as Claude Code reads its switches.
func claudeSwitch(env environ, name string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(env.get(name))))
}

func claudeServices(s *session, own []string) []string {
	env := s.variables(own).with(environOf(s.settings["env"])...)
	if cloud, chosen := claudeCloud(env); chosen {
		return addresses(cloud...)
	}
	service := cmp.Or(env.get("ANTHROPIC_BASE_URL"), "https://api.anthropic.com")
	keyed := env.anySet("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN") || s.settings["apiKeyHelper"] != nil
	// On macOS the login is in the keychain, so there may always be one.
	if !keyed && (runtime.GOOS == "darwin" || s.operatorLogin() != nil) {
		return addresses(service, "https://platform.claude.com")
	}
	return addresses(service)
}

// claudeCloud returns the addresses of each cloud that Claude Code is configured to use, and whether there is one.
func claudeCloud(env environ) (all []string, chosen bool) {
	region := awsRegion(env)
	small, role := cmp.Or(env.get("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"), region), awsRenewal(env, "", region)
	regions := []string{vertex(cmp.Or(env.get("CLOUD_ML_REGION"), "us-east5"))}
	for _, pair := range env.only("VERTEX_REGION_*") {
		if _, value, _ := strings.Cut(pair, "="); value != "" {
			regions = append(regions, vertex(value))
		}
	}
	var entra string
	if !env.anySet("ANTHROPIC_FOUNDRY_API_KEY") {
		entra = cmp.Or(env.get("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com")
	}
	for _, cloud := range []struct {
		name, baseURL, renewal string
		usual                  []string
	}{
		// The last address lists the account's inference profiles.
		{"BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", role, []string{bedrockRuntime(region), bedrockRuntime(small), "https://bedrock." + region + ".amazonaws.com"}},
		{"MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", role, []string{bedrockMantle(region), bedrockMantle(small)}},
		{"ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL", role, []string{"https://aws-external-anthropic." + region + ".api.aws"}},
		{"VERTEX", "ANTHROPIC_VERTEX_BASE_URL", googleRenewal, regions},
		{"ANTHROPIC_GOOGLE_CLOUD", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL", googleRenewal, []string{"https://claude.googleapis.com"}},
		{"FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", entra, []string{azure(env.get("ANTHROPIC_FOUNDRY_RESOURCE"), "services.ai.azure.com")}},
	} {
		if !claudeSwitch(env, "CLAUDE_CODE_USE_"+cloud.name) {
			continue
		}
		all, chosen = append(all, configuredOr(env.get(cloud.baseURL), cloud.usual...)...), true
		if !claudeSwitch(env, "CLAUDE_CODE_SKIP_"+cloud.name+"_AUTH") {
			all = append(all, cloud.renewal)
		}
	}
	return all, chosen
}

func codexServices(s *session, own []string) []string {
	env, name := s.variables(own), cmp.Or(textAt(s.settings, "model_provider"), "openai")
	provider := tableAt(s.settings, "model_providers", name)
	base := textAt(provider, "base_url")
	region := cmp.Or(textAt(provider, "aws.region"), awsRegion(env))
	role := awsRenewal(env, textAt(provider, "aws.profile"), region)
	var older string
	switch name {
	case "ollama":
		return addresses(cmp.Or(base, "http://localhost:11434/v1"))
	case "lmstudio":
		return addresses(cmp.Or(base, "http://localhost:1234/v1"))
	case "amazon-bedrock":
		return addresses(cmp.Or(base, bedrockMantle(region)), role)
	case "amazon-bedrock-runtime":
		return addresses(cmp.Or(base, bedrockRuntime(region)), role)
	case "gcp":
		return addresses(cmp.Or(base, vertex("global")), googleRenewal)
	case "openai":
		// Only older versions of Codex read the variable, so it does not replace the usual address.
		base, older = textAt(s.settings, "openai_base_url"), env.get("OPENAI_BASE_URL")
	}
	gateway := textAt(provider, "gateway_oauth.token_url")
	loggedIn := env.anySet("CODEX_ACCESS_TOKEN") || s.operatorLogin()["tokens"] != nil
	if loggedIn && !env.anySet("CODEX_API_KEY") && (name == "openai" || provider["requires_openai_auth"] == true) {
		return addresses(cmp.Or(base, chatGPT), older, gateway,
			cmp.Or(textAt(s.settings, "chatgpt_base_url"), chatGPT), cmp.Or(env.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE"), openAIRenewal))
	}
	return addresses(cmp.Or(base, "https://api.openai.com"), older, gateway)
}

func geminiServices(s *session, own []string) []string {
	env, method := s.variables(own), textAt(s.settings, "security.auth.selectedType")
	switch {
	case method == "oauth-personal", method == "compute-default-credentials", method == "" && env.get("GOOGLE_GENAI_USE_GCA") == "true":
		return addresses("https://cloudcode-pa.googleapis.com", googleRenewal)
	case method == "vertex-ai", method == "" && env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
		return addresses(geminiVertex(env)...)
	default:
		return addresses(cmp.Or(env.get("GOOGLE_GEMINI_BASE_URL"), "https://generativelanguage.googleapis.com"))
	}
}

func geminiVertex(env environ) []string {
	region, renewal := cmp.Or(env.get("GOOGLE_CLOUD_LOCATION"), "global"), []string{googleRenewal}
	switch {
	case env.anySet("GOOGLE_API_KEY"):
		// With a key, Gemini ignores every location but these two.
		if region != "us" && region != "eu" {
			region = "global"
		}
		renewal = nil
	case env.anySet("GOOGLE_APPLICATION_CREDENTIALS"):
		// Gemini exchanges a service account's key for a token at an older address.
		renewal = append(renewal, "https://www.googleapis.com")
	}
	return append(renewal, cmp.Or(env.get("GOOGLE_VERTEX_BASE_URL"), vertex(region)))
}

// An openCodeCatalogue is the part of OpenCode's models.json that holds addresses, by provider.
type openCodeCatalogue map[string]struct {
	API    string
	Models map[string]struct{ Provider struct{ API string } }
}

// An openCodeSetup is what decides which addresses OpenCode calls.
type openCodeSetup struct {
	env             environ
	settings, login document
	catalogue       openCodeCatalogue
}

func openCodeServices(s *session, own []string) []string {
	o := openCodeSetup{env: s.variables(own), settings: s.settings, login: s.operatorLogin()}
	text, _ := os.ReadFile(o.env.get("OPENCODE_MODELS_PATH"))
	_ = json.Unmarshal(text, &o.catalogue)
	models := []string{cmp.Or(s.Agent.Model, o.setting(o.settings, "model"))}
	if models[0] == "" {
		models = o.candidates()
	}
	var all []string
	for _, model := range append(models, o.setting(o.settings, "small_model")) {
		provider, name, _ := strings.Cut(model, "/")
		all = append(all, o.services(provider, name)...)
	}
	if off := strings.ToLower(o.env.get("OPENCODE_DISABLE_MODELS_FETCH")); off != "1" && off != "true" {
		all = append(all, cmp.Or(o.env.get("OPENCODE_MODELS_URL"), "https://models.opencode.ai"))
	}
	return addresses(all...)
}

// expand replaces each reference to a variable, whose name is the pattern's first group.
func (o openCodeSetup) expand(pattern *regexp.Regexp, text string) string {
	return pattern.ReplaceAllStringFunc(text, func(reference string) string { return o.env.get(pattern.FindStringSubmatch(reference)[1]) })
}

// setting returns the string at a dotted key, with {env:NAME} expanded.
func (o openCodeSetup) setting(doc document, key string) string {
	return o.expand(openCodeVariable(), textAt(doc, key))
}

// candidates returns the providers from which OpenCode chooses if no model is named: those in the settings or, if
// there are none, its own and those with a login or a key.
func (o openCodeSetup) candidates() []string {
	providers := slices.Collect(maps.Keys(tableAt(o.settings, "provider")))
	if len(providers) == 0 {
		providers = append(slices.Collect(maps.Keys(o.login)), "opencode")
		for key, provider := range map[string]string{
			"ANTHROPIC_API_KEY": "anthropic", "OPENAI_API_KEY": "openai", "OPENROUTER_API_KEY": "openrouter",
			"GEMINI_API_KEY": "google", "GOOGLE_GENERATIVE_AI_API_KEY": "google",
		} {
			if o.env.anySet(key) {
				providers = append(providers, provider)
			}
		}
	}
	enabled, limited := o.settings["enabled_providers"].([]any)
	disabled, _ := o.settings["disabled_providers"].([]any)
	return slices.DeleteFunc(providers, func(provider string) bool {
		return slices.Contains(disabled, any(provider)) || limited && !slices.Contains(enabled, any(provider))
	})
}

var openCodePlaceholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{(\w+)\}`) })

// services returns the addresses of one model of a provider. The model may be "".
func (o openCodeSetup) services(provider, model string) []string {
	table := tableAt(o.settings, "provider", provider)
	usual, renewal := o.usual(provider, model)
	configured := cmp.Or(o.setting(table, "options.baseURL"), o.setting(table, "options.endpoint"),
		o.setting(tableAt(table, "models", model), "provider.api"), o.setting(table, "api"))
	return append(configuredOr(o.expand(openCodePlaceholder(), configured), usual...), renewal...)
}

// usual returns a provider's addresses if the settings name none, and those that its login needs in any case.
func (o openCodeSetup) usual(provider, model string) (service, renewal []string) {
	env, options, login := o.env, tableAt(o.settings, "provider", provider, "options"), tableAt(o.login, provider)
	oauth := login["type"] == "oauth"
	switch {
	case provider == "amazon-bedrock":
		region := cmp.Or(o.setting(options, "region"), env.get("AWS_REGION"), "us-east-1")
		return []string{bedrockRuntime(region), bedrockMantle(region)}, []string{awsRenewal(env, o.setting(options, "profile"), region)}
	case provider == "google-vertex":
		region := cmp.Or(o.setting(options, "location"), env.get("GOOGLE_VERTEX_LOCATION"), env.get("GOOGLE_CLOUD_LOCATION"), env.get("VERTEX_LOCATION"), "us-central1")
		return []string{vertex(region)}, []string{googleRenewal}
	case provider == "google-vertex-anthropic":
		region := cmp.Or(o.setting(options, "location"), env.get("GOOGLE_CLOUD_LOCATION"), env.get("VERTEX_LOCATION"), "global")
		return []string{vertex(region)}, []string{googleRenewal}
	case provider == "azure":
		resource := cmp.Or(o.setting(options, "resourceName"), textAt(login, "metadata.resourceName"), textAt(login, "accountId"), env.get("AZURE_RESOURCE_NAME"))
		return []string{azure(resource, "openai.azure.com"), azure(resource, "services.ai.azure.com")}, nil
	case provider == "github-copilot" && textAt(login, "enterpriseUrl") != "":
		return []string{"https://copilot-api." + strings.TrimPrefix(textAt(login, "enterpriseUrl"), "https://")}, nil
	case provider == "openai" && oauth:
		return nil, []string{chatGPT, openAIRenewal}
	case provider == "xai" && oauth:
		renewal = []string{"https://auth.x.ai"}
	}
	listed := o.catalogue[provider]
	// The catalogue has no address for a provider whose library knows it, and the operator may have no catalogue yet.
	known := map[string]string{
		"anthropic":      cmp.Or(env.get("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"),
		"cerebras":       "https://api.cerebras.ai",
		"cohere":         "https://api.cohere.com",
		"deepinfra":      "https://api.deepinfra.com",
		"deepseek":       "https://api.deepseek.com",
		"github-copilot": "https://api.githubcopilot.com",
		"google":         "https://generativelanguage.googleapis.com",
		"groq":           "https://api.groq.com",
		"mistral":        "https://api.mistral.ai",
		"openai":         cmp.Or(env.get("OPENAI_BASE_URL"), "https://api.openai.com"),
		"opencode":       "https://opencode.ai",
		"opencode-go":    "https://opencode.ai",
		"openrouter":     "https://openrouter.ai",
		"perplexity":     "https://api.perplexity.ai",
		"togetherai":     "https://api.together.xyz",
		"vercel":         "https://ai-gateway.vercel.sh",
		"xai":            "https://api.x.ai",
	}
	return []string{o.expand(openCodePlaceholder(), cmp.Or(listed.Models[model].Provider.API, listed.API, known[provider]))}, renewal
}

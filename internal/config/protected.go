package config

import (
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"

	"landfall/events"
	"landfall/internal/bridge"
)

// ProtectedGlobs returns globs of the paths that a story may change only with a person's approval: the files that
// instruct Landfall, the agents, the gate or CI.
func ProtectedGlobs(p *events.Policy) []string {
	globs := []string{
		FileName, ".landfall/**",

		".github/{workflows,actions}/**", ".{ci,circleci,buildkite,woodpecker,gitlab}/**", ".{gitea,forgejo}/workflows/**",
		".{gitlab-ci,travis,drone,woodpecker,cirrus}.{yml,yaml}", "{azure,bitbucket}-pipelines.{yml,yaml}", "**/Jenkinsfile",

		"**/.husky/**", ".{githooks,git-hooks,git_hooks,hooks,cargo-husky,vite-hooks,lefthook,lefthook-local}/**",
		".pre-commit-config.{yml,yaml}", "{,.}prek.toml", "{,.,.config/}lefthook{,-local}.{yml,yaml,toml,json,jsonc}", "{,.config/}hk.pkl",
		".overcommit.yml", "{,.}rusty-hook.toml", "captainhook.json", "grumphp.{yml,yaml}{,.dist}", "{,.}simple-git-hooks.{json,js,cjs,mjs}",
		"**/.{husky,lintstaged,commitlint}rc{,.*}", "**/{husky,lint-staged,commitlint}.config.*", "**/{,.}nano-staged.{json,js,cjs,mjs}",

		// Each supported agent program adds its own files to these.
		"**/{AGENTS,AGENT}.md", "**/.{agents,cursor,windsurf}/**", "**/{.cursorrules,.windsurfrules,.clinerules}",
		".github/copilot-instructions.md", ".github/{instructions,agents,prompts}/**",

		"**/{Makefile,makefile,GNUmakefile,*.mk}", "**/{justfile,Justfile,.justfile,Rakefile,magefile.go,Makefile.toml}",
		"**/{Taskfile,taskfile}{,.dist}.{yml,yaml}", "**/{tox.ini,noxfile.py}",
		"**/{mise,.mise}{,.*}.toml", "**/{.mise,.config/mise,mise-tasks,.mise-tasks,mise/tasks}/**", "**/mise/config{,.*}.toml",
		"**/.cargo/config{,.toml}", "**/{.npmrc,.yarnrc,.yarnrc.yml}", "**/.yarn/{releases,plugins}/**", "**/{pnpm-workspace.yaml,.pnpmfile.*}",

		".gitmodules", "**/.gitattributes",
	}
	var s scripts
	for _, command := range p.Commands() {
		s.scan(command, ".")
	}
	slices.Sort(s.globs)
	return slices.Concat(globs, bridge.ProtectedGlobs(), slices.Compact(s.globs), p.Gate.Protected)
}

// NPMManifest is the file that holds npm's scripts.
const NPMManifest = "package.json"

// scriptKeys are the keys of package.json that name commands: npm's own, and those of the hook managers.
var scriptKeys = []string{"scripts", "husky", "simple-git-hooks", "lint-staged", "nano-staged", "pre-commit", "gitHooks"}

// ScriptsChanged reports whether the file is a package.json whose scripts or hooks differ.
// Content is nil where the file does not exist. What cannot be read counts as changed.
func ScriptsChanged(name string, before, after []byte) bool {
	if path.Base(name) != NPMManifest || string(before) == string(after) {
		return false
	}
	a, okA := packageScripts(before)
	b, okB := packageScripts(after)
	return !okA || !okB || len(a)+len(b) > 0 && !reflect.DeepEqual(a, b)
}

func packageScripts(content []byte) (scripts map[string]any, ok bool) {
	if len(content) == 0 {
		return nil, true
	}
	// Decode into a map, because a struct field would also match "Scripts", which npm does not read.
	var manifest map[string]json.RawMessage
	if json.Unmarshal([]byte(strings.TrimPrefix(string(content), "\uFEFF")), &manifest) != nil {
		return nil, false
	}
	scripts = map[string]any{}
	for _, key := range scriptKeys {
		var value any
		_ = json.Unmarshal(manifest[key], &value) // The manifest has been parsed, so this fails only for a missing key.
		if table, isTable := value.(map[string]any); value != nil && (!isTable || len(table) > 0) {
			scripts[key] = value
		}
	}
	return scripts, true
}

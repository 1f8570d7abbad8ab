package config

import (
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"

	"landfall/events"
)

// Protected returns globs of the paths that a story may change only with a
// person's approval: those that tell the fleet, its agents, the gate or CI what to do.
func Protected(p *events.Policy) []string {
	globs := []string{
		Name, ".landfall/**",

		".github/{workflows,actions}/**", ".{ci,circleci,buildkite,woodpecker,gitlab}/**", ".{gitea,forgejo}/workflows/**",
		".{gitlab-ci,travis,drone,woodpecker,cirrus}.{yml,yaml}", "{azure,bitbucket}-pipelines.{yml,yaml}", "**/Jenkinsfile",
		".{husky,githooks}/**", ".pre-commit-config.yaml", "{,.}lefthook.{yml,yaml}",

		"**/{AGENTS,AGENTS.override,AGENT,CLAUDE,CLAUDE.local,GEMINI}.md", "**/.{claude,codex,gemini,opencode,agents,cursor,windsurf}/**",
		"**/{.mcp.json,opencode.json,opencode.jsonc,.cursorrules,.windsurfrules,.clinerules}",
		".github/copilot-instructions.md", ".github/{instructions,agents,prompts}/**",

		"**/{Makefile,makefile,GNUmakefile,*.mk}", "**/{justfile,Justfile,.justfile,Rakefile,magefile.go,Makefile.toml}",
		"**/{Taskfile,taskfile}{,.dist}.{yml,yaml}", "**/{tox.ini,noxfile.py,mise.toml,.mise.toml}",
		"**/.cargo/config{,.toml}", "**/{.npmrc,.yarnrc,.yarnrc.yml}", "**/.yarn/{releases,plugins}/**", "**/{pnpm-workspace.yaml,.pnpmfile.*}",

		".gitmodules", "**/.gitattributes",
	}
	var s scripts
	for _, command := range p.Commands() {
		s.scan(command, ".")
	}
	slices.Sort(s.globs)
	return slices.Concat(globs, slices.Compact(s.globs), p.Gate.Protected)
}

// ScriptsChanged reports whether the file is a package.json whose scripts differ.
// Content is nil where the file does not exist. What cannot be read counts as changed.
func ScriptsChanged(name string, before, after []byte) bool {
	if path.Base(name) != "package.json" || string(before) == string(after) {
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
	// A struct would also match "Scripts", which npm does not read.
	var manifest map[string]json.RawMessage
	if json.Unmarshal([]byte(strings.TrimPrefix(string(content), "\uFEFF")), &manifest) != nil {
		return nil, false
	}
	if manifest["scripts"] == nil {
		return nil, true
	}
	err := json.Unmarshal(manifest["scripts"], &scripts)
	return scripts, err == nil
}

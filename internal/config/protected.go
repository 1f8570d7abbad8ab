package config

import (
	"slices"

	"landfall/events"
	"landfall/internal/bridge"
)

// ProtectedGlobs returns globs of the paths that a story may change only with a person's approval: the files that
// instruct Landfall, the agents, the gate, its test runners and linters, or CI.
func ProtectedGlobs(p *events.Policy) []string {
	globs := []string{
		FileName, ".landfall/**",

		".github/{workflows,actions}/**", ".{ci,circleci,buildkite,woodpecker,gitlab}/**", ".{gitea,forgejo}/workflows/**",
		".{gitlab-ci,travis,drone,woodpecker,cirrus}.{yml,yaml}", "{azure,bitbucket}-pipelines.{yml,yaml}", "**/Jenkinsfile",

		"**/.husky/**", ".{githooks,git-hooks,git_hooks,hooks,cargo-husky,vite-hooks,lefthook,lefthook-local}/**",
		".pre-commit-config.{yml,yaml}", "{,.}prek.toml", "{,.,.config/}lefthook{,-local}.{yml,yaml,toml,json,jsonc}", "{,.config/}hk.pkl",
		".overcommit.yml", ".gitlint", "{,.}cz.{toml,json,yaml}", "{cog,committed}.toml", "{,.}rusty-hook.toml", "captainhook.json", "grumphp.{yml,yaml}{,.dist}", "{,.}simple-git-hooks.{json,js,cjs,mjs}",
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
	return slices.Concat(globs, toolSettingsGlobs, bridge.ProtectedGlobs(), slices.Compact(s.globs), p.Gate.Protected)
}

package config

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"landfall/events"
)

const (
	defaultBase   = "main"
	defaultVoters = 3
	maxMutants    = 50
)

// defaults returns the settings whose default depends on no other setting.
func defaults() *File {
	agent := events.Agent{Timeout: events.Duration(time.Hour), IdleTimeout: events.Duration(15 * time.Minute)}
	return &File{
		Policy: events.Policy{
			Base:  defaultBase,
			Poll:  events.Duration(15 * time.Second),
			Board: events.Board{Kind: events.BoardMarkdown},
			Gate: events.TestGate{
				Runner:     events.RunnerAuto,
				Quick:      events.Duration(10 * time.Second),
				Mutants:    7,
				Tests:      defaultTests(),
				Untested:   defaultUntested(),
				OnlyLabels: []string{"gate-only", "refactor", "chore", "docs"},
				Timeout:    events.Duration(30 * time.Minute),
			},
			Fleet:      events.Limits{MaxWaveSize: 1, Attempts: 3, Turns: 7, Reviews: 7, MinFreeMB: 500},
			Worker:     agent,
			Judge:      agent,
			Planner:    events.Planner{Agent: agent, MaxCycles: 3},
			Merge:      events.Merge{Style: events.StyleMerge, Auto: true, Union: []string{"CHANGELOG.md"}},
			Resilience: events.Resilience{MaxConsecutiveFailures: 3},
			Release:    events.Release{Branch: "production", Timeout: events.Duration(30 * time.Minute)},
			Sandbox:    events.Sandbox{Mode: events.SandboxOn, Network: events.NetworkClosed},
		},
		NATS: NATS{AckWait: events.Duration(30 * time.Second)},
	}
}

// derive fills in the defaults that follow from other settings. Gate.Validate stays
// empty: a handoff is then checked by the gate itself, whose result can be reused.
func (f *File) derive(written lines) {
	f.Board.Path = path.Clean(cmp.Or(f.Board.Path, defaultBoardPath(f.Board.Kind)))
	f.deriveForge(written)
	for _, globs := range [][]string{f.Gate.Tests, f.Gate.Untested, f.Gate.Protected, f.Merge.Union} {
		for i, glob := range globs {
			globs[i] = cleanGlob(glob)
		}
	}
	if prefix := f.Merge.SubjectPrefix; prefix != "" {
		f.Merge.SubjectPrefix = strings.TrimSpace(prefix) + " "
	}
	f.Gate.Report = cleanGlob(f.Gate.Report)
	// notifications.command is not part of the policy. It runs unconfined, though, so the scripts that it names are
	// added to the protected paths.
	var notifier scripts
	notifier.scan(f.Notifications.Command, ".")
	f.Gate.Protected = append(f.Gate.Protected, notifier.globs...)
	for i := range f.Done {
		f.Done[i].Changed = cleanGlob(f.Done[i].Changed)
	}

	inherit(&f.Worker, events.Agent{})
	inherit(&f.Judge, f.Worker)
	inherit(&f.Planner.Agent, f.Worker)
	p := &f.Planner
	if len(p.Voters) == 0 {
		p.Voters = slices.Repeat([]events.Agent{p.Agent}, defaultVoters)
	}
	for i := range p.Voters {
		voter := &p.Voters[i]
		inherit(voter, p.Agent)
		if !written.has(voterKey(i) + ".timeout") {
			voter.Timeout = p.Timeout
		}
		if !written.has(voterKey(i) + ".idle_timeout") {
			voter.IdleTimeout = p.IdleTimeout
		}
	}
	if !written.has("planner.quorum") {
		p.Quorum = len(p.Voters)/2 + 1
	}
}

func voterKey(i int) string { return fmt.Sprintf("planner.voters[%d]", i) }

// inherit fills an agent's unset fields from its parent. Setting a command selects the command bridge. The model and
// the command are inherited only if the bridge is the same.
func inherit(agent *events.Agent, parent events.Agent) {
	if agent.Bridge == "" && agent.Command != "" {
		agent.Bridge = events.BridgeCommand
	}
	agent.Bridge = cmp.Or(agent.Bridge, parent.Bridge)
	if agent.Bridge == parent.Bridge {
		agent.Command = cmp.Or(agent.Command, parent.Command)
		agent.Model = cmp.Or(agent.Model, parent.Model)
	}
}

func defaultBoardPath(kind events.BoardKind) string {
	if kind == events.BoardBacklog {
		return "backlog"
	}
	return "stories"
}

// defaultTests matches tests and the files that they read. A changed file that matches needs no test of its own, so no
// pattern may be likely to match product code.
func defaultTests() []string {
	return []string{
		"**/{test,tests,Tests,__tests__,e2e}/**",
		"spec/**",
		"**/{testdata,fixtures,__fixtures__,__mocks__,__snapshots__}/**",
		"**/*_test.*",
		"**/*.{test,spec}.*",
		"**/test_*.{py,rb,sh,c,cc,cpp}",
		"**/{conftest.py,tests.py,tests.rs}",
		"**/*_spec.{rb,lua}",
		"**/*{Test,Tests}.{java,kt,scala,cs,php,swift}",
		"**/*.{Tests,UnitTests}/**",
		"**/*.{snap,golden,bats}",
	}
}

// defaultUntested matches files that are not code. It names kinds of files under doc/, since a package may be called so.
func defaultUntested() []string {
	return append([]string{
		"**/*.{md,mdx,markdown,rst,adoc}",
		"{doc,docs}/**/*.{txt,html,css,scss,json,yml,yaml,toml,xml,csv,tex,bib,ipynb,dot,puml,mmd,drawio,pdf,[1-9]}",
		"{doc,docs}/**/{conf.py,make.bat,CNAME,.nojekyll}",
		"**/*.{png,jpg,jpeg,gif,svg,webp,ico}",
		"**/{README,CHANGELOG,CHANGES,HISTORY,NEWS,NOTICE,AUTHORS,CONTRIBUTORS,MAINTAINERS,CODEOWNERS}{,.txt}",
		"**/{LICENSE,LICENCE,COPYING}{,.txt,-*}",
		".github/**/*.{yml,yaml,json}",
		"**/.{gitignore,npmignore,dockerignore,editorconfig,mailmap,git-blame-ignore-revs}",
		"{MANIFEST.in,CITATION.cff,mkdocs.yml,.readthedocs.y{,a}ml,{,.}codecov.y{,a}ml,renovate.json{,5},.goreleaser.y{,a}ml}",
		"**/{.tool-versions,.nvmrc,.node-version,.python-version,.ruby-version,rust-toolchain{,.toml}}",
		"**/{.go-version,.java-version,.sdkmanrc,{,.}mise.toml,mise.lock,flake.lock,devbox.{json,lock},bin/.*.pkg}",
	}, DependencyFiles()...)
}

// DependencyFiles returns globs of manifests and lock files. A working copy in
// which one has changed must be set up again.
func DependencyFiles() []string {
	return []string{
		"**/go.{mod,sum,work,work.sum}",
		"**/{package.json,package-lock.json,npm-shrinkwrap.json,pnpm-lock.yaml,pnpm-workspace.yaml,yarn.lock,bun.lock,bun.lockb}",
		"**/{pyproject.toml,uv.lock,poetry.lock,Pipfile,Pipfile.lock,setup.py,setup.cfg}",
		"**/*requirements*.txt",
		"**/requirements/*.txt",
		"**/Cargo.{toml,lock}",
		"**/{Gemfile,Gemfile.lock,composer.json,composer.lock,mix.exs,mix.lock}",
		"**/{pom.xml,build.gradle,build.gradle.kts,gradle.lockfile,libs.versions.toml}",
		"**/{*.csproj,packages.lock.json,Package.swift,Package.resolved,pubspec.yaml,pubspec.lock}",
	}
}

package config

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"landfall/events"
	"landfall/internal/bridge"
)

// Detected is the configuration that Detect infers from a repository. Its fields may be overridden before Render.
type Detected struct {
	// Project names the kind of project, such as "Go". It is empty if none was recognised.
	Project string
	Base    string
	Board   events.Board
	// Remote and Forge are set where the branch to work on is protected.
	Remote string
	Forge  events.Forge
	// Merges is set if the repository's recent history is made of merges.
	Merges bool
	// Gate is the command that runs the tests.
	Gate   string
	Bridge events.Bridge
	// Command starts the agent, for the command bridge.
	Command string

	// Build builds the tests without running them, and Setup prepares a working copy.
	Build, Setup string
	// Keep lists the git-ignored folders that the gate command itself keeps up to date. It never names what Setup
	// installs, because that can go stale: an install also copies and builds source files, and a later install may not
	// remove the results.
	Keep []string
}

// Detect infers a configuration from the files at a repository's root, and finds an installed agent program with lookPath.
func Detect(root fs.FS, lookPath func(string) (string, error), base string) Detected {
	t := tree{root}
	var d Detected
	for _, detect := range []func() Detected{t.golang, t.rust, t.node, t.python} {
		// A manifest without tests often only holds tools for a project in another language.
		if found := detect(); d.Gate == "" && (d.Project == "" || found.Gate != "") {
			d = found
		}
	}
	if target := t.makeTarget(); d.Gate == "" && target != "" {
		d.Project, d.Gate = cmp.Or(d.Project, "Make"), "make "+target
	}
	d.Base, d.Board = cmp.Or(base, defaultBase), t.board()
	for _, program := range bridge.Programs() {
		if _, err := lookPath(string(program)); err == nil {
			d.Bridge = program
			break
		}
	}
	return d
}

// A tree is a repository's files. A file that cannot be read counts as empty.
type tree struct{ root fs.FS }

func (t tree) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := fs.Stat(t.root, name)
		return err == nil
	})
}

func (t tree) text(name string) string {
	content, _ := fs.ReadFile(t.root, name)
	return string(content)
}

func (t tree) board() events.Board {
	for _, dir := range []string{"backlog", ".backlog"} {
		if t.has(dir+"/config.yml", dir+"/tasks") {
			return events.Board{Kind: events.BoardBacklog, Path: dir}
		}
	}
	return events.Board{Kind: events.BoardMarkdown, Path: defaultBoardPath(events.BoardMarkdown)}
}

func (t tree) golang() Detected {
	if !t.has("go.mod", "go.work") {
		return Detected{}
	}
	packages := "./..."
	if !t.has("go.mod") {
		packages = "$(go list -m -f '{{.Path}}/...')"
	}
	// With -exec true the test programs are linked and never started, not even their TestMain.
	return Detected{Project: "Go", Gate: "go test " + packages, Build: "go test -exec true " + packages}
}

func (t tree) rust() Detected {
	if !t.has("Cargo.toml") {
		return Detected{}
	}
	return Detected{Project: "Rust", Gate: "cargo test --workspace", Build: "cargo test --workspace --no-run", Keep: []string{"target"}}
}

func (t tree) node() Detected {
	if !t.has("package.json") {
		return Detected{}
	}
	var manifest struct {
		PackageManager string            `json:"packageManager"`
		Scripts        map[string]string `json:"scripts"`
	}
	// A manifest that cannot be read names no tests, and the user is asked for them.
	_ = json.Unmarshal([]byte(strings.TrimPrefix(t.text("package.json"), "\uFEFF")), &manifest)
	tool, install := t.nodeTool(manifest.PackageManager)
	d := Detected{Project: "Node (" + tool + ")", Setup: install}
	// Without CI, common test runners wait for changes and write missing snapshots.
	if test := manifest.Scripts["test"]; test != "" && !strings.Contains(test, "no test specified") {
		d.Gate = "CI=true " + tool + " test"
	} else if regexp.MustCompile(`(?m)^packages:`).MatchString(t.text("pnpm-workspace.yaml")) {
		d.Gate = "CI=true pnpm --recursive test"
	}
	return d
}

// nodeTool returns the package manager, and an install that leaves the lock file as it is.
func (t tree) nodeTool(declared string) (tool, install string) {
	switch {
	case t.has("pnpm-lock.yaml"):
		return "pnpm", "CI=true pnpm install --frozen-lockfile"
	case t.has("yarn.lock") && strings.Contains(t.text("yarn.lock"), "__metadata:"):
		return "yarn", "yarn install --immutable"
	case t.has("yarn.lock"):
		// Installs of Yarn 1 that run side by side corrupt the cache that they share.
		return "yarn", `yarn install --frozen-lockfile --mutex "file:$XDG_RUNTIME_DIR/yarn.mutex"`
	case t.has("package-lock.json", "npm-shrinkwrap.json"):
		return "npm", "npm ci"
	case strings.HasPrefix(declared, "pnpm@"):
		return "pnpm", "CI=true pnpm install --no-lockfile"
	case strings.HasPrefix(declared, "yarn@"):
		return "yarn", "yarn install"
	}
	return "npm", "npm install --no-package-lock"
}

// python detects a Python project. Each working copy gets its own virtual environment, because a shared one would
// import the package from the checkout that it was installed from.
func (t tree) python() Detected {
	if !t.has("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini") {
		return Detected{}
	}
	const (
		// Activating the environment also makes the tests run the copy's own commands, and not installed ones of the same name.
		activate = ". .venv/bin/activate && "
		venv     = "python3 -m venv .venv && echo '*' > .venv/.gitignore && " + activate
		pytest   = activate + "python -m pytest -q"
	)
	d := Detected{Gate: pytest, Build: pytest + " --collect-only"}
	switch {
	case t.has("uv.lock"):
		d.Project, d.Setup = "Python (uv)", t.uvSync()+" && uv pip install -q --python .venv pytest"
	case t.has("poetry.lock") || strings.Contains(t.text("pyproject.toml"), "[tool.poetry]"):
		d.Project, d.Setup = "Python (Poetry)", venv+"poetry install --all-extras && pip install -q pytest"
	default:
		d.Project, d.Setup = "Python", venv+"pip install -q pytest"+t.pipArguments()
	}
	if t.usesSetuptools() {
		// The install leaves these beside the code. Unless git ignores them, a worker commits them.
		d.Setup += " && find . -type d -name '*.egg-info' -exec cp .venv/.gitignore {} ';'"
	}
	return d
}

func (t tree) uvSync() string {
	// uv reuses its cached build of a local package, even if the code has changed, until one of these files is touched.
	const sync = "git ls-files -z '*pyproject.toml' '*setup.py' | xargs -0 touch && uv sync --locked --all-packages"
	if strings.Contains(t.text("uv.lock"), "\nconflicts = ") {
		return sync
	}
	return sync + " --all-extras --all-groups"
}

func (t tree) isPackage() bool {
	project := t.text("pyproject.toml")
	return t.has("setup.py") || strings.Contains(project, "[project]") || strings.Contains(project, "[build-system]")
}

func (t tree) usesSetuptools() bool {
	project := t.text("pyproject.toml")
	return t.isPackage() && (!strings.Contains(project, "build-backend") || strings.Contains(project, "setuptools.build_meta"))
}

func (t tree) pipArguments() string {
	var arguments strings.Builder
	for _, name := range []string{"requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt", "test-requirements.txt"} {
		if t.has(name) {
			arguments.WriteString(" -r " + name)
		}
	}
	if !t.isPackage() {
		return arguments.String()
	}
	project, target := t.text("pyproject.toml"), "."
	if extra := regexp.MustCompile(`(?m)^\[project\.optional-dependencies\]\s*\n(?:[^\[\n].*\n|\n)*?(tests?|testing|dev)\s*=`).FindStringSubmatch(project); extra != nil {
		target = "'.[" + extra[1] + "]'"
	}
	return arguments.String() + " -e " + target
}

func (t tree) makeTarget() string {
	rules := t.text("GNUmakefile") + "\n" + t.text("makefile") + "\n" + t.text("Makefile")
	for _, target := range []string{"test", "check"} {
		if regexp.MustCompile(`(?m)^(?:[\w./-]+ +)*` + target + `(?: +[\w./-]+)* *:(?:[^=]|$)`).MatchString(rules) {
			return target
		}
	}
	return ""
}

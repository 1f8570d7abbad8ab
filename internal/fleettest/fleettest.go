// Package fleettest sets up what the end-to-end tests share: the real binary,
// and a real repository with a scripted agent and a gate.
//
// A site is one folder:
//
//	repo/      the repository, on main, with stories/, src/ and tests/
//	home/      HOME, and so Landfall's working copies
//	out/       the one folder outside their copies that agents and gates may write
//	env        further variables for its commands, if there are any
//	agent.sh   the scripted agent; that file says how a test controls it
//	gate.sh    the gate: runs gate-hook.sh if there is one, then tests/*_test.sh
//
// Agents and gates may read the site, apart from repo/ and home/. A program that makes sites must call proc.Main.
package fleettest

import (
	"embed"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"landfall/internal/sandbox/sandboxtest"

	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
)

//go:embed *.sh
var scripts embed.FS

// Build compiles the landfall binary into dir, with any build tags, and returns its path. If the tests run under the
// race detector, so does the binary.
func Build(dir string, tags ...string) (string, error) {
	binary := filepath.Join(dir, "landfall")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-tags", strings.Join(tags, ","), "-ldflags", "-s -w -X main.testBuild=yes", "-o", binary, "landfall/cmd/landfall")
	output, err := build.CombinedOutput()
	return binary, errors.Wrapf(err, "go build: %s", output)
}

// A Site is the folder of one test, with the layout that the package comment describes.
type Site struct {
	Dir    string
	Binary string
	// User, if set, is who its commands run as.
	User *syscall.Credential
}

// Repo returns the path of the repository.
func (s Site) Repo() string { return filepath.Join(s.Dir, "repo") }

// Out returns a path in the folder that agents and gates may write.
func (s Site) Out(name string) string { return filepath.Join(s.Dir, "out", name) }

// Env returns the whole environment for commands at the site. Only PATH is inherited from the developer's environment.
func (s Site) Env() []string {
	exported, _ := os.ReadFile(filepath.Join(s.Dir, "env"))
	return append([]string{
		"PATH=" + filepath.Dir(s.Binary) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + filepath.Join(s.Dir, "home"), "TZ=UTC", "GIT_CONFIG_NOSYSTEM=1",
		"GORACE=atexit_sleep_ms=0 log_path=" + s.Out(raceReport),
	}, strings.Fields(string(exported))...)
}

// Setenv adds a variable to Env, or overrides it. The value may not contain a space.
func (s Site) Setenv(name, value string) error {
	exported, _ := os.ReadFile(filepath.Join(s.Dir, "env"))
	return s.Write("env", string(exported)+"\n"+name+"="+value)
}

// UseNATS configures an external NATS server for the log. The URL may contain a password, so it is passed in the
// environment.
func (s Site) UseNATS(url string) error {
	return errors.Join(s.Setenv("LANDFALL_NATS_URL", url), s.Configure("nats.url = '$LANDFALL_NATS_URL'"))
}

// Command returns a command that runs in the repository. The name "landfall" is the binary under test.
func (s Site) Command(name string, args ...string) *exec.Cmd {
	if name == "landfall" {
		name = s.Binary
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.Repo(), s.Env()
	if s.User != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.User}
	}
	return cmd
}

// Run runs a command in the repository, and returns its standard output.
func (s Site) Run(name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := s.Command(name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	return string(stdout), errors.Wrapf(err, "%s %s: %s%s", name, strings.Join(args, " "), stdout, &stderr)
}

// Write writes a file, at a path relative to the site.
func (s Site) Write(path, content string) error {
	path = filepath.Join(s.Dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(os.WriteFile(path, []byte(content), 0o644))
}

// Create creates the site's folders and files, keeping any that already exist, and makes the first commit.
// LANDFALL_TEST_GITCONFIG may name a file with more config for git.
func (s Site) Create() error {
	var gitConfig []byte
	if path := os.Getenv("LANDFALL_TEST_GITCONFIG"); path != "" {
		var err error
		if gitConfig, err = os.ReadFile(path); err != nil {
			return errors.WithStack(err)
		}
	}
	files := map[string]string{
		"out/.keep": "", "repo/src/.keep": "", "repo/tests/base_test.sh": "true\n",
		"home/.gitconfig": "[user]\nname = Operator\nemail = operator@example.com\n[init]\ndefaultBranch = main\n" + string(gitConfig),
		"repo/landfall.toml": fmt.Sprintf(
			"[gate]\ncommand = 'sh %[1]s/gate.sh'\nparallel = 8\n[worker]\nbridge = 'command'\ncommand = 'sh %[1]s/agent.sh'\n"+
				"[fleet]\nmin_free_mb = 1\n%s", s.Dir, s.sandboxTable()),
	}
	for _, name := range []string{"agent.sh", "gate.sh", "lib.sh"} {
		script, err := scripts.ReadFile(name)
		if err != nil {
			return errors.WithStack(err)
		}
		files[name] = string(script)
	}
	for path, content := range files {
		if _, err := os.Stat(filepath.Join(s.Dir, path)); err != nil {
			if err := s.Write(path, content); err != nil {
				return err
			}
		}
	}
	if _, err := s.Run("git", "init", "--quiet", "--template="); err != nil {
		return err
	}
	return s.Commit("Begin")
}

// Commit commits everything in the checkout.
func (s Site) Commit(message string) error {
	if _, err := s.Run("git", "add", "--all"); err != nil {
		return err
	}
	_, err := s.Run("git", "commit", "--quiet", "--allow-empty", "--message", message)
	return err
}

// Story writes a ready story with one criterion. Each field is a line of front matter, such as "depends_on: [S-1]".
func (s Site) Story(id string, fields ...string) error {
	front := strings.Join(fields, "\n")
	if !strings.Contains(front, "status:") {
		front = strings.TrimSpace("status: ready\n" + front)
	}
	return s.Write("repo/stories/"+id+".md", fmt.Sprintf(
		"---\n%s\n---\n# Story %[2]s\n\n## Goal\nAdd src/%[2]s.txt.\n\n## Acceptance criteria\n- [ ] The file exists\n", front, id))
}

// OpenSandbox lets the scripted agent and gate run under a config that `landfall init` has written.
func (s Site) OpenSandbox() error { return s.Configure(s.sandboxTable()) }

func (s Site) sandboxTable() string {
	return fmt.Sprintf("[sandbox]\nreadable = ['%[1]s']\nwritable = ['%[1]s/out']\nnetwork = '%s'\n", s.Dir, sandboxtest.Network())
}

// Configure merges lines of TOML, such as "fleet.attempts = 2", into landfall.toml.
func (s Site) Configure(lines ...string) error {
	type table = map[string]any
	text, err := os.ReadFile(filepath.Join(s.Repo(), "landfall.toml"))
	var config, changes table
	if err = errors.Join(err, toml.Unmarshal(text, &config), toml.Unmarshal([]byte(strings.Join(lines, "\n")), &changes)); err != nil {
		return err
	}
	for key, change := range changes {
		old, wasTable := config[key].(table)
		if keys, isTable := change.(table); wasTable && isTable {
			maps.Copy(old, keys)
		} else {
			config[key] = change
		}
	}
	if text, err = toml.Marshal(config); err != nil {
		return errors.WithStack(err)
	}
	return s.Write("repo/landfall.toml", string(text))
}

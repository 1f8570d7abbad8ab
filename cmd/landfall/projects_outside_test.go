//go:build outside

package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/txtar"

	"landfall/internal/fleettest"
)

func TestOutsideScripts(t *testing.T) { runScripts(t, "testdata/outside", commands{"gnupg": useGnuPG}) }

// useGnuPG gives a script a home of its own for GnuPG, with a path that is short enough for the agent's socket.
func useGnuPG(ts *testscript.TestScript, _ bool, _ []string) {
	home, err := os.MkdirTemp("/tmp", "gpg")
	ts.Check(err)
	ts.Setenv("GNUPGHOME", home)
	ts.Defer(func() {
		_ = exec.Command("gpgconf", "--homedir", home, "--kill", "gpg-agent").Run()
		_ = os.RemoveAll(home)
	})
}

func TestOutsideAGigabyteOfOutputCostsNoMemory(t *testing.T) { testHugeOutput(t, "1024") }

// TestOutsideProjects takes each project in testdata/projects from init, through doctor, to a
// delivered story, with the defaults. An archive's comment is the kind of project that init must
// find, repo/ is the project, and change/ is what the worker writes before it runs the tests itself.
// A second story writes broken/, if there is one: a fault that the first story's installed package would hide.
// The file warnings lists the checks about which doctor must warn, and toolchains the installers of what is in the home
// folder. The user is not root.
func TestOutsideProjects(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/projects/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(path)
			require.NoError(t, err)
			site := fleettest.Site{Dir: t.TempDir(), Binary: binary}
			for _, file := range archive.Files {
				require.NoError(t, site.Write(file.Name, string(file.Data)))
			}
			require.NoError(t, site.Write("worker.sh", `cp -R "$SITE/change/." . && sh "$SITE/try.sh" && commit`))
			require.NoError(t, site.Write("worker-S-2.sh", `cp -R "$SITE/broken/." . && commit`))
			require.NoError(t, site.Story("S-1"))
			require.NoError(t, site.Create())
			for _, name := range []string{"landfall.toml", "tests/base_test.sh", "src/.keep"} {
				require.NoError(t, os.Remove(filepath.Join(site.Repo(), name)))
			}
			installToolchains(t, site, strings.Fields(fileOf(archive, "toolchains"))...)
			site.User = ordinaryUser()
			require.NoError(t, giveTo(site.User, site.Dir))
			landfall := landfallWith(t, site, pytestEnv(t))
			t.Cleanup(func() { landfall("gc") }) // Go's module cache is read-only

			assert.Contains(t, landfall("init", "--json", "--command", "sh "+site.Dir+"/agent.sh"),
				`"project":"`+strings.TrimSpace(string(archive.Comment))+`"`)
			require.NoError(t, site.OpenSandbox())
			require.NoError(t, site.Commit("Add Landfall"))
			diagnosis := landfall("doctor")
			assert.Contains(t, diagnosis, "the gate turns red when the copy's code is broken")
			assert.Equal(t, fileOf(archive, "warnings"), warningsIn(diagnosis), diagnosis)
			assert.Contains(t, landfall("drive"), "1 story: 1 landed.")
			assert.Contains(t, landfall("events", "--json", "--type", "handoff"), `"ground":"failing-first"`)
			assert.NoFileExists(t, site.Out("worker-S-1-2.prompt"))
			if slices.ContainsFunc(archive.Files, func(file txtar.File) bool { return strings.HasPrefix(file.Name, "broken/") }) {
				requireRefusal(t, site, landfall)
			}
			require.NoError(t, site.Check())
		})
	}
}

// fileOf returns the text of a file in an archive, which is empty if there is no such file.
func fileOf(archive *txtar.Archive, name string) string {
	for _, file := range archive.Files {
		if file.Name == name {
			return string(file.Data)
		}
	}
	return ""
}

// warningsIn returns the names of the checks about which doctor warns, one on each line.
func warningsIn(diagnosis string) (checks string) {
	for _, match := range regexp.MustCompile(`(?m)^warning +(\S+)`).FindAllStringSubmatch(diagnosis, -1) {
		checks += match[1] + "\n"
	}
	return checks
}

// requireRefusal runs a second story in a working copy that the first has used, and checks that its broken change is
// refused. Its worker then undoes that change.
func requireRefusal(t *testing.T, site fleettest.Site, landfall func(args ...string) string) {
	t.Helper()
	require.NoError(t, site.Write("worker-S-2-2.sh", `git reset -q --hard main && echo Fixed >README.md && commit`))
	require.NoError(t, site.Configure("gate.only_labels = ['chore']"))
	require.NoError(t, site.Story("S-2", "labels: [chore]"))
	require.NoError(t, site.Commit("Add a story"))
	assert.Contains(t, landfall("drive"), "2 stories: 2 landed.")
	assert.Regexp(t, "fails with your change.*Goodbye", landfall("events", "--json", "--type", "refusal"))
}

// withToolchains returns a function that runs the binary at a site, with the developer's toolchains and their settings.
func withToolchains(t *testing.T, site fleettest.Site) func(args ...string) string {
	return landfallWith(t, site, toolchainEnv(t))
}

// toolchainEnv returns the variables with which the developer's toolchains work in a site's empty home folder.
func toolchainEnv(t *testing.T) []string {
	t.Helper()
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	settings := regexp.MustCompile(`^(PYENV_|RUSTUP_|GOROOT=)`)
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { return !settings.MatchString(pair) })
	env = append(env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup")))
	return append(env, pytestEnv(t)...)
}

// pytestEnv lets pip find pytest where the machine has it, so that the test needs no package index.
func pytestEnv(t *testing.T) []string {
	t.Helper()
	about, err := exec.Command("pytest", "--version", "--version").CombinedOutput()
	require.NoError(t, err, "%s", about)
	_, module, _ := strings.Cut(string(about), "imported from ")
	packages, _, _ := strings.Cut(module, "/pytest/__init__.py")
	return []string{"PYTHONPATH=" + packages, "PIP_NO_INDEX=1", "UV_OFFLINE=1"}
}

// landfallWith returns a function that runs the binary at a site with further variables, and returns its combined
// output.
func landfallWith(t *testing.T, site fleettest.Site, env []string) func(args ...string) string {
	return func(args ...string) string {
		t.Helper()
		cmd := site.Command("landfall", args...)
		cmd.Env = append(cmd.Env, env...)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
}

// Package lanestest sets up what the tests of the lanes share: a real git repository, and a fleet on the embedded server.
// It starts no daemon, agent or gate. The tests of a package that fleet imports must be in an external test package to use it.
package lanestest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"landfall/internal/proc"
	"landfall/internal/runner"
)

// Main runs a package's tests with a home folder of their own, and without the developer's git config.
// Call it from TestMain. It also lets the test binary act as the supervisor of confined commands.
func Main(m *testing.M) {
	proc.Main()
	runner.Main()
	home, err := isolate()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

// isolate leaves nothing of the developer's in the environment but PATH and TMPDIR, and returns the new home folder.
func isolate() (home string, err error) {
	if home, err = os.MkdirTemp("", "lanestest"); err != nil {
		return "", err
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); name != "PATH" && name != "TMPDIR" && name != "GOCOVERDIR" {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "GORACE": "atexit_sleep_ms=0"} {
		_ = os.Setenv(name, value)
	}
	return home, os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\nname = Operator\nemail = operator@example.com\n"), 0o600)
}

// Must returns a value, and panics if it comes with an error. It is for the steps of a test that only prepare its subject.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

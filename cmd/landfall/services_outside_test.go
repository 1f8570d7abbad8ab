//go:build outside

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"landfall/internal/fleettest"
)

// TestOutsideServices runs projects that need a real server on the machine's loopback. Its scripts also have:
//
//	postgres    start PostgreSQL, and set PGPORT
//	registry    start an npm registry that needs a token, and set REGISTRY, which has no scheme, and TOKEN
//	adopt       put the lines that doctor has just printed into landfall.toml
func TestOutsideServices(t *testing.T) {
	runScripts(t, "testdata/services", commands{"postgres": cmdPostgres, "registry": cmdRegistry, "adopt": cmdAdopt})
}

func cmdAdopt(ts *testscript.TestScript, _ bool, _ []string) {
	lines := regexp.MustCompile(`(?m)^ +\w+ = \[.*\]$`).FindAllString(ts.ReadFile("stdout"), -1)
	if len(lines) == 0 {
		ts.Fatalf("doctor has printed no line to add")
	}
	ts.Check(siteOf(ts).Configure(append([]string{"[sandbox]"}, lines...)...))
}

func cmdPostgres(ts *testscript.TestScript, _ bool, _ []string) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(installed) == 0 {
		ts.Fatalf("PostgreSQL is not installed: run `make tools`")
	}
	address, err := fleettest.ReservePort(ts.Defer)
	ts.Check(err)
	parent, err := os.MkdirTemp("", "landfall-postgres")
	ts.Check(err)
	ts.Defer(func() { _ = os.RemoveAll(parent) })
	data := filepath.Join(parent, "data")
	ts.Check(os.Mkdir(data, 0o700))
	ts.Check(giveTo(ordinaryUser(), data))
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(installed[0], name), args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = data, []string{"PGDATA=" + data, fmt.Sprint("PGPORT=", address.Port)}, &syscall.SysProcAttr{Credential: ordinaryUser()}
		return cmd
	}
	if output, err := command("initdb", "--no-sync", "--auth=trust", "--username=app").CombinedOutput(); err != nil {
		ts.Fatalf("initdb: %v\n%s", err, output)
	}
	server := command("postgres", "-h", "127.0.0.1", "-k", "", "-F")
	ts.Check(server.Start())
	ts.Defer(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})
	eventually(ts, func() error { return command("pg_isready", "-h", "127.0.0.1", "-U", "app").Run() })
	ts.Setenv("PGPORT", fmt.Sprint(address.Port))
}

// cmdRegistry uses the package registry of a private organisation in Gitea.
func cmdRegistry(ts *testscript.TestScript, _ bool, _ []string) {
	api := startGitea(ts)
	_, err := api.call("alice", http.MethodPost, "/orgs", `{"username": "corp", "visibility": "private"}`)
	ts.Check(err)
	ts.Setenv("REGISTRY", strings.TrimSuffix(strings.TrimPrefix(api.repoURL, "http:"), "v1")+"packages/corp/npm/")
	ts.Setenv("TOKEN", api.token("alice"))
}

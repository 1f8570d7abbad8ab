//go:build outside

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
	"landfall/internal/forge/forgetest"
)

// TestOutsideGitHubAsDescribed runs TestGitHub's scripts, and validates every request and reply against GitHub's
// OpenAPI description.
func TestOutsideGitHubAsDescribed(t *testing.T) {
	var path string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if found, _ := filepath.Glob(dir + "/../@octokit/openapi/generated/api.github.com.json"); len(found) > 0 {
			path = found[0]
		}
	}
	require.NotEmpty(t, path, "no node_modules/.bin on PATH has @octokit/openapi beside it: run `make tools`")
	description, err := forgetest.LoadDescription(path)
	require.NoError(t, err)

	for want, call := range map[string]forgetest.Call{
		"no parameter limit": {Request: httptest.NewRequest(http.MethodGet, "/?limit=1", nil), Status: http.StatusOK, Reply: []any{}},
		"no field dismissed": {Request: httptest.NewRequest(http.MethodGet, "/", nil), Status: http.StatusOK, Reply: []any{forgetest.Object{"dismissed": true}}},
		"want integer":       {Request: httptest.NewRequest(http.MethodGet, "/", nil), Status: http.StatusOK, Reply: []any{forgetest.Object{"number": "1"}}},
		"is not described":   {Request: httptest.NewRequest(http.MethodPut, "/", nil), Status: http.StatusOK},
	} {
		call.Route = "/repos/{owner}/{repo}/issues"
		assert.ErrorContains(t, description.Check(&call), want)
	}
	runScripts(t, "testdata/github", gitHubCommands(func(c *forgetest.Call) { assert.NoError(t, description.Check(c)) }))
}

// giteaSettings make Gitea listen only on loopback, and make no outgoing request.
const giteaSettings = `RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = %[1]s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
ROOT_URL = http://127.0.0.1:%[2]d/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[repository.signing]
SIGNING_FORMAT = ssh
SIGNING_KEY = %[1]s/signing.pub
SIGNING_NAME = Gitea
SIGNING_EMAIL = gitea@example.com
INITIAL_COMMIT = never
CRUD_ACTIONS = never
MERGES = always
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
`

// TestOutsideGitea runs the whole flow against a real Gitea, where `gitea start` makes the accounts alice, bot and eve, and alice's repository.
func TestOutsideGitea(t *testing.T) {
	var forges sync.Map
	of := func(ts *testscript.TestScript) forgeAPI {
		api, _ := forges.Load(ts)
		return api.(forgeAPI)
	}
	all := forgeCommands(of)
	all["gitea"] = func(ts *testscript.TestScript, _ bool, _ []string) { forges.Store(ts, startForge(ts)) }
	// merge N STYLE: alice merges a pull request. Gitea refuses while it is checking one, which it may begin at any moment.
	all["merge"] = func(ts *testscript.TestScript, _ bool, args []string) {
		eventually(ts, func() error {
			_, err := of(ts).call("alice", http.MethodPost, "/pulls/"+args[0]+"/merge", fmt.Sprintf(`{"Do": %q}`, args[1]))
			return err
		})
	}
	// signingkey LOGIN: that user registers a new key of GnuPG's, and git signs with it from now on.
	all["signingkey"] = func(ts *testscript.TestScript, _ bool, args []string) {
		useGnuPG(ts, false, nil)
		ts.Check(ts.Exec("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "Bot <"+args[0]+"@example.com>", "ed25519"))
		ts.Check(ts.Exec("git", "config", "commit.gpgSign", "true"))
		ts.Check(ts.Exec("gpg", "--armor", "--export"))
		_, err := forgeAPI{ts.Getenv("FORGE"), of(ts).token}.call("alice", http.MethodPost, "/user/gpg_keys?sudo="+args[0], fmt.Sprintf(`{"armored_public_key": %q}`, ts.ReadFile("stdout")))
		ts.Check(err)
	}
	runScripts(t, "testdata/gitea", all)
}

// startGitea starts a server with the accounts alice, bot and eve. What it returns is the root of the API.
func startGitea(ts *testscript.TestScript) forgeAPI {
	site := siteOf(ts)
	address, err := fleettest.ReservePort(ts.Defer)
	ts.Check(err)
	dir := filepath.Join(site.Dir, "gitea")
	ts.Check(site.Write("gitea/app.ini", fmt.Sprintf(giteaSettings, dir, address.Port)))
	gitea := func(args ...string) *exec.Cmd {
		cmd := exec.Command("gitea", append([]string{"--config", dir + "/app.ini"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	run := func(args ...string) string {
		out, err := gitea(args...).CombinedOutput()
		if err != nil {
			ts.Fatalf("gitea %s: %v\n%s", args[0], err, out)
		}
		return string(out)
	}
	// Without a key of its own, Gitea merges nothing into a branch that requires signed commits.
	ts.Check(ts.Exec("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/signing"))
	run("migrate")
	tokens := map[string]string{}
	for _, login := range []string{"alice", "bot", "eve"} {
		scopes := "write:repository,write:issue,read:user"
		if login == "alice" {
			scopes = "all"
		}
		output := run("admin", "user", "create", "--username", login, "--email", login+"@example.com", "--random-password", fmt.Sprint("--admin=", login == "alice"),
			"--must-change-password=false", "--access-token", "--access-token-scopes", scopes)
		_, output, _ = strings.Cut(output, "created... ")
		tokens[login] = strings.Fields(output)[0]
	}
	server := gitea("web")
	ts.Check(server.Start())
	ts.Defer(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	api := forgeAPI{fmt.Sprintf("http://%s/api/v1", address), func(login string) string { return tokens[login] }}
	eventually(ts, func() error {
		_, err := api.call("alice", http.MethodGet, "/user", "")
		return err
	})
	return api
}

// startForge starts Gitea with alice's repository, and makes it the site's forge.
func startForge(ts *testscript.TestScript) forgeAPI {
	site, api := siteOf(ts), startGitea(ts)
	address := strings.TrimSuffix(strings.TrimPrefix(api.repoURL, "http://"), "/api/v1")
	_, err := api.call("alice", http.MethodPost, "/user/repos", `{"name": "app", "default_branch": "main"}`)
	ts.Check(err)
	ts.Setenv("FORGE", api.repoURL)
	ts.Setenv("ORIGIN", fmt.Sprintf("http://%s/alice/app.git", address))
	ts.Setenv("GITHUB_TOKEN", api.token("bot"))
	ts.Check(site.Write("home/.git-credentials", fmt.Sprintf("http://bot:%s@%s\n", api.token("bot"), address)))
	ts.Check(site.Configure(`poll = "500ms"`, fmt.Sprintf("forge.url = %q", api.repoURL)))
	api.repoURL += "/repos/alice/app"
	return api
}

package lanestest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/internal/forge/forgetest"
	"landfall/lanes/fleet"
)

// NewRemoteFleet is NewFleet with the base on a remote, which is the bare repository at Repo.RemoteDir.
func NewRemoteFleet(t testing.TB, files Files, settings ...string) (*fleet.Fleet, *Repo) {
	t.Helper()
	repo := NewRepo(t, files)
	return repo.startOnRemote(settings...), repo
}

// RemoteDir returns where the remote of NewRemoteFleet and NewForgeFleet is.
func (r *Repo) RemoteDir() string { return filepath.Join(filepath.Dir(r.Root), "origin.git") }

func (r *Repo) startOnRemote(settings ...string) *fleet.Fleet {
	r.t.Helper()
	r.CommitOnBase(Files{config.FileName: Config(append([]string{"remote = 'origin'"}, settings...)...)})
	r.Sh(fmt.Sprintf("git init -q --bare --template= -b %[2]s %[1]q; git remote add origin %[1]q; git push -q origin %[2]s", r.RemoteDir(), Base))
	// An open repository does not read its git config again.
	r.Repo = Must(gitexec.Open(r.t.Context(), r.Root))
	r.t.Cleanup(r.Close)
	f := OpenFleet(r.t, r)
	require.NoError(r.t, f.Refresh(r.t.Context()))
	return f
}

// A Forge is a fake GitHub on loopback, on which Landfall is the account "bot".
type Forge struct {
	*forgetest.Server
	t testing.TB
}

// NewForgeFleet is NewRemoteFleet with a forge that serves the remote. It sets GITHUB_TOKEN, so the test cannot be parallel.
func NewForgeFleet(t testing.TB, files Files, settings ...string) (*fleet.Fleet, *Repo, Forge) {
	t.Helper()
	t.Setenv("GITHUB_TOKEN", "bot:token-of-a-test")
	repo := NewRepo(t, files)
	server := forgetest.Start(repo.RemoteDir(), nil)
	t.Cleanup(server.Close)
	address := []string{"forge.url = '" + server.URL + "'", "forge.repo = '" + forgetest.Repo + "'"}
	return repo.startOnRemote(append(address, settings...)...), repo, Forge{server, t}
}

// Do sends a request as a person, with a JSON body, to a path of the repository such as "/issues". It returns the reply.
func (f Forge) Do(login, method, path, body string) string {
	f.t.Helper()
	request := Must(http.NewRequestWithContext(f.t.Context(), method, f.URL+"/repos/"+forgetest.Repo+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+login)
	response, err := f.Client().Do(request)
	require.NoError(f.t, err)
	defer func() { _ = response.Body.Close() }()
	reply := string(Must(io.ReadAll(response.Body)))
	require.Less(f.t, response.StatusCode, http.StatusMultipleChoices, reply)
	return reply
}

// List returns the objects at a path of the repository, such as "/pulls".
func (f Forge) List(path string) (found []forgetest.Object) {
	f.t.Helper()
	require.NoError(f.t, json.Unmarshal([]byte(f.Do("alice", http.MethodGet, path, "")), &found))
	return found
}

package gitexec

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestARemotesFailuresAreClassified(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("HOME", t.TempDir())
	for status, want := range map[int]struct{ fetch, push error }{
		http.StatusUnauthorized: {ErrDenied, ErrDenied},
		http.StatusForbidden:    {ErrDenied, ErrForbidden},
		http.StatusBadGateway:   {ErrUnreachable, ErrUnreachable},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(status)
		}))
		t.Cleanup(server.Close)
		ctx := t.Context()
		repo, err := Init(ctx, t.TempDir(), "main")
		require.NoError(t, err)
		t.Cleanup(repo.Close)
		_, err = repo.git(ctx, "remote", "add", "origin", server.URL+"/a/b.git")
		require.NoError(t, err)
		commit, err := repo.CommitAll(ctx, "Begin")
		require.NoError(t, err)

		_, err = repo.Remote("origin").Fetch(ctx, "main")
		assert.ErrorIs(t, err, want.fetch, status)
		assert.ErrorIs(t, repo.Remote("origin").SwapBranch(ctx, "main", "", commit), want.push, status)
	}
}

// slowRemote returns a remote whose pushes first run a script, and a commit to push to it.
func slowRemote(t *testing.T, script string) (Remote, events.SHA) {
	t.Setenv("GIT_CONFIG_GLOBAL", "/dev/null")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	ctx, origin := t.Context(), t.TempDir()
	repo, err := Init(ctx, t.TempDir(), "main")
	require.NoError(t, err)
	t.Cleanup(repo.Close)
	for _, args := range [][]string{
		{"clone", "--quiet", "--bare", ".", origin},
		{"remote", "add", "origin", origin},
		{"config", "remote.origin.receivepack", script + "; git-receive-pack"},
		{"config", "remote.origin.uploadpack", script + "; git-upload-pack"},
	} {
		_, err = repo.git(ctx, args...)
		require.NoError(t, err)
	}
	commit, err := repo.CommitAll(ctx, "Begin")
	require.NoError(t, err)
	return repo.Remote("origin"), commit
}

func TestAnIdleRemoteTimesOut(t *testing.T) {
	remote, commit := slowRemote(t, "sleep 600")
	remote = remote.WithIdleTimeout(idleCheckInterval)
	_, listErr := remote.Fetch(t.Context(), "main")
	for _, err := range []error{listErr, remote.FetchCommits(t.Context(), events.SHA(strings.Repeat("1", len(commit)))), remote.SwapBranch(t.Context(), "main", "", commit)} {
		assert.ErrorIs(t, err, ErrIdleTimeout)
		assert.ErrorIs(t, err, ErrUnreachable)
		assert.ErrorContains(t, err, "no answer for 100ms")
	}
}

func TestARemoteThatShowsProgressIsWaitedFor(t *testing.T) {
	remote, commit := slowRemote(t, "for i in $(seq 30); do echo busy >&2; sleep 0.1; done")
	assert.NoError(t, remote.WithIdleTimeout(2*time.Second).SwapBranch(t.Context(), "main", "", commit))
}

func TestProgressMetersStayOutOfAFailure(t *testing.T) {
	said := &progressFilter{rest: prefixWriter{limit: maxStderr}}
	_, _ = io.WriteString(said, "Enumerating objects: 5, done.\n"+strings.Repeat("Writing objects:  50% (1/2)\r", maxStderr)+
		"Total 3 (delta 0), reused 0\nremote: Resolving deltas: 100% (1/1), done.\nremote: too large\n")
	assert.Equal(t, "remote: too large\n", string(said.rest.kept))
}

// refusingRemote gives the fixture a remote that answers every request with that status and body.
func refusingRemote(t *testing.T, f *fixture, status int, body string) Remote {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}))
	t.Cleanup(server.Close)
	f.sh("git remote add origin " + server.URL + "/a.git")
	return openFixture(t, f.Root).Remote("origin") // The config is read once.
}

func TestAPushThatIsTooLargeIsForbidden(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	remote := refusingRemote(t, f, http.StatusRequestEntityTooLarge, "")
	assert.ErrorIs(t, remote.SetRefs(t.Context(), map[Ref]events.SHA{"refs/landfall/probe": f.trunkTip()}), ErrForbidden)
}

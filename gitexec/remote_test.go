package gitexec

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARemoteSaysWhoseFailureItIs(t *testing.T) {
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
		assert.ErrorIs(t, repo.Remote("origin").Swap(ctx, "main", "", commit), want.push, status)
	}
}

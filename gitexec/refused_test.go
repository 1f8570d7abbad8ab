package gitexec

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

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

package lanestest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/broker"
)

// Copy returns a copy of the repository, with its log, for another test to damage. Its fleets must have been closed.
func (r *Repo) Copy(t testing.TB) *Repo {
	t.Helper()
	root := filepath.Join(t.TempDir(), filepath.Base(r.Root))
	require.NoError(t, exec.Command("cp", "-Rp", r.Root, root).Run())
	repo, err := gitexec.Open(t.Context(), root)
	require.NoError(t, err)
	t.Cleanup(repo.Close)
	return &Repo{Repo: repo, First: r.First, t: t}
}

// InStore gives use direct access to the embedded store in a folder, such as fleet.Dir.
func InStore(t testing.TB, dir string, use func(jetstream.JetStream)) {
	t.Helper()
	conn, err := broker.Connect(t.Context(), broker.Options{Dir: dir})
	require.NoError(t, err)
	defer conn.Close()
	use(Must(jetstream.New(conn.NATS())))
}

// ReplaceEvents replaces the stored events of the project "repo", as a broken disk or a person might. It does not fix their hashes.
func ReplaceEvents(t testing.TB, dir string, all []events.Event) {
	t.Helper()
	InStore(t, dir, func(js jetstream.JetStream) {
		const name, subjects = "landfall-events-repo", "landfall.repo.events."
		require.NoError(t, js.DeleteStream(t.Context(), name))
		Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{subjects + "*"}}))
		for _, e := range all {
			Must(js.Publish(t.Context(), subjects+string(e.Type()), Must(events.Encode(e))))
		}
	})
}

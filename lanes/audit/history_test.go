package audit_test

import (
	"os"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/broker"
	"landfall/internal/clock"
	"landfall/lanes/audit"
	"landfall/lanes/fleet"
	"landfall/lanes/jobs/jobstest"
	"landfall/lanes/lanestest"
	"landfall/lanes/trailer"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// A history is a repository in which real jobs have landed S-1 and then S-2.
type history struct {
	*lanestest.Repo
	t *testing.T
	// events are what the log held before any test changed it.
	events []events.Event
}

// TestAudit makes one history, since that is slow. A subtest that changes it works on a copy.
func TestAudit(t *testing.T) {
	f, repo := lanestest.NewFleet(t, lanestest.Files{
		"stories/S-1.md": lanestest.Story("First"),
		"stories/S-2.md": lanestest.Story("Second", "depends_on: [S-1]"),
		"stories/S-3.md": lanestest.Story("Third", "status: draft"),
	}, jobstest.Settings()...)
	jobstest.RunUntilIdle(t, f)
	h := history{repo, t, lanestest.EventsAfter(t, f, events.Head{})}
	require.Len(t, lanestest.OfType[events.Applied](h.events), 2)

	for name, test := range readOnlyTests {
		t.Run(name, func(t *testing.T) { test(t, f, h) })
	}
	require.Equal(t, h.events[len(h.events)-1].Head(), lanestest.Must(f.Log.RecordedHead()), "an audit appends nothing")
	f.Close()
	for name, test := range tamperingTests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, history{repo.Copy(t), t, slices.Clone(h.events)})
		})
	}
}

// nth returns the nth event, from 1, whose payload is a T.
func nth[T events.Data](h history, n int) (events.Seq, T) {
	e := lanestest.OfType[T](h.events)[n-1]
	return e.Seq, e.Data.(T)
}

// landing returns the commit that landed the nth story.
func (h history) landing(n int) events.SHA {
	_, applied := nth[events.Applied](h, n)
	return applied.Commit
}

// headNamedBy returns the event that a commit's trailer names.
func (h history) headNamedBy(commit events.SHA) events.Seq {
	return trailer.LogHeadOf(lanestest.Must(h.Commit(h.t.Context(), commit))).Head.Seq
}

func (h history) dir() string { return fleet.Dir(h.Repo.Repo) }

// rewriteLog stores events with a valid chain of hashes, and deletes the head file, so that only git can show the change.
func (h history) rewriteLog(all []events.Event) {
	var prev events.Digest
	for i := range all {
		all[i].Prev = prev
		prev = events.DigestOf(lanestest.Must(events.Encode(all[i])))
	}
	lanestest.ReplaceEvents(h.t, h.dir(), all)
	require.NoError(h.t, os.Remove(broker.HeadFile(h.dir())))
}

func (h history) deleteBlob(digest events.Digest) {
	lanestest.InStore(h.t, h.dir(), func(js jetstream.JetStream) {
		blobs := lanestest.Must(js.ObjectStore(h.t.Context(), "landfall-blobs-repo"))
		require.NoError(h.t, blobs.Delete(h.t.Context(), string(digest)))
	})
}

// verify does not fold the log, which may be damaged.
func (h history) verify() audit.Findings {
	h.t.Helper()
	f := lanestest.Must(fleet.Connect(h.t.Context(), h.Repo.Repo, clock.Clock{}))
	defer f.Close()
	found, err := audit.Verify(h.t.Context(), f)
	require.NoError(h.t, err)
	return found
}

// requireFirst checks the first of some findings.
func requireFirst(t *testing.T, found []audit.Finding, kind audit.FindingKind, seq events.Seq, says string) {
	t.Helper()
	require.NotEmpty(t, found)
	require.Equal(t, kind, found[0].Kind, found)
	require.Equal(t, seq, found[0].Seq, found)
	require.Contains(t, found[0].Message, says)
}

package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest"
	"landfall/projections"
)

// A testSite is a fleettest.Site for tests that are written in Go because a script cannot express them. Its methods
// fail the test instead of returning errors.
type testSite struct {
	fleettest.Site
	t testing.TB
}

func newTestSite(t testing.TB) testSite {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	site := testSite{fleettest.Site{Dir: dir, Binary: binary}, t}
	require.NoError(t, site.Create())
	return site
}

// checkAtEnd runs Check as a test cleanup. Cleanups run in reverse order, so processes started after this call have
// been stopped by then, and servers started before it are still up.
func (s testSite) checkAtEnd() { s.t.Cleanup(func() { assert.NoError(s.t, s.Check()) }) }

func (s testSite) write(path, content string) { require.NoError(s.t, s.Write(path, content)) }

func (s testSite) landfall(args ...string) string {
	s.t.Helper()
	return s.mustRun("landfall", args...)
}

func (s testSite) mustRun(name string, args ...string) string {
	s.t.Helper()
	out, err := s.Run(name, args...)
	require.NoError(s.t, err)
	return out
}

// queue commits ready stories.
func (s testSite) queue(ids ...string) {
	for _, id := range ids {
		require.NoError(s.t, s.Story(id))
	}
	require.NoError(s.t, s.Commit("Queue stories"))
}

func (s testSite) status() (status projections.Status) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.mustRun("landfall", "status", "--json")), &status))
	return status
}

func (s testSite) storyStates() map[events.StoryID]projections.StoryState {
	states := map[events.StoryID]projections.StoryState{}
	for _, st := range s.status().Stories {
		states[st.ID] = st.State
	}
	return states
}

// await polls until a condition holds, and fails the test after waitTimeout.
func (s testSite) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			history, _ := s.Run("landfall", "events")
			s.t.Fatalf("still waiting for %s:\n%s", what, history)
		}
	}
}

// stateFile returns a path in the repository's .git/landfall folder.
func (s testSite) stateFile(name string) string {
	return filepath.Join(s.Repo(), ".git", "landfall", name)
}

// checkLandedOnce checks that each story has exactly one landing commit, and then runs Check.
func (s testSite) checkLandedOnce(ids ...string) {
	s.t.Helper()
	subjects := s.mustRun("git", "log", "--first-parent", "--format=%s")
	for _, id := range ids {
		assert.Equal(s.t, 1, strings.Count(subjects, "Land "+id+":"), "%s in\n%s", id, subjects)
	}
	require.NoError(s.t, s.Check())
}

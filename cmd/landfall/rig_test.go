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

// A rig is a site that a Go test drives, where a script could not. A failure ends the test.
type rig struct {
	fleettest.Site
	t testing.TB
}

func newRig(t testing.TB) rig {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	r := rig{fleettest.Site{Dir: dir, Binary: binary}, t}
	require.NoError(t, r.Lay())
	return r
}

// checkAtEnd checks the promises when the test ends: after what is started later has been stopped, and while what was started earlier still serves.
func (r rig) checkAtEnd() { r.t.Cleanup(func() { assert.NoError(r.t, r.Check()) }) }

func (r rig) write(path, content string) { require.NoError(r.t, r.Write(path, content)) }

func (r rig) landfall(args ...string) string {
	r.t.Helper()
	return r.must("landfall", args...)
}

func (r rig) must(name string, args ...string) string {
	r.t.Helper()
	out, err := r.Run(name, args...)
	require.NoError(r.t, err)
	return out
}

// queue commits ready stories.
func (r rig) queue(ids ...string) {
	for _, id := range ids {
		require.NoError(r.t, r.Story(id))
	}
	require.NoError(r.t, r.Commit("Queue stories"))
}

func (r rig) status() (status projections.Status) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.must("landfall", "status", "--json")), &status))
	return status
}

func (r rig) states() map[events.StoryID]projections.StoryState {
	states := map[events.StoryID]projections.StoryState{}
	for _, st := range r.status().Stories {
		states[st.ID] = st.State
	}
	return states
}

// await polls until something holds that another process brings about.
func (r rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			history, _ := r.Run("landfall", "events")
			r.t.Fatalf("still waiting for %s:\n%s", what, history)
		}
	}
}

func (r rig) private(name string) string { return filepath.Join(r.Repo(), ".git", "landfall", name) }

// landsOnce checks that the fleet goes on, and that each story has one landing.
func (r rig) landsOnce(ids ...string) {
	r.t.Helper()
	subjects := r.must("git", "log", "--first-parent", "--format=%s")
	for _, id := range ids {
		assert.Equal(r.t, 1, strings.Count(subjects, "Land "+id+":"), "%s in\n%s", id, subjects)
	}
	require.NoError(r.t, r.Check())
}

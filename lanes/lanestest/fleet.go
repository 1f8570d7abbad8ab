package lanestest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/internal/sandbox/sandboxtest"
	"landfall/lanes/fleet"
)

// Config returns a valid landfall.toml with some settings, each a line such as "gate.build = 'make'".
// Unless those say otherwise, the gate and the agent are commands that do nothing.
func Config(settings ...string) string {
	lines := slices.Clone(settings)
	for _, line := range []string{
		"base = '" + Base + "'", "gate.command = 'true'", "worker.command = 'true'", "fleet.min_free_mb = 0",
		"sandbox.network = '" + string(sandboxtest.Network()) + "'",
	} {
		key, _, _ := strings.Cut(line, "=")
		if !slices.ContainsFunc(settings, func(setting string) bool { return strings.HasPrefix(setting, key) }) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// Story returns the file of a ready story with one criterion. Each field is a line of front matter, such as "labels: [docs]".
func Story(title string, fields ...string) string {
	front := strings.Join(fields, "\n")
	if !strings.Contains(front, "status:") {
		front = strings.TrimSpace("status: ready\n" + front)
	}
	return fmt.Sprintf("---\n%s\n---\n# %s\n\n## Goal\nDo it.\n\n## Acceptance criteria\n- [ ] It is done\n", front, title)
}

// NewFleet returns a new repository with these files and a Config with these settings. Its fleet has recorded the policy and observed the base.
func NewFleet(t testing.TB, files Files, settings ...string) (*fleet.Fleet, *Repo) {
	t.Helper()
	all := Files{config.FileName: Config(settings...)}
	maps.Copy(all, files)
	repo := NewRepo(t, all)
	f := OpenFleet(t, repo)
	Must(f.RecordPolicy(t.Context()))
	Must(f.Observe(t.Context()))
	return f, repo
}

// OpenFleet opens a repository's fleet, and appends nothing. The fleet is closed when the test ends.
func OpenFleet(t testing.TB, repo *Repo) *fleet.Fleet {
	t.Helper()
	f, err := fleet.Open(t.Context(), repo.Repo, clock.Clock{})
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f
}

// EventsAfter returns the events of a fleet's log that follow head. The zero head gives all of them.
func EventsAfter(t testing.TB, f *fleet.Fleet, head events.Head) (found []events.Event) {
	t.Helper()
	require.NoError(t, f.Log.Read(t.Context(), head, func(e events.Event) error {
		found = append(found, e)
		return nil
	}))
	return found
}

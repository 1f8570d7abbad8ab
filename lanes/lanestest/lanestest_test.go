package lanestest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

func TestMain(m *testing.M) { Main(m) }

func TestNewFleetHasItsPolicyAndItsStories(t *testing.T) {
	f, repo := NewFleet(t, Files{"stories/S-1.md": Story("First")}, "gate.command = 'make test'")

	assert.Equal(t, "make test", f.Ledger.Policy().Gate.Command)
	assert.Equal(t, repo.First, f.Ledger.BaseCommit())
	assert.Equal(t, events.StatusReady, ledger.Read(f.Ledger, func(s *projections.State) events.Status { return s.Story("S-1").Card().Status }))
	assert.Len(t, EventsAfter(t, f, events.Head{}), 3)
}

func TestOnlyCommitOnBaseMovesTheBase(t *testing.T) {
	repo := NewRepo(t, Files{"a": "1", "b": "1"})

	side := repo.CommitOn(repo.First, Files{"a": "2"}, Files{"b": ""})
	assert.Equal(t, Files{"a": "2"}, repo.FilesAt(side))
	assert.Equal(t, repo.First, repo.Tip())

	second := repo.CommitOnBase(Files{"a": "", "c/d": "3"})
	assert.Equal(t, Files{"b": "1", "c/d": "3"}, repo.FilesAt(second))
	assert.Equal(t, string(second), repo.Sh("git rev-parse main"))
}

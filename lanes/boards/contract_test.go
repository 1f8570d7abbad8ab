package boards_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/message"
	"landfall/lanes/boards"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/projections"
	"landfall/projections/explain"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// A fixture is a fleet with an empty board of some kind.
type fixture struct {
	t     *testing.T
	fleet *fleet.Fleet
	repo  *lanestest.Repo
	board boards.Board
}

// TestContract runs the same tests on every kind of board. Add a new kind to this table.
func TestContract(t *testing.T) {
	for kind, open := range map[events.BoardKind]func(*testing.T) (*fleet.Fleet, *lanestest.Repo){
		events.BoardMarkdown: func(t *testing.T) (*fleet.Fleet, *lanestest.Repo) { return lanestest.NewFleet(t, nil) },
		events.BoardBacklog: func(t *testing.T) (*fleet.Fleet, *lanestest.Repo) {
			const settings = "statuses: [To Do, Ready, In Progress, Done]\n"
			return lanestest.NewFleet(t, lanestest.Files{"backlog/config.yml": settings}, "board.kind = 'backlog'")
		},
		events.BoardGitHub: func(t *testing.T) (*fleet.Fleet, *lanestest.Repo) {
			f, repo, _ := lanestest.NewForgeFleet(t, lanestest.Files{"code": "1"}, "board.kind = 'github'")
			return f, repo
		},
	} {
		for name, test := range map[string]func(fixture){
			"a story is added, queued and marked done": testLifeOfAStory,
			"a plan's stories are created as drafts":   testPlannedStories,
		} {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				f, repo := open(t)
				test(fixture{t, f, repo, f.Board(new(f.Ledger.Policy()))})
			})
		}
	}
}

func (x fixture) editor() boards.Editor { return lanestest.Must(x.board.Edit(x.t.Context())) }

// observed returns a story's card after the board has been read again.
func (x fixture) observed(id events.StoryID) events.Card {
	lanestest.Must(x.fleet.Observe(x.t.Context()))
	return lanestest.CardOf(x.fleet.Ledger, id)
}

func (x fixture) train(entries ...projections.TrainEntry) projections.TrainInput {
	l := x.fleet.Ledger
	return projections.TrainInput{Tip: events.Tip{Commit: l.BaseCommit()}, Entries: entries, Log: l.LogID(), Head: l.Head()}
}

// commit is a boards.CommitFunc.
func (x fixture) commit(draft message.Draft, edits boards.Edits) (events.SHA, error) {
	ctx, tip := x.t.Context(), x.repo.Tip()
	commit := lanestest.Must(x.repo.CommitTree(ctx, lanestest.Must(x.repo.EditTree(ctx, tip, edits)), draft.Subject, tip))
	return commit, x.repo.SwapBranch(ctx, lanestest.Base, tip, commit)
}

func testLifeOfAStory(x fixture) {
	t, ctx := x.t, x.t.Context()
	contract := events.Contract{Title: "Greet", Goal: "Say hello.", Criteria: []string{"It greets"}}
	draft := lanestest.Must(x.editor().Add(ctx, events.Card{Status: events.StatusDraft, Contract: contract}))
	assert.Equal(t, events.StatusDraft, draft.Status)
	assert.Empty(t, draft.Defects)

	describe := x.fleet.Commits(new(x.fleet.Ledger.Policy()), nil).Message
	_, err := x.editor().Queue(ctx, []events.StoryID{draft.ID, "99"}, describe)
	require.Error(t, err)
	assert.NotEqual(t, events.StatusReady, x.observed(draft.ID).Status, "if one story cannot be queued, none is")

	queued := lanestest.Must(x.editor().Queue(ctx, []events.StoryID{draft.ID}, describe))
	ready := x.observed(queued[0].ID)
	assert.Equal(t, events.StatusReady, ready.Status)
	assert.Equal(t, contract.Digest(), ready.Digest())
	tip := x.fleet.Ledger.BaseCommit()
	cards, removed, err := x.board.Changes(ctx, tip, tip)
	require.NoError(t, err)
	assert.Empty(t, cards)
	assert.Empty(t, removed)

	// A board either marks the story done in the train's own commits, or says why that is left for ApplyUpdates.
	landing := x.repo.CommitOn(tip, lanestest.Files{"code": "2"})
	cars := []events.Car{{Story: ready.ID, Commit: landing}}
	edits := lanestest.Must(x.board.AddToTrain(ctx, x.train(projections.TrainEntry{Story: ready.ID, Path: ready.Path, Status: events.StatusDone}), cars))
	top := lanestest.Must(x.repo.EditTree(ctx, landing, edits[0]))
	if cars[0].BoardError == "" {
		inTrain, _, err := x.board.Changes(ctx, landing, top)
		require.NoError(t, err)
		assert.Equal(t, []events.Card{*cars[0].Card}, inTrain)
		assert.Equal(t, events.StatusDone, cars[0].Card.Status)
	} else {
		assert.Nil(t, cars[0].Card)
	}
	gated := func(commit events.SHA) events.SHA {
		return lanestest.Must(x.repo.TreeWithout(ctx, commit, x.board.Scope()))
	}
	assert.Equal(t, gated(landing), gated(top))
	assert.Equal(t, events.StatusReady, x.observed(ready.ID).Status, "nothing shows before the train has landed")

	advanced, err := x.board.ApplyUpdates(ctx, tip, []projections.PendingUpdate{
		{Story: "99", Path: "missing.md", Status: events.StatusDone},
		{Story: ready.ID, Path: ready.Path, Status: events.StatusDone},
	}, x.commit)
	require.Error(t, err)
	assert.Equal(t, []events.StoryID{ready.ID}, advanced.Stories, "an update that fails does not stop the others")
	assert.Equal(t, events.StatusDone, x.observed(ready.ID).Status)
}

func testPlannedStories(x fixture) {
	t, ctx, tip := x.t, x.t.Context(), x.fleet.Ledger.BaseCommit()
	plan := explain.PlanDetail{PlanView: projections.PlanView{ID: "P-1", Events: []events.Seq{1}}, Planned: []events.PlannedStory{
		{Title: "Parse", Goal: "Parse it.", Criteria: []string{"It parses"}},
		{Title: "Print", Goal: "Print it.", Criteria: []string{"It prints"}, DependsOn: []int{1}},
	}}
	plan.Stories = lanestest.Must(x.board.FreeIDs(ctx, tip, 2))
	preview := lanestest.Must(x.board.Preview(ctx, tip, plan.Cards(plan.Stories)))
	assert.False(t, lanestest.Must(x.fleet.Observe(ctx)), "a preview writes nothing")

	ids, _, err := x.board.CreatePlanned(ctx, tip, plan, x.commit)
	require.NoError(t, err)
	require.Len(t, ids, 2)
	for i, id := range ids {
		card := x.observed(id)
		assert.Equal(t, events.StatusDraft, card.Status)
		assert.Equal(t, preview[i].Contract, card.Contract)
	}
	assert.Equal(t, ids[:1], x.observed(ids[1]).DependsOn)
	assert.NotContains(t, ids, lanestest.Must(x.board.FreeIDs(ctx, x.fleet.Ledger.BaseCommit(), 1))[0])
}

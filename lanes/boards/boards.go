// Package boards connects a fleet to the place where its stories live: files on the base branch, or a forge's issues.
// Everything that differs between those is behind the Board interface. The formats themselves are in internal/board and internal/forge.
package boards

import (
	"context"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/forge"
	"landfall/internal/message"
	"landfall/lanes/ledger"
	"landfall/lanes/refstore"
	"landfall/projections"
	"landfall/projections/explain"
)

// A Board is the place where a fleet's stories live.
type Board interface {
	// Scope returns the files of the repository that belong to the board and not to the product.
	Scope() gitexec.Scope
	// Location says where the stories are, for a message.
	Location() string
	// Format returns the board's layout and status names as they are at a commit.
	Format(ctx context.Context, commit events.SHA) (*board.Board, error)
	// Changes returns how the board differs from the log's copy, now that the base has moved from since to commit.
	// With an empty since, it reads the whole board.
	Changes(ctx context.Context, since, commit events.SHA) (cards []events.Card, removed []string, err error)

	// AddToTrain fills in what landing a train does to each story's card, and returns the edits to files that go with each.
	AddToTrain(ctx context.Context, train projections.TrainInput, cars []events.Car) ([]Edits, error)
	// ApplyUpdates writes as many as it can of the statuses that could not go with their train, and says why the rest failed.
	// If that takes a commit on tip, it makes it with commit.
	ApplyUpdates(ctx context.Context, tip events.SHA, updates []projections.PendingUpdate, commit CommitFunc) (events.BoardAdvanced, error)
	// MarkPaused shows which stories are paused, if the board has a way to.
	MarkPaused(ctx context.Context, paused []events.StoryID) error
	// Issue returns the number of the forge's issue in which a story is discussed, or 0.
	Issue(id events.StoryID) int

	// Edit opens the board for a person to add and queue stories.
	Edit(ctx context.Context) (Editor, error)
	// FreeIDs returns n ids that no story has had, and that no story in the operator's checkout is about to have.
	FreeIDs(ctx context.Context, tip events.SHA, n int) ([]events.StoryID, error)
	// Preview returns new stories as the board would read them back.
	Preview(ctx context.Context, tip events.SHA, cards []events.Card) ([]events.Card, error)
	// CreatePlanned adds a plan's stories as drafts, and returns their ids. If that takes a commit, it makes it with commit.
	CreatePlanned(ctx context.Context, tip events.SHA, plan explain.PlanDetail, commit CommitFunc) ([]events.StoryID, events.SHA, error)
	// FindPlanned returns the stories, if any, that were created for a plan by events which a restore has lost, and the commit that did it.
	FindPlanned(ctx context.Context, plan projections.PlanView) ([]events.StoryID, events.SHA, error)
}

// An Editor is a board that a person writes to.
type Editor interface {
	// Priority returns the priority that the board calls name.
	Priority(name string) (events.Priority, error)
	// Add writes a new story as a draft, and returns it as it reads back.
	Add(ctx context.Context, card events.Card) (events.Card, error)
	// Queue marks stories ready. If one of them cannot be, none is touched. If that takes a commit, describe gives its message.
	Queue(ctx context.Context, ids []events.StoryID, describe MessageFunc) ([]events.Card, error)
	// DescribeQueued completes "the story is", for one that Queue has marked.
	DescribeQueued() string
}

// Edits are new entries for files of the board. The zero entry deletes a file.
type Edits = map[string]gitexec.Entry

// A CommitFunc puts edits on the base in one commit.
type CommitFunc func(message.Draft, Edits) (events.SHA, error)

// A MessageFunc returns the whole message for a commit on top of tip.
type MessageFunc func(ctx context.Context, tip events.SHA, draft message.Draft, trailers ...string) (string, error)

// Options are the parts of a fleet that a board works with.
type Options struct {
	Policy *events.Policy
	Repo   *gitexec.Repo
	Refs   *refstore.Stores
	Log    *log.Log
	Ledger *ledger.Ledger
	// LockDir is a private folder for lock files.
	LockDir string
	// Forge returns the client of the policy's forge.
	Forge func(context.Context, *events.Policy) (*forge.Client, error)
	// Evidence returns what a comment on the forge says about a story's candidate.
	Evidence func(context.Context, *events.Policy, events.StoryID) (forge.Evidence, error)
	// PreviewState returns the state as it would be if the base were observed now.
	PreviewState func(context.Context) (*projections.State, error)
}

// New returns the board that a policy names.
func New(o Options) Board {
	if o.Policy.Board.OnForge() {
		return issueBoard{o}
	}
	return fileBoard{o}
}

// Scope is Board.Scope, which depends only on the policy.
func Scope(p *events.Policy) gitexec.Scope { return New(Options{Policy: p}).Scope() }

// TipOf pairs a commit with its tree minus the board's files. The gate's results are keyed by that tree, so an edit to a story needs no new run.
func TipOf(ctx context.Context, repo *gitexec.Repo, p *events.Policy, commit events.SHA) (events.Tip, error) {
	tree, err := repo.TreeWithout(ctx, commit, Scope(p))
	return events.Tip{Commit: commit, Tree: tree}, err
}

// NextIDs returns the n ids that follow those that are taken.
func NextIDs(format *board.Board, taken []events.StoryID, n int) []events.StoryID {
	for range n {
		taken = append(taken, format.NextID(taken))
	}
	return taken[len(taken)-n:]
}

// render returns the files of new stories, and the stories as those files read back.
func render(format *board.Board, cards []events.Card) (read []events.Card, files map[string][]byte, err error) {
	files = make(map[string][]byte, len(cards))
	for _, card := range cards {
		edit, err := format.Write(card)
		if err != nil {
			return nil, nil, err
		}
		card, _ = format.Read(edit.Path, edit.Content)
		read, files[edit.Path] = append(read, card), edit.Content
	}
	return read, files, nil
}

// storyIDs returns the id of every story that the log knows, including those that have left the board.
func storyIDs(s *projections.State) (ids []events.StoryID) {
	for _, st := range s.Stories {
		ids = append(ids, st.ID)
	}
	return ids
}

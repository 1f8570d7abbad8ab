package lanes

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/crashpoint"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

// maxBoardFiles bounds the board.
const maxBoardFiles = 200_000

// A boardStore is where the board lives: in files on the base, or in the issues of a forge.
type boardStore interface {
	// changes returns how the board differs from the log's, now that the base is at commit. Without since, every file is read.
	changes(ctx context.Context, since, commit events.SHA) (cards []events.Card, removed []string, err error)
	// ride fills in what a swap does for each car's card, and returns the commit to swap to.
	ride(ctx context.Context, d projections.TrainInput, cars []events.Car) (events.SHA, error)
	// pay gives the board what it can of what it is owed, and says why the rest failed.
	pay(ctx context.Context, d projections.TrainInput, debts []projections.PendingUpdate) (events.BoardAdvanced, error)
}

func (f *Fleet) boardStore(p *events.Policy) boardStore {
	if p.Board.OnForge() {
		return issueBoard{f, p}
	}
	return fileBoard{f, p}
}

// A fileBoard is a board that lives on the base.
type fileBoard struct {
	*Fleet
	policy *events.Policy
}

// BoardScope returns the files that belong to the board and not to the product.
func BoardScope(p *events.Policy) gitexec.Scope {
	if p.Board.OnForge() {
		return gitexec.Scope{}
	}
	dir, suffixes := board.Files(p.Board)
	return gitexec.Scope{Dir: dir, Suffixes: suffixes}
}

// Board returns the board's layout and words as they are at a commit.
func (f *Fleet) Board(ctx context.Context, p *events.Policy, commit events.SHA) (*board.Board, error) {
	if p.Board.OnForge() {
		return board.ForIssues(), nil
	}
	var settings []byte
	if path := board.SettingsPath(p.Board); path != "" {
		var err error
		if settings, err = f.Repo.ReadFile(ctx, commit, path, board.MaxStorySize); err != nil && !errors.Is(err, gitexec.ErrNotFound) {
			return nil, err
		}
	}
	return board.New(p.Board, settings)
}

// changes reads the board files that differ between two commits, or all of them if the board's settings do.
func (f fileBoard) changes(ctx context.Context, since, commit events.SHA) (cards []events.Card, removed []string, err error) {
	if since == commit {
		return nil, nil, nil
	}
	p := f.policy
	changes, err := f.Repo.ChangesIn(ctx, since, commit, BoardScope(p))
	if err != nil {
		return nil, nil, err
	}
	if len(changes) > maxBoardFiles {
		return nil, nil, errors.WithHint(errors.Newf("the board has %d files, and the limit is %d", len(changes), maxBoardFiles),
			"move finished stories out of "+p.Board.Path)
	}
	if since != "" && slices.ContainsFunc(changes, func(c gitexec.Change) bool { return c.Path == board.SettingsPath(p.Board) }) {
		return f.changes(ctx, "", commit)
	}
	b, err := f.Board(ctx, p, commit)
	if err != nil {
		return nil, nil, err
	}
	read := make(map[string]bool, len(changes))
	var paths []string
	var blobs []events.SHA
	for _, change := range changes {
		if read[change.Path] = false; change.New.SHA != "" && change.New.Mode != gitexec.ModeSubmodule && b.MayBeStory(change.Path) {
			paths, blobs = append(paths, change.Path), append(blobs, change.New.SHA)
		}
	}
	err = f.Repo.ReadBlobs(ctx, blobs, board.MaxStorySize, func(i int, content []byte, tooLarge bool) {
		if tooLarge {
			cards, read[paths[i]] = append(cards, board.TooLarge(paths[i])), true
		} else if card, ok := b.Read(paths[i], content); ok {
			cards, read[paths[i]] = append(cards, card), true
		}
	})
	if err != nil {
		return nil, nil, err
	}
	for _, path := range ledger.Read(f.Ledger, (*projections.State).BoardPaths) {
		if isCard, changed := read[path]; !isCard && (changed || since == "") {
			removed = append(removed, path)
		}
	}
	return cards, removed, nil
}

// ride puts the board's commit on top of the cars, so that one swap lands the
// stories and closes them, and no crash can come between the two.
func (f fileBoard) ride(ctx context.Context, d projections.TrainInput, cars []events.Car) (events.SHA, error) {
	debts := make([]projections.PendingUpdate, len(cars))
	for i, p := range d.Entries {
		debts[i] = projections.PendingUpdate{Story: p.Story, Path: p.Path, Status: p.Status}
	}
	commit, advances, err := f.advance(ctx, d, cars[len(cars)-1].Commit, debts)
	for i, advance := range advances {
		if cars[i].Card = advance.card; advance.err != nil {
			cars[i].BoardError = faultMessage(advance.err)
		}
	}
	return commit, err
}

func (f fileBoard) pay(ctx context.Context, d projections.TrainInput, debts []projections.PendingUpdate) (advanced events.BoardAdvanced, failure error) {
	commit, advances, err := f.advance(ctx, d, d.Tip.Commit, debts)
	if advanced.Commit = commit; err == nil && advanced.Commit != d.Tip.Commit {
		err = f.moveBase(ctx, f.policy, d.Tip.Commit, advanced.Commit)
	}
	if err != nil {
		return advanced, err
	}
	for i, advance := range advances {
		if failure = errors.CombineErrors(failure, advance.err); advance.card != nil {
			advanced.Stories = append(advanced.Stories, debts[i].Story)
		}
	}
	return advanced, failure
}

func boardMessage(d projections.TrainInput, debts []projections.PendingUpdate) string {
	ids := make([]events.StoryID, len(debts))
	for i, debt := range debts {
		ids[i] = debt.Story
	}
	return commitMessage("Advance the board: "+wording.List(ids), d)
}

// An advance is what became of one debt to the board: its new card, or why there is none.
type advance struct {
	card *events.Card
	err  error
}

// advance makes one commit, on top of onto, that gives stories the statuses
// that they are owed. A file that cannot be edited fails alone. If none is
// edited, the commit returned is onto.
func (f fileBoard) advance(ctx context.Context, d projections.TrainInput, onto events.SHA, debts []projections.PendingUpdate) (events.SHA, []advance, error) {
	defer crashpoint.AroundCall("board")()
	b, err := f.Board(ctx, f.policy, onto)
	if err != nil {
		return "", nil, err
	}
	advances := make([]advance, len(debts))
	edits := map[string]gitexec.Entry{}
	for i, debt := range debts {
		if debt.Path != "" {
			advances[i].card, advances[i].err = f.editCard(ctx, b, onto, debt, edits)
		}
	}
	if len(edits) == 0 {
		return onto, advances, nil
	}
	tree, err := f.Repo.EditTree(ctx, onto, edits)
	if err != nil {
		return "", nil, err
	}
	commit, err := f.Repo.CommitTree(ctx, tree, boardMessage(d, debts), onto)
	return commit, advances, err
}

func (f fileBoard) editCard(ctx context.Context, b *board.Board, at events.SHA, debt projections.PendingUpdate, edits map[string]gitexec.Entry) (*events.Card, error) {
	content, err := f.Repo.ReadFile(ctx, at, debt.Path, board.MaxStorySize)
	if err != nil {
		return nil, err
	}
	edit, err := b.SetStatus(debt.Path, content, debt.Status)
	if err != nil {
		return nil, err
	}
	entry, err := f.Repo.WriteEntry(ctx, at, debt.Path, edit.Content)
	if err != nil {
		return nil, err
	}
	edits[debt.Path] = gitexec.Entry{}
	edits[edit.Path] = entry
	card, _ := b.Read(edit.Path, edit.Content)
	return &card, nil
}

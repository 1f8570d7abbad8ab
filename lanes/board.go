package lanes

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/crashpoint"
	"landfall/projections"
)

// maxBoardFiles bounds the board.
const maxBoardFiles = 200_000

// BoardScope returns the files that belong to the board and not to the product.
func BoardScope(p *events.Policy) gitexec.Scope {
	dir, suffixes := board.Files(p.Board)
	return gitexec.Scope{Dir: dir, Suffixes: suffixes}
}

// Board returns the board's layout and words as they are at a commit.
func (f *Fleet) Board(ctx context.Context, p *events.Policy, commit events.SHA) (*board.Board, error) {
	var settings []byte
	if path := board.SettingsPath(p.Board); path != "" {
		var err error
		if settings, err = f.Repo.ReadFile(ctx, gitexec.SHA(commit), path, board.MaxStorySize); err != nil && !errors.Is(err, gitexec.ErrNotFound) {
			return nil, err
		}
	}
	return board.New(p.Board, settings)
}

// readCards reads the board files that differ between two commits. With no
// since, or new settings, it reads them all.
func (f *Fleet) readCards(ctx context.Context, p *events.Policy, since, commit events.SHA) (cards []events.Card, removed []string, err error) {
	changes, err := f.Repo.ChangesIn(ctx, gitexec.SHA(since), gitexec.SHA(commit), BoardScope(p))
	if err != nil {
		return nil, nil, err
	}
	if len(changes) > maxBoardFiles {
		return nil, nil, errors.WithHint(errors.Newf("the board has %d files, and the limit is %d", len(changes), maxBoardFiles),
			"move finished stories out of "+p.Board.Path)
	}
	if since != "" && slices.ContainsFunc(changes, func(c gitexec.Change) bool { return c.Path == board.SettingsPath(p.Board) }) {
		return f.readCards(ctx, p, "", commit)
	}
	b, err := f.Board(ctx, p, commit)
	if err != nil {
		return nil, nil, err
	}
	read := make(map[string]bool, len(changes))
	for _, change := range changes {
		read[change.Path] = false
		if change.New.SHA == "" || !b.Holds(change.Path) {
			continue
		}
		content, err := f.Repo.ReadBlob(ctx, change.New.SHA, board.MaxStorySize)
		if errors.Is(err, gitexec.ErrTooLarge) {
			cards, read[change.Path] = append(cards, board.TooLarge(change.Path)), true
		} else if err != nil {
			return nil, nil, err
		} else if card, ok := b.Read(change.Path, content); ok {
			cards, read[change.Path] = append(cards, card), true
		}
	}
	for _, path := range Read(f.Ledger, (*projections.State).BoardPaths) {
		if isCard, changed := read[path]; !isCard && (changed || since == "") {
			removed = append(removed, path)
		}
	}
	return cards, removed, nil
}

// An advance is what became of one debt to the board: its new card, or why there is none.
type advance struct {
	card *events.Card
	err  error
}

// advanceBoard makes one commit, on top of onto, that gives stories the statuses
// that they are owed. A file that cannot be edited fails alone. If none is
// edited, the commit returned is onto.
func (f *Fleet) advanceBoard(ctx context.Context, p *events.Policy, onto events.SHA, debts []projections.Debt, message string) (gitexec.SHA, []advance, error) {
	defer crashpoint.AroundCall("board")()
	b, err := f.Board(ctx, p, onto)
	if err != nil {
		return "", nil, err
	}
	advances := make([]advance, len(debts))
	edits := map[string]gitexec.Entry{}
	for i, debt := range debts {
		if debt.Path != "" {
			advances[i].card, advances[i].err = f.editCard(ctx, b, gitexec.SHA(onto), debt, edits)
		}
	}
	if len(edits) == 0 {
		return gitexec.SHA(onto), advances, nil
	}
	tree, err := f.Repo.EditTree(ctx, gitexec.SHA(onto), edits)
	if err != nil {
		return "", nil, err
	}
	commit, err := f.Repo.CommitTree(ctx, tree, message, gitexec.SHA(onto))
	return commit, advances, err
}

func (f *Fleet) editCard(ctx context.Context, b *board.Board, at gitexec.SHA, debt projections.Debt, edits map[string]gitexec.Entry) (*events.Card, error) {
	content, err := f.Repo.ReadFile(ctx, at, debt.Path, board.MaxStorySize)
	if err != nil {
		return nil, err
	}
	edit, err := b.SetStatus(debt.Path, content, debt.Status)
	if err != nil {
		return nil, err
	}
	blob, err := f.Repo.WriteBlob(ctx, edit.Content)
	if err != nil {
		return nil, err
	}
	edits[debt.Path] = gitexec.Entry{}
	edits[edit.Path] = gitexec.Entry{Mode: gitexec.ModeFile, SHA: blob}
	card, _ := b.Read(edit.Path, edit.Content)
	return &card, nil
}

package boards

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
)

// This file reads and writes story files in the operator's checkout, as opposed to on the base.

// unmergedCards returns the stories whose files are committed in the checkout but are not on the base, as before a push.
func (b fileBoard) unmergedCards(ctx context.Context, format *board.Board, base events.SHA) (cards []events.Card, err error) {
	head, err := b.Repo.Resolve(ctx, "HEAD")
	if errors.Is(err, gitexec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	changes, err := b.Repo.ChangesIn(ctx, base, head, b.Scope())
	added := slices.DeleteFunc(changes, func(change gitexec.Change) bool { return change.Old.SHA != "" })
	return b.readCards(format, gitexec.Paths(added)), err
}

// uncommittedCards returns the stories whose files in the checkout differ from its last commit.
func (b fileBoard) uncommittedCards(ctx context.Context, format *board.Board) ([]events.Card, error) {
	edited, err := b.Repo.Uncommitted(ctx, b.Policy.Board.Path)
	return b.readCards(format, edited), err
}

// readCards returns the stories in files of the checkout. It skips a file that cannot be read, or is no story.
func (b fileBoard) readCards(format *board.Board, paths []string) (cards []events.Card) {
	for _, path := range paths {
		content, err := readStoryFile(b.inCheckout(path))
		if err != nil {
			continue
		}
		if card, ok := format.Read(path, content); ok {
			cards = append(cards, card)
		}
	}
	return cards
}

func (b fileBoard) inCheckout(path string) string {
	return filepath.Join(b.Repo.Root, filepath.FromSlash(path))
}

// readStoryFile reads one byte more than the largest story, which is enough for the board to refuse it.
func readStoryFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, board.MaxStorySize+1))
}

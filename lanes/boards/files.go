package boards

import (
	"context"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/crashpoint"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/projections"
)

// maxBoardFiles bounds the board.
const maxBoardFiles = 200_000

// A fileBoard is a board whose stories are files on the base branch.
type fileBoard struct{ Options }

func (b fileBoard) Scope() gitexec.Scope {
	dir, suffixes := board.Files(b.Policy.Board)
	return gitexec.Scope{Dir: dir, Suffixes: suffixes}
}

func (b fileBoard) Location() string { return b.Policy.Board.Path + "/" }

func (fileBoard) MarkPaused(context.Context, []events.StoryID) error { return nil }

func (fileBoard) Issue(events.StoryID) int { return 0 }

func (b fileBoard) Format(ctx context.Context, commit events.SHA) (*board.Board, error) {
	var settings []byte
	if path := board.SettingsPath(b.Policy.Board); path != "" {
		var err error
		if settings, err = b.Repo.ReadFile(ctx, commit, path, board.MaxStorySize); err != nil && !errors.Is(err, gitexec.ErrNotFound) {
			return nil, err
		}
	}
	return board.New(b.Policy.Board, settings)
}

// Changes reads the board's files that differ between the two commits, or all of them if the board's settings differ.
func (b fileBoard) Changes(ctx context.Context, since, commit events.SHA) (cards []events.Card, removed []string, err error) {
	if since == commit {
		return nil, nil, nil
	}
	changes, err := b.Repo.ChangesIn(ctx, since, commit, b.Scope())
	if err != nil {
		return nil, nil, err
	}
	if len(changes) > maxBoardFiles {
		return nil, nil, errors.WithHint(errors.Newf("the board has %d files, and the limit is %d", len(changes), maxBoardFiles),
			"move finished stories out of "+b.Policy.Board.Path)
	}
	if since != "" && slices.ContainsFunc(changes, func(c gitexec.Change) bool { return c.Path == board.SettingsPath(b.Policy.Board) }) {
		return b.Changes(ctx, "", commit)
	}
	format, err := b.Format(ctx, commit)
	if err != nil {
		return nil, nil, err
	}
	// holdsCard has an entry for each changed path.
	holdsCard := make(map[string]bool, len(changes))
	var paths []string
	var blobs []events.SHA
	for _, change := range changes {
		holdsCard[change.Path] = false
		if change.New.SHA != "" && change.New.Mode != gitexec.ModeSubmodule && format.MayBeStory(change.Path) {
			paths, blobs = append(paths, change.Path), append(blobs, change.New.SHA)
		}
	}
	err = b.Repo.ReadBlobs(ctx, blobs, board.MaxStorySize, func(i int, content []byte, tooLarge bool) {
		if tooLarge {
			cards, holdsCard[paths[i]] = append(cards, board.TooLarge(paths[i])), true
		} else if card, ok := format.Read(paths[i], content); ok {
			cards, holdsCard[paths[i]] = append(cards, card), true
		}
	})
	if err != nil {
		return nil, nil, err
	}
	for _, path := range ledger.Read(b.Ledger, (*projections.State).BoardPaths) {
		if isCard, changed := holdsCard[path]; !isCard && (changed || since == "") {
			removed = append(removed, path)
		}
	}
	return cards, removed, nil
}

func (b fileBoard) AddToTrain(ctx context.Context, train projections.TrainInput, cars []events.Car) ([]Edits, error) {
	updates := make([]projections.PendingUpdate, len(cars))
	for i, entry := range train.Entries {
		updates[i] = projections.PendingUpdate{Story: entry.Story, Path: entry.Path, Status: entry.Status}
	}
	results, err := b.setStatuses(ctx, train.Tip.Commit, updates)
	edits := make([]Edits, len(cars))
	for i, result := range results {
		cars[i].Card, edits[i] = result.card, result.edits
		if result.err != nil {
			cars[i].BoardError = faults.Message(result.err)
		}
	}
	return edits, err
}

func (b fileBoard) ApplyUpdates(ctx context.Context, tip events.SHA, updates []projections.PendingUpdate, commit CommitFunc) (advanced events.BoardAdvanced, failure error) {
	results, err := b.setStatuses(ctx, tip, updates)
	if err != nil {
		return advanced, err
	}
	var stories []events.StoryID
	edits := Edits{}
	for i, result := range results {
		failure = errors.CombineErrors(failure, result.err)
		if result.card != nil {
			stories = append(stories, updates[i].Story)
			maps.Copy(edits, result.edits)
		}
	}
	if len(edits) > 0 {
		if tip, err = commit(commits.BoardDraft(stories), edits); err != nil {
			return advanced, err
		}
	}
	return events.BoardAdvanced{Stories: stories, Commit: tip}, failure
}

// An updateResult is a story's new card with the edits that write it, or the reason why its file cannot be edited.
type updateResult struct {
	card  *events.Card
	edits Edits
	err   error
}

// setStatuses returns the result of each update, on the board of a commit. A file that cannot be edited does not stop the others.
func (b fileBoard) setStatuses(ctx context.Context, at events.SHA, updates []projections.PendingUpdate) ([]updateResult, error) {
	defer crashpoint.AroundCall("board")()
	format, err := b.Format(ctx, at)
	if err != nil {
		return nil, err
	}
	results := make([]updateResult, len(updates))
	for i, update := range updates {
		if result := &results[i]; update.Path != "" {
			result.edits = Edits{}
			result.card, result.err = b.setStatus(ctx, format, at, update, result.edits)
		}
	}
	return results, nil
}

// setStatus adds to edits what gives one story's file its new status, and returns the new card.
func (b fileBoard) setStatus(ctx context.Context, format *board.Board, at events.SHA, update projections.PendingUpdate, edits Edits) (*events.Card, error) {
	content, err := b.Repo.ReadFile(ctx, at, update.Path, board.MaxStorySize)
	if err != nil {
		return nil, err
	}
	edit, err := format.SetStatus(update.Path, content, update.Status)
	if err != nil {
		return nil, err
	}
	entry, err := b.Repo.WriteEntry(ctx, at, update.Path, edit.Content)
	if err != nil {
		return nil, err
	}
	edits[update.Path] = gitexec.Entry{}
	edits[edit.Path] = entry
	card, _ := format.Read(edit.Path, edit.Content)
	return &card, nil
}

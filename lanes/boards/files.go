package boards

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/internal/crashpoint"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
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

// AddToTrain puts the board's commit on top of the train, so that one swap both lands the
// stories and marks them done, and no crash can come between the two.
func (b fileBoard) AddToTrain(ctx context.Context, train projections.TrainInput, cars []events.Car) (events.SHA, error) {
	updates := make([]projections.PendingUpdate, len(cars))
	for i, entry := range train.Entries {
		updates[i] = projections.PendingUpdate{Story: entry.Story, Path: entry.Path, Status: entry.Status}
	}
	commit, results, err := b.commitStatuses(ctx, train, cars[len(cars)-1].Commit, updates)
	for i, result := range results {
		cars[i].Card = result.card
		if result.err != nil {
			cars[i].BoardError = faults.Message(result.err)
		}
	}
	return commit, err
}

func (b fileBoard) ApplyUpdates(ctx context.Context, train projections.TrainInput, updates []projections.PendingUpdate) (advanced events.BoardAdvanced, failure error) {
	commit, results, err := b.commitStatuses(ctx, train, train.Tip.Commit, updates)
	advanced.Commit = commit
	if err == nil && commit != train.Tip.Commit {
		err = b.Refs.MoveBase(ctx, b.Policy, train.Tip.Commit, commit)
	}
	if err != nil {
		return advanced, err
	}
	for i, result := range results {
		failure = errors.CombineErrors(failure, result.err)
		if result.card != nil {
			advanced.Stories = append(advanced.Stories, updates[i].Story)
		}
	}
	return advanced, failure
}

// An updateResult is a story's new card, or the reason why its file could not be edited.
type updateResult struct {
	card *events.Card
	err  error
}

// commitStatuses makes one commit, on top of onto, that writes the new statuses. A file that
// cannot be edited does not stop the others. If no file is edited, the commit returned is onto.
func (b fileBoard) commitStatuses(ctx context.Context, train projections.TrainInput, onto events.SHA, updates []projections.PendingUpdate) (events.SHA, []updateResult, error) {
	defer crashpoint.AroundCall("board")()
	format, err := b.Format(ctx, onto)
	if err != nil {
		return "", nil, err
	}
	results, ids := make([]updateResult, len(updates)), make([]events.StoryID, len(updates))
	edits := map[string]gitexec.Entry{}
	for i, update := range updates {
		ids[i] = update.Story
		if update.Path != "" {
			results[i].card, results[i].err = b.setStatus(ctx, format, onto, update, edits)
		}
	}
	if len(edits) == 0 {
		return onto, results, nil
	}
	tree, err := b.Repo.EditTree(ctx, onto, edits)
	if err != nil {
		return "", nil, err
	}
	message := trailer.Message("Advance the board: "+wording.List(ids), trailer.LogHead{Log: train.Log, Head: train.Head})
	commit, err := b.Repo.CommitTree(ctx, tree, message, onto)
	return commit, results, err
}

// setStatus adds to edits what gives one story's file its new status, and returns the new card.
func (b fileBoard) setStatus(ctx context.Context, format *board.Board, at events.SHA, update projections.PendingUpdate, edits map[string]gitexec.Entry) (*events.Card, error) {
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

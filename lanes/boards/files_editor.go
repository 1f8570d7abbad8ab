package boards

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/board"
	"landfall/lanes/atomicfile"
	"landfall/lanes/commits"
	"landfall/projections"
	"landfall/projections/wording"
)

// A fileEditor edits the story files in the operator's checkout.
type fileEditor struct {
	board  fileBoard
	format *board.Board
	state  *projections.State
	// cards holds, by path, the checkout's version of each story that differs from the base, and the base's version of the others.
	cards map[string]events.Card
}

func (b fileBoard) Edit(ctx context.Context) (Editor, error) {
	state, err := b.PreviewState(ctx)
	if err != nil {
		return nil, err
	}
	e := &fileEditor{board: b, state: state, cards: map[string]events.Card{}}
	if e.format, err = b.Format(ctx, state.Base.Commit); err != nil {
		return nil, err
	}
	for _, st := range state.Stories {
		for _, card := range st.Cards {
			e.cards[card.Path] = card
		}
	}
	unmerged, err := b.unmergedCards(ctx, e.format, state.Base.Commit)
	if err != nil {
		return nil, err
	}
	for _, card := range unmerged {
		// A checkout that is behind may have one of the base's stories under its old file name.
		if state.Story(card.ID) == nil {
			e.cards[card.Path] = card
		}
	}
	edited, err := b.uncommittedCards(ctx, e.format)
	for _, card := range edited {
		e.cards[card.Path] = card
	}
	return e, err
}

// takenIDs returns every id that is in use, including those of stories that have left the board.
func (e *fileEditor) takenIDs() (ids []events.StoryID) {
	for _, card := range e.cards {
		ids = append(ids, card.ID)
	}
	return append(ids, storyIDs(e.state)...)
}

// find returns the cards that have an id, in the order of their paths.
func (e *fileEditor) find(id events.StoryID) (found []events.Card) {
	for _, card := range e.cards {
		if card.ID.Key() == id.Key() {
			found = append(found, card)
		}
	}
	slices.SortFunc(found, func(a, b events.Card) int { return strings.Compare(a.Path, b.Path) })
	return found
}

func (e *fileEditor) Priority(name string) (events.Priority, error) { return e.format.Priority(name) }

func (e *fileEditor) Add(_ context.Context, card events.Card) (events.Card, error) {
	if card.ID == "" {
		card.ID = e.format.NextID(e.takenIDs())
	} else if taken := e.find(card.ID); len(taken) > 0 {
		return card, errors.WithHint(errors.Newf("%s already has the id %s", taken[0].Path, card.ID), "leave out --id to get the next free one")
	}
	edit, err := e.format.Write(card)
	if err != nil {
		return card, err
	}
	card, _ = e.format.Read(edit.Path, edit.Content)
	return card, atomicfile.Create(e.board.inCheckout(edit.Path), edit.Content)
}

func (e *fileEditor) DescribeQueued() string {
	if p := e.board.Policy; p.Remote != "" {
		return "ready and committed, and is queued once that reaches " + cmp.Or(p.Forge.Trunk, p.Base) + " on " + p.Remote
	}
	return "ready and committed"
}

// A fileEdit is the new content and path of a story's file, with the old ones.
type fileEdit struct {
	board.Edit
	oldPath    string
	oldContent []byte
}

// Queue commits the stories' files, and nothing else.
func (e *fileEditor) Queue(ctx context.Context, ids []events.StoryID, describe MessageFunc) (cards []events.Card, err error) {
	repo, p := e.board.Repo, e.board.Policy
	if branch, err := repo.CurrentBranch(ctx); p.Remote == "" && (err != nil || branch != p.Base) {
		return nil, errors.WithHintf(errors.Newf("stories are queued on %s, and this checkout is not on it", p.Base),
			"`git switch %s` first", wording.ShellQuote(p.Base))
	}
	if slices.ContainsFunc(e.state.Base.Behind, func(c events.Checkout) bool { return c.Path == repo.Root }) {
		return nil, errors.WithHint(errors.Newf("this checkout has been left behind %s", p.Base), "bring it back with `landfall sync` first")
	}
	taken := e.takenIDs()
	var edits []fileEdit
	for _, id := range ids {
		edit, card, err := e.editToReady(id, taken)
		if err != nil {
			return nil, err
		}
		edits, cards, taken = append(edits, edit), append(cards, card), append(taken, card.ID)
	}
	var paths []string
	for _, edit := range edits {
		if err := e.write(edit); err != nil {
			return nil, err
		}
		paths = append(paths, edit.Path)
		if edit.oldPath != edit.Path && e.state.Paths[edit.oldPath] != "" {
			paths = append(paths, edit.oldPath)
		}
	}
	edited, err := repo.Uncommitted(ctx, p.Board.Path)
	if err == nil && slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(edited, path) }) {
		var text string
		if text, err = describe(ctx, e.state.Base.Commit, commits.QueueDraft(ids)); err == nil {
			_, err = repo.CommitPaths(ctx, text, paths...)
		}
	}
	return cards, errors.WithHint(err, "the files say ready: run this again, or commit them yourself")
}

// editToReady returns the edit that marks a story ready, and the resulting card. It writes nothing.
func (e *fileEditor) editToReady(id events.StoryID, taken []events.StoryID) (edit fileEdit, card events.Card, err error) {
	found := e.find(id)
	if len(found) == 0 {
		return edit, card, e.notFound(id)
	}
	if len(found) > 1 {
		return edit, card, errors.WithHint(errors.Newf("%s and %s have the same id", found[0].Path, found[1].Path), "give one of them another")
	}
	edit.oldPath = found[0].Path
	if edit.oldContent, err = readStoryFile(e.board.inCheckout(edit.oldPath)); err != nil {
		return edit, card, errors.WithStack(err)
	}
	if edit.Edit, err = e.format.SetStatus(edit.oldPath, edit.oldContent, events.StatusReady, taken...); err != nil {
		return edit, card, err
	}
	card, _ = e.format.Read(edit.Path, edit.Content)
	if len(card.Defects) > 0 {
		return edit, card, notReady(id, card)
	}
	return edit, card, nil
}

// notFound returns the error for an unknown id. A file whose id cannot be parsed is known by its name, so that is checked first.
func (e *fileEditor) notFound(id events.StoryID) error {
	for _, card := range e.cards {
		if len(card.Defects) > 0 && strings.HasPrefix(string(card.ID.Key()), string(id.Key())+"-") {
			return notReady(id, card)
		}
	}
	return errors.WithHint(errors.Newf("there is no story %s in %s", id, e.board.Policy.Board.Path), "list the stories with `landfall status`")
}

func notReady(id events.StoryID, card events.Card) error {
	return errors.WithHint(errors.Newf("%s is not ready: %s", id, strings.Join(card.Defects, "; ")), "fix the file, and run this again")
}

func (e *fileEditor) write(edit fileEdit) error {
	path := e.board.inCheckout(edit.Path)
	switch {
	case edit.Path != edit.oldPath:
		if err := atomicfile.Create(path, edit.Content); err != nil {
			return err
		}
		return errors.WithStack(os.Remove(e.board.inCheckout(edit.oldPath)))
	case bytes.Equal(edit.oldContent, edit.Content):
		return nil
	default:
		return errors.WithStack(os.WriteFile(path, edit.Content, fs.ModePerm))
	}
}

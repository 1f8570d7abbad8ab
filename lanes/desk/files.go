package desk

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/board"
	"landfall/lanes"
	"landfall/projections"
	"landfall/projections/wording"
)

// A fileDesk is the board as it is in the operator's checkout.
type fileDesk struct {
	*board.Board
	fleet  *lanes.Fleet
	policy events.Policy
	state  *projections.State
	// cards holds the checkout's version of each story that is not committed as it is, and the base's of the others.
	cards map[string]events.Card
}

func openFileDesk(ctx context.Context, f *lanes.Fleet) (Desk, error) {
	state, err := f.Preview(ctx)
	if err != nil {
		return nil, err
	}
	d := &fileDesk{fleet: f, policy: state.Policy, state: state, cards: map[string]events.Card{}}
	if d.Board, err = f.Board(ctx, &d.policy, state.Base.Commit); err != nil {
		return nil, err
	}
	for _, st := range state.Stories {
		for _, card := range st.Cards {
			d.cards[card.Path] = card
		}
	}
	unmerged, err := unmergedCards(ctx, f, d.Board, &d.policy, state.Base.Commit)
	if err != nil {
		return nil, err
	}
	for _, card := range unmerged {
		// A checkout that is behind may have a story of the base's under its old name.
		if state.Story(card.ID) == nil {
			d.cards[card.Path] = card
		}
	}
	edited, err := uncommittedCards(ctx, f, d.Board, d.policy.Board.Path)
	for _, card := range edited {
		d.cards[card.Path] = card
	}
	return d, err
}

// unmergedCards returns the stories in files that are committed in the checkout but are not on the base, as before a push.
func unmergedCards(ctx context.Context, f *lanes.Fleet, b *board.Board, p *events.Policy, base events.SHA) (cards []events.Card, err error) {
	head, err := f.Repo.Resolve(ctx, "HEAD")
	if errors.Is(err, gitexec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	changes, err := f.Repo.ChangesIn(ctx, base, head, lanes.BoardScope(p))
	for _, change := range changes {
		if change.Old.SHA != "" {
			continue
		}
		if card, ok := readCard(f, b, change.Path); ok {
			cards = append(cards, card)
		}
	}
	return cards, err
}

// uncommittedCards returns the stories that the operator's checkout has otherwise than its last commit.
func uncommittedCards(ctx context.Context, f *lanes.Fleet, b *board.Board, dir string) (cards []events.Card, err error) {
	edited, err := f.Repo.Uncommitted(ctx, dir)
	for _, path := range edited {
		if card, ok := readCard(f, b, path); ok {
			cards = append(cards, card)
		}
	}
	return cards, err
}

// readCard returns the story in a file of the operator's checkout, if there is one.
func readCard(f *lanes.Fleet, b *board.Board, path string) (events.Card, bool) {
	content, err := readStoryFile(inCheckout(f, path))
	if err != nil {
		return events.Card{}, false
	}
	return b.Read(path, content)
}

func inCheckout(f *lanes.Fleet, path string) string {
	return filepath.Join(f.Repo.Root, filepath.FromSlash(path))
}

// ids returns every id that is taken, also by a story that has left the board.
func (d *fileDesk) ids() (ids []events.StoryID) {
	for _, card := range d.cards {
		ids = append(ids, card.ID)
	}
	for _, st := range d.state.Stories {
		ids = append(ids, st.ID)
	}
	return ids
}

func (d *fileDesk) find(id events.StoryID) (found []events.Card) {
	for _, card := range d.cards {
		if card.ID.Key() == id.Key() {
			found = append(found, card)
		}
	}
	slices.SortFunc(found, func(a, b events.Card) int { return strings.Compare(a.Path, b.Path) })
	return found
}

// Add implements Desk.
func (d *fileDesk) Add(_ context.Context, card events.Card) (events.Card, error) {
	if card.ID == "" {
		card.ID = d.NextID(d.ids())
	} else if taken := d.find(card.ID); len(taken) > 0 {
		return card, errors.WithHint(errors.Newf("%s already has the id %s", taken[0].Path, card.ID), "leave out --id to get the next free one")
	}
	edit, err := d.Write(card)
	if err != nil {
		return card, err
	}
	card, _ = d.Read(edit.Path, edit.Content)
	return card, CreateFile(inCheckout(d.fleet, edit.Path), edit.Content)
}

// A move is an edit, and the file that it was made from.
type move struct {
	board.Edit
	from string
	old  []byte
}

// Queued implements Desk.
func (d *fileDesk) Queued() string {
	if d.policy.Remote != "" {
		return "ready and committed, and is queued once that reaches " + cmp.Or(d.policy.Forge.Trunk, d.policy.Base) + " on " + d.policy.Remote
	}
	return "ready and committed"
}

// Queue implements Desk. It commits the stories' files, and nothing else.
func (d *fileDesk) Queue(ctx context.Context, ids []events.StoryID) (cards []events.Card, err error) {
	if branch, err := d.fleet.Repo.CurrentBranch(ctx); d.policy.Remote == "" && (err != nil || branch != d.policy.Base) {
		return nil, errors.WithHintf(errors.Newf("stories are queued on %s, and this checkout is not on it", d.policy.Base),
			"`git switch %s` first", wording.ShellQuote(d.policy.Base))
	}
	if slices.ContainsFunc(d.state.Base.Behind, func(c events.Checkout) bool { return c.Path == d.fleet.Repo.Root }) {
		return nil, errors.WithHint(errors.Newf("this checkout has been left behind %s", d.policy.Base), "bring it back with `landfall sync` first")
	}
	taken := d.ids()
	var moves []move
	for _, id := range ids {
		m, card, err := d.ready(id, taken)
		if err != nil {
			return nil, err
		}
		moves, cards, taken = append(moves, m), append(cards, card), append(taken, card.ID)
	}
	var paths []string
	for _, m := range moves {
		if err := d.carryOut(m); err != nil {
			return nil, err
		}
		if paths = append(paths, m.Path); m.from != m.Path && d.state.Paths[m.from] != "" {
			paths = append(paths, m.from)
		}
	}
	edited, err := d.fleet.Repo.Uncommitted(ctx, d.policy.Board.Path)
	if err == nil && slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(edited, path) }) {
		_, err = d.fleet.Repo.CommitPaths(ctx, "Queue "+wording.List(ids), paths...)
	}
	return cards, errors.WithHint(err, "the files say ready: commit them yourself")
}

func (d *fileDesk) ready(id events.StoryID, taken []events.StoryID) (m move, card events.Card, err error) {
	found := d.find(id)
	if len(found) == 0 {
		return m, card, d.notFound(id)
	}
	if len(found) > 1 {
		return m, card, errors.WithHint(errors.Newf("%s and %s have the same id", found[0].Path, found[1].Path), "give one of them another")
	}
	m.from = found[0].Path
	if m.old, err = readStoryFile(inCheckout(d.fleet, m.from)); err != nil {
		return m, card, errors.WithStack(err)
	}
	if m.Edit, err = d.SetStatus(m.from, m.old, events.StatusReady, taken...); err != nil {
		return m, card, err
	}
	if card, _ = d.Read(m.Path, m.Content); len(card.Defects) > 0 {
		return m, card, notReady(id, card)
	}
	return m, card, nil
}

// notFound allows for a file that cannot be read as far as its id, and so goes by its name.
func (d *fileDesk) notFound(id events.StoryID) error {
	for _, card := range d.cards {
		if len(card.Defects) > 0 && strings.HasPrefix(string(card.ID.Key()), string(id.Key())+"-") {
			return notReady(id, card)
		}
	}
	return errors.WithHint(errors.Newf("there is no story %s in %s", id, d.policy.Board.Path), "list the stories with `landfall status`")
}

func notReady(id events.StoryID, card events.Card) error {
	return errors.WithHint(errors.Newf("%s is not ready: %s", id, strings.Join(card.Defects, "; ")), "mend the file, and run this again")
}

func (d *fileDesk) carryOut(m move) error {
	switch {
	case m.Path != m.from:
		if err := CreateFile(inCheckout(d.fleet, m.Path), m.Content); err != nil {
			return err
		}
		return errors.WithStack(os.Remove(inCheckout(d.fleet, m.from)))
	case bytes.Equal(m.old, m.Content):
		return nil
	default:
		return errors.WithStack(os.WriteFile(inCheckout(d.fleet, m.Path), m.Content, fs.ModePerm))
	}
}

// readStoryFile stops just past the largest story, which is enough for the board to refuse it.
func readStoryFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, board.MaxStorySize+1))
}

// CreateFile writes a new file of the user's, and never replaces one.
func CreateFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return errors.WithStack(err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = file.Write(content)
	return errors.CombineErrors(err, file.Close())
}

package board

import (
	"cmp"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/goccy/go-yaml/token"

	"landfall/events"
)

// SetStatus returns the story's file with another status. It changes only the
// lines that it must, and keeps the encoding and the line endings.
//
// A Backlog.md draft gets a task's id when it leaves drafts/, as it does in that
// tool. Only that needs existing: the ids of all the board's stories.
func (b *Board) SetStatus(name string, content []byte, to events.Status, existing ...events.StoryID) (Edit, error) {
	status := nameOf(b.statuses, to)
	if status == "" || to == events.StatusOther {
		return Edit{}, errors.Newf("a story cannot be given the status %q", to)
	}
	p := b.read(name, content)
	if !b.MayBeStory(name) || !p.isStory {
		return Edit{}, errors.WithHint(errors.Newf("%s is not a story", name), "write one with `landfall story new`")
	}
	if p.card.Status == to && p.card.StatusName != "" {
		return Edit{Path: name, Content: content, ID: p.card.ID}, nil
	}
	if !p.readable {
		return Edit{}, errors.WithHint(errors.Newf("cannot change the status: %s", strings.Join(p.card.Defects, "; ")), "correct the file and commit it")
	}
	edit, err := b.destination(p.card, existing)
	if err != nil {
		return Edit{}, err
	}
	text, _ := decode(content)
	changed := setKey(text, p, fieldStatus, status)
	if edit.ID != p.card.ID {
		changed = setKey(changed, b.read(name, []byte(changed)), fieldID, string(edit.ID))
	}
	edit.Content, err = encodingOf(content).NewEncoder().Bytes([]byte(changed))
	if err != nil || !p.sameExceptStatus(b.read(edit.Path, edit.Content), to, edit.ID) {
		err := errors.Newf("%s:%d: the status cannot be changed by editing its line", name, max(p.seen[fieldStatus], 1))
		return Edit{}, errors.WithHintf(err, "write it as `status: %s` on a line of its own, with no anchor or alias", status)
	}
	return edit, nil
}

// destination returns the path and the id that a story gets when its status changes. In drafts/ and completed/ the
// folder determines the status, so the file must move to tasks/.
func (b *Board) destination(card events.Card, existing []events.StoryID) (Edit, error) {
	edit := Edit{Path: card.Path, ID: card.ID}
	if _, byFolder := b.folderStatus(card.Path); !byFolder {
		return edit, nil
	}
	edit.Path = path.Join(b.config.Path, tasksFolder, path.Base(card.Path))
	if !isDraftID(card.ID) {
		return edit, nil
	}
	if len(existing) == 0 {
		return Edit{}, errors.WithHintf(errors.Newf("%s needs a task's id to leave the drafts", card.ID), "run `backlog draft promote` on it")
	}
	edit.ID = b.NextID(existing)
	edit.Path = b.pathFor(edit.ID, card.Title)
	return edit, nil
}

// sameExceptStatus reports whether after is the same story as p, but with the given status and id.
func (p *storyParser) sameExceptStatus(after *storyParser, status events.Status, id events.StoryID) bool {
	want, got := p.card, after.card
	want.Path, want.ID, want.Status, want.StatusName, want.Defects = got.Path, id, status, got.StatusName, got.Defects
	if want.Path != p.card.Path {
		// A story without a title is named after its file.
		want.Title = got.Title
	}
	return after.readable && got.StatusName != "" && reflect.DeepEqual(want, got)
}

var (
	lineWithEnding = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^\r\n]*(?:\r\n|\r|\n|$)`) })
	// keyLine splits a line into its key, the space after it, its value, and a comment with the line's ending.
	keyLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([^:]*:)([ \t]*?)("[^"]*"|'[^']*'|[^\s#&*|>].*?|)((?:[ \t]+#.*?|[ \t]*)[\r\n]*)$`)
	})
)

// setKey rewrites the line of one key, or adds it. The caller must parse the result to check the edit.
func setKey(text string, p *storyParser, key field, value string) string {
	lines := lineWithEnding().FindAllString(text, -1)
	ending := cmp.Or(lines[0][len(strings.TrimRight(lines[0], "\r\n")):], "\n")
	// Prettier accepts a value without quotes under any setting.
	if token.IsNeedQuoted(value) {
		value = scalar(value)
	}
	added := string(key) + ": " + value + ending
	if p.opening < 0 {
		return fence + ending + added + fence + ending + ending + text
	}
	if p.seen[key] == 0 {
		return strings.Join(slices.Insert(lines, p.closing, added), "")
	}
	i := p.seen[key] - 1
	if parts := keyLine().FindStringSubmatch(lines[i]); parts != nil {
		lines[i] = parts[1] + cmp.Or(parts[2], " ") + quotedLike(parts[3], value) + parts[4]
	}
	return strings.Join(lines, "")
}

// quotedLike quotes value in the same way as the old value. It does not if either holds quotes or backslashes, which
// dictate the quoting.
func quotedLike(old, value string) string {
	const quotes = `"'`
	text := strings.Trim(value, `"`)
	if old == "" || !strings.Contains(quotes, old[:1]) || strings.ContainsAny(strings.Trim(old, old[:1])+text, quotes+`\`) {
		return value
	}
	return old[:1] + text + old[:1]
}

package board

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/lintignore"
	"landfall/internal/truncate"
)

const (
	// maxDigits bounds the number in an id that NextID counts from.
	maxDigits = 15
	// maxSlugLength keeps a file's name, in characters of up to four bytes, within what file systems take.
	maxSlugLength = 40

	titleMark     = "# "
	criterionMark = "- [ ] "
)

// NextID returns the id after the highest of the board's own series. On a
// Markdown board that is the series that most stories use, or else S-1, S-2 and so on.
func (b *Board) NextID(existing []events.StoryID) events.StoryID {
	type series struct {
		prefix        string
		count, digits int
		highest       int64
	}
	own := &series{prefix: b.prefix + "-", digits: b.digits}
	all := map[string]*series{strings.ToLower(own.prefix): own}
	for _, id := range slices.Sorted(slices.Values(existing)) {
		prefix, number := b.splitID(b.currentID(id))
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil || len(number) > maxDigits {
			continue
		}
		s := cmp.Or(all[strings.ToLower(prefix)], &series{prefix: prefix})
		all[strings.ToLower(prefix)] = s
		s.count, s.highest = s.count+1, max(s.highest, n)
		if number[0] == '0' && !b.isBacklog() {
			s.digits = len(number)
		}
		if s.count > own.count && !b.isBacklog() {
			own = s
		}
	}
	return events.StoryID(fmt.Sprintf("%s%0*d", own.prefix, own.digits, own.highest+1))
}

// splitID returns the prefix and the number of an id such as S-12, BACK-4.1 or 007-login.
// An id in which the number follows several words is in no series.
func (b *Board) splitID(id events.StoryID) (prefix, number string) {
	rest := strings.TrimPrefix(strings.TrimLeftFunc(string(id), unicode.IsLetter), "-")
	if head, tail, ok := strings.Cut(string(id), "-"); ok && strings.EqualFold(head, b.prefix) {
		// The board's own prefix may hold digits.
		rest = tail
	}
	return string(id[:len(id)-len(rest)]), rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
}

// Write returns a new file that parses back to the same card, whatever its text holds. A card without a status is a
// draft. One without a goal or criteria gets placeholders, and has defects until they are filled in.
func (b *Board) Write(card events.Card) (Edit, error) {
	want, err := b.canonical(card)
	if err != nil {
		return Edit{}, errors.Wrap(err, "cannot write the story")
	}
	var got events.Card
	// Try plain Markdown first, which is easier to edit. Text between markers parses back whatever it holds.
	for _, marked := range []bool{b.isBacklog(), true} {
		content := []byte(b.render(want, marked))
		got = b.read(want.Path, content).card
		want.Questions, want.Defects = got.Questions, got.Defects
		if reflect.DeepEqual(got, want) {
			return Edit{Path: want.Path, Content: content, ID: want.ID}, nil
		}
	}
	err = errors.Newf("cannot write %s so that it reads back the same: %s", want.ID, strings.Join(got.Defects, "; "))
	return Edit{}, errors.WithHint(err, "shorten or simplify its text")
}

// canonical returns the card as Read would return it.
func (b *Board) canonical(card events.Card) (events.Card, error) {
	id, err := parseID(string(card.ID))
	if err != nil {
		return card, err
	}
	p := storyParser{board: b}
	out := &p.card
	out.ID, out.Status = b.currentID(id), cmp.Or(card.Status, events.StatusDraft)
	out.StatusName = nameOf(b.statuses, out.Status)
	if out.StatusName == "" || b.isBacklog() && isDraftID(id) && out.Status != events.StatusDraft {
		return card, errors.Newf("%s cannot have the status %q on this board", id, out.Status)
	}
	if card.Priority != 0 {
		byValue := func(x, y named[events.Priority]) int { return cmp.Compare(x.value, y.value) }
		out.Priority = min(max(card.Priority, slices.MinFunc(b.priorities, byValue).value), slices.MaxFunc(b.priorities, byValue).value)
	}
	for _, dependency := range card.DependsOn {
		err = errors.CombineErrors(err, p.takeDependency(string(dependency)))
	}
	for _, area := range card.Areas {
		if b.isBacklog() {
			area = fileAsArea(area)
		}
		err = errors.CombineErrors(err, p.takeArea(area))
	}
	for _, label := range card.Labels {
		out.Labels = appendNew(out.Labels, oneLine(label))
	}
	out.Title = truncate.Runes(cmp.Or(oneLine(card.Title), string(id)), maxTitleLength)
	out.Path = b.pathFor(out.ID, out.Title)
	if !b.MayBeStory(out.Path) {
		return card, errors.WithHint(errors.Newf("a file named %s would not be a story", out.Path), "choose another id")
	}
	canonicalText(out, card)
	return *out, err
}

func canonicalText(out *events.Card, card events.Card) {
	clean := func(text string) string {
		return normalise(splitLines(strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "")))
	}
	out.Goal, out.Notes = clean(card.Goal), clean(card.Notes)
	for _, criterion := range card.Criteria {
		criterion = clean(criterion)
		if criterion != "" {
			out.Criteria = append(out.Criteria, criterion)
		}
	}
	asked := questionsOf(out.Contract)
	for _, question := range card.Questions {
		question = oneLine(question)
		if !slices.Contains(asked, question) {
			out.Notes = clean(fmt.Sprintf("[NEEDS CLARIFICATION: %s]\n\n%s", question, out.Notes))
		}
	}
}

// pathFor names a new file. A Backlog.md draft that has a task's id goes among the
// tasks, with the status Draft: it keeps its id there, so others can depend on it.
func (b *Board) pathFor(id events.StoryID, title string) string {
	if !b.isBacklog() {
		return path.Join(b.config.Path, strings.Trim(slug(string(id))+"-"+strings.ToLower(slug(title)), "-")+".md")
	}
	folder := tasksFolder
	if isDraftID(id) {
		folder = draftsFolder
	}
	return path.Join(b.config.Path, folder, strings.ToLower(slug(string(id)))+" - "+cmp.Or(slug(title), "untitled")+".md")
}

// slug keeps what is safe in a file's name and in a shell.
func slug(text string) string {
	words := strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '.' })
	return strings.Trim(truncate.Runes(strings.Join(words, "-"), maxSlugLength), "-.")
}

func (b *Board) headings() (goal, criteria, notes string) {
	if b.isBacklog() {
		return "## Description", "## Acceptance Criteria", "## Implementation Notes"
	}
	return "## Goal", "## Acceptance criteria", "## Notes"
}

// render returns a file that Prettier and markdownlint accept, whatever its text and their settings.
func (b *Board) render(card events.Card, marked bool) string {
	body := b.renderBody(card, marked)
	if !marked {
		body = titleMark + card.Title + "\n\n" + body
	}
	// Marked text always needs the ignore comments, because Prettier would add blank lines around the markers. Text
	// that is too deeply nested is not wrapped, and is refused when it is parsed back.
	if (marked || !isProse(card.Contract)) && tooNested(splitLines(body)) < 0 {
		body = lintignore.Wrap(body)
	}
	return b.renderFrontMatter(card, marked) + "\n" + body
}

// isProse reports whether Prettier and markdownlint accept a story's text without ignore comments.
func isProse(c events.Contract) bool {
	fits := func(mark, text string) bool {
		return len(mark+text) <= lintignore.MaxLineWidth && lintignore.IsProse(text)
	}
	paragraphs := func(text string) bool {
		return text == "" || !slices.ContainsFunc(strings.Split(text, "\n\n"), func(line string) bool { return !fits("", line) })
	}
	// A heading may not end in punctuation, nor be the same as another.
	return fits(titleMark, c.Title) && strings.TrimRight(c.Title, ".,;:!") == c.Title &&
		!slices.Contains([]string{"goal", "acceptancecriteria", "notes"}, fold(c.Title)) &&
		paragraphs(c.Goal) && paragraphs(c.Notes) &&
		!slices.ContainsFunc(c.Criteria, func(text string) bool { return !fits(criterionMark, text) })
}

// renderBody returns what follows the title.
func (b *Board) renderBody(card events.Card, marked bool) string {
	goalHeading, criteriaHeading, notesHeading := b.headings()
	goal, notes := cmp.Or(card.Goal, "<!-- What is true once this story has landed, and why does it matter? -->"), card.Notes
	if marked {
		goal, notes = betweenMarkers(goalMarker, card.Goal), betweenMarkers(notesMarker, card.Notes)
	}
	lines := append([]string{goalHeading, "", goal, "", criteriaHeading}, b.renderCriteria(card.Criteria)...)
	if card.Notes != "" {
		lines = append(lines, "", notesHeading, "", notes)
	}
	return strings.Join(lines, "\n") + "\n"
}

func (b *Board) renderFrontMatter(card events.Card, withTitle bool) string {
	entries := []string{"id: " + scalar(string(card.ID))}
	if withTitle {
		entries = append(entries, "title: "+scalar(card.Title))
	}
	entries = append(entries, "status: "+scalar(card.StatusName))
	if card.Priority != 0 {
		entries = append(entries, "priority: "+scalar(nameOf(b.priorities, card.Priority)))
	}
	dependsOn, areas := fieldDependsOn, fieldAreas
	if b.isBacklog() {
		dependsOn, areas = "dependencies", fieldFiles
	}
	lines := []string{fence}
	for _, entry := range append(entries, list(dependsOn, card.DependsOn), list(areas, card.Areas), list(fieldLabels, card.Labels)) {
		// Which quotes Prettier wants, and where it breaks a line, depends on the project.
		if len(entry) > lintignore.MaxLineWidth || strings.Contains(entry, `"`) {
			lines = append(lines, lintignore.YAMLNextKey)
		}
		lines = append(lines, entry)
	}
	return strings.Join(append(lines, fence), "\n") + "\n"
}

func list[S ~string](key field, items []S) string {
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, scalar(string(item)))
	}
	return fmt.Sprintf("%s: [%s]", key, strings.Join(quoted, ", "))
}

func (b *Board) renderCriteria(criteria []string) []string {
	var lines []string
	for i, criterion := range criteria {
		if b.isBacklog() {
			criterion = fmt.Sprintf("#%d %s", i+1, criterion)
		}
		lines = append(lines, normalise(splitLines(criterionMark+strings.ReplaceAll(criterion, "\n", "\n  "))))
	}
	if b.isBacklog() {
		return slices.Concat([]string{"<!-- AC:BEGIN -->"}, lines, []string{"<!-- AC:END -->"})
	}
	if len(lines) == 0 {
		lines = []string{"<!-- One line for each thing that a test or a reviewer can check. -->", "", "- [ ]"}
	}
	return append([]string{""}, lines...)
}

// betweenMarkers puts text between a pair of markers, where none of it is parsed as structure.
func betweenMarkers(marker, text string) string {
	lines := splitLines(text)
	for i, line := range lines {
		if looksLikeMarker(line) {
			lines[i] = markerEscaper + line
		}
	}
	return marker + markerBegin + "\n" + strings.Join(lines, "\n") + "\n" + marker + markerEnd
}

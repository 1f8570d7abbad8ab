package board

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"landfall/events"
	"landfall/internal/truncate"
)

// MaxStorySize is the size of the largest story file that is read, in bytes.
const MaxStorySize = 256 << 10

// maxDefects bounds the defects of one card.
const maxDefects = 10

// TooLarge returns the card of a file that is larger than MaxStorySize.
func TooLarge(path string) events.Card {
	defect := defectAt(1, "the file is larger than %d KiB: move the detail to another file and link to it", MaxStorySize>>10)
	return events.Card{
		Path: path, ID: idFromName(path), Status: events.StatusOther,
		Contract: events.Contract{Title: oneLine(stem(path))}, Defects: []string{defect.format(path)},
	}
}

// Read returns the story in a file; ok is false if the file is not one. A story
// that cannot be worked on has Defects. Only those that one file shows are found
// here: duplicate ids and unknown or circular dependencies are not.
func (b *Board) Read(path string, content []byte) (card events.Card, ok bool) {
	if !b.MayBeStory(path) {
		return events.Card{}, false
	}
	r := b.read(path, content)
	if !r.isStory {
		return events.Card{}, false
	}
	if r.card.Status == events.StatusDone {
		// Drop the text of a finished story. Nothing reads it, and most stories on a board are finished.
		r.card.Goal, r.card.Criteria, r.card.Notes, r.card.Questions = "", nil, "", nil
		if r.readable {
			r.card.Defects = nil
		}
	}
	return r.card, true
}

// A storyParser builds a card from a file, and keeps the positions that SetStatus needs to edit that file.
type storyParser struct {
	board   *Board
	card    events.Card
	isStory bool
	// readable is false where the file's encoding, front matter or id is broken.
	readable bool
	// opening and closing are the indexes of the front matter's fences. Without one, both are -1.
	opening, closing int
	seen             map[field]int
}

func (b *Board) read(path string, content []byte) *storyParser {
	r := &storyParser{board: b, isStory: true, seen: map[field]int{}}
	r.card = events.Card{Path: path, ID: b.currentID(idFromName(path)), Status: events.StatusOther}
	if len(content) > MaxStorySize {
		r.card.Defects = TooLarge(path).Defects
	} else if defect := r.parse(content); defect != nil {
		r.addDefect(defect)
	}
	if status, byFolder := b.folderStatus(path); byFolder {
		r.card.Status, r.card.StatusName = status, nameOf(b.statuses, status)
	}
	r.card.Title = truncate.Runes(cmp.Or(r.card.Title, oneLine(stem(path)), string(r.card.ID)), maxTitleLength)
	return r
}

func (r *storyParser) addDefect(f *defect) {
	if len(r.card.Defects) < maxDefects {
		r.card.Defects = append(r.card.Defects, f.format(r.card.Path))
	}
}

// parse returns a defect that makes the file unreadable. It adds any other defect to the card, and continues.
func (r *storyParser) parse(content []byte) *defect {
	text, defect := decode(content)
	if defect != nil {
		return defect
	}
	lines := splitLines(text)
	if i := tooNested(lines); i >= 0 {
		return defectAt(i+1, "the line is nested more than %d columns deep: flatten it", maxNesting)
	}
	entries, defect := r.frontMatter(lines)
	if defect != nil {
		return defect
	}
	r.readable = true
	for _, e := range entries {
		r.takeEntry(e, lines[e.line-1])
	}
	_, byFolder := r.board.folderStatus(r.card.Path)
	if r.card.StatusName == "" && !byFolder {
		r.card.Status = events.StatusDraft
		r.addDefect(defectAt(max(r.seen[fieldStatus], 1), "the story has no status: write `status: %s` in front matter, between two lines of --- at the top", nameOf(r.board.statuses, events.StatusReady)))
	}
	r.takeBody(parseBody(lines[r.closing+1:], r.board.isBacklog()))
	return nil
}

func (r *storyParser) frontMatter(lines []string) ([]entry, *defect) {
	r.opening, r.closing = -1, -1
	first := slices.IndexFunc(lines, func(line string) bool { return !isBlank(line) })
	if first < 0 || strings.TrimSpace(lines[first]) != fence {
		return nil, nil
	}
	inside := lines[first+1:]
	length := slices.IndexFunc(inside, func(line string) bool {
		line = strings.TrimRight(line, " \t")
		return line == fence || line == "..."
	})
	if length < 0 {
		return nil, defectAt(first+1, "the front matter is never closed: end it with a line of ---")
	}
	r.opening, r.closing = first, first+1+length
	return parseYAML(inside[:length], first+2, func(key string) bool {
		f, _ := fieldOf(key)
		return f != ""
	})
}

// fence is the line above and below front matter.
const fence = "---"

// numberAsComment matches `depends_on: #12`, which YAML reads as no value and a comment.
var numberAsComment = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:\s+#\d`) })

func (r *storyParser) takeEntry(e entry, source string) {
	f, exact := fieldOf(fold(e.key))
	single := f == fieldID || f == fieldTitle || f == fieldStatus || f == fieldPriority
	earlier := r.seen[f]
	r.seen[f] = e.line
	switch {
	case !exact:
		r.addDefect(defectAt(e.line, "unknown key %q: write %s, or give the key a name that is less like it", e.key, f))
	case f == fieldMerge:
		r.addDefect(defectAt(e.line, "merge keys are not read: write each key out"))
	case single && earlier > 0:
		r.card.Status, r.readable = events.StatusOther, false
		r.addDefect(defectAt(e.line, "%s is also set on line %d: remove one", f, earlier))
	case single && (e.nested || e.isList):
		r.addDefect(defectAt(e.line, "%s must be one value: write it as text, in quotes if it has punctuation", f))
	case e.nested:
		r.addDefect(defectAt(e.line, `%s must be a list of texts: write it as ["a", "b"], with the quotes`, e.key))
	case len(e.values) == 0:
		if !e.isList && numberAsComment().MatchString(source) {
			r.addDefect(defectAt(e.line, "# starts a comment, so %s is empty: put the value in quotes", e.key))
		}
	case single:
		r.takeValue(f, e.values[0], e.line)
	default:
		for _, item := range e.items() {
			r.takeValue(f, item, e.line)
		}
	}
}

func (r *storyParser) takeValue(f field, value string, line int) {
	var err error
	switch card := &r.card; f {
	case fieldID:
		var id events.StoryID
		id, err = parseID(value)
		card.ID = r.board.currentID(cmp.Or(id, card.ID))
		r.readable = r.readable && err == nil
	case fieldTitle:
		card.Title = oneLine(value)
	case fieldStatus:
		r.takeStatus(value, line)
	case fieldPriority:
		card.Priority, err = r.board.Priority(value)
	case fieldDependsOn:
		err = r.takeDependency(value)
	case fieldFiles:
		err = r.takeArea(fileAsArea(value))
	case fieldAreas:
		err = r.takeArea(value)
	default:
		card.Labels = appendNew(card.Labels, oneLine(value))
	}
	if err != nil {
		r.addDefect(defectAt(line, "%v", err))
	}
}

func (r *storyParser) takeStatus(name string, line int) {
	r.card.StatusName = truncate.Runes(oneLine(name), maxTitleLength)
	if status, known := lookUp(r.board.statuses, name); known {
		r.card.Status = status
	} else if _, byFolder := r.board.folderStatus(r.card.Path); !byFolder {
		r.addDefect(defectAt(line, "unknown status %.60q: write one of %s", name, names(r.board.statuses)))
	}
}

func (r *storyParser) takeDependency(value string) error {
	id, err := parseID(value)
	if err == nil {
		r.card.DependsOn = appendNew(r.card.DependsOn, r.board.currentID(id))
	}
	return err
}

func (r *storyParser) takeArea(value string) error {
	glob, err := parseArea(value)
	r.card.Areas = appendNew(r.card.Areas, glob)
	return err
}

func appendNew[S ~string](list []S, item S) []S {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (r *storyParser) takeBody(b body) {
	card := &r.card
	card.Title = cmp.Or(card.Title, b.title)
	card.Goal, card.Criteria, card.Notes = b.goal, b.criteria, b.notes
	card.Questions = questionsOf(card.Contract)

	// An ordinary page can have a title and a description too, so those alone do not make a file a story.
	delete(r.seen, fieldTitle)
	r.isStory = len(r.seen) > 0 || b.criteriaLine > 0 || b.statesGoal || r.board.isBacklog() && strings.Contains(stem(card.Path), " - ")

	// A missing heading is reported at line 1.
	lineOr1 := func(inBody int) int {
		if inBody == 0 {
			return 1
		}
		return r.closing + 1 + inBody
	}
	goalHeading, criteriaHeading, _ := r.board.headings()
	if card.Goal == "" {
		r.addDefect(defectAt(lineOr1(b.goalLine), "the story has no goal: write it under `%s`", goalHeading))
	}
	if len(card.Criteria) == 0 {
		r.addDefect(defectAt(lineOr1(b.criteriaLine), "the story has no acceptance criteria: list them under `%s`, each as `- [ ] …`", criteriaHeading))
	}
}

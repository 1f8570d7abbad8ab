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
	problem := defectAt(1, "the file is larger than %d KiB: move the detail to another file and link to it", MaxStorySize>>10)
	return events.Card{
		Path: path, ID: idFromName(path), Status: events.StatusOther,
		Contract: events.Contract{Title: oneLine(stem(path))}, Defects: []string{problem.format(path)},
	}
}

// Read returns the story in a file; ok is false if the file is not one. A story
// that cannot be worked on has Defects. Only those that one file shows are found
// here: duplicate ids and unknown or circular dependencies are not.
func (b *Board) Read(path string, content []byte) (card events.Card, ok bool) {
	if !b.MayBeStory(path) {
		return events.Card{}, false
	}
	p := b.read(path, content)
	if !p.isStory {
		return events.Card{}, false
	}
	if p.card.Status == events.StatusDone {
		// Drop the text of a finished story. Nothing reads it, and most stories on a board are finished.
		p.card.Goal, p.card.Criteria, p.card.Notes, p.card.Questions = "", nil, "", nil
		if p.readable {
			p.card.Defects = nil
		}
	}
	return p.card, true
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
	p := &storyParser{board: b, isStory: true, seen: map[field]int{}}
	p.card = events.Card{Path: path, ID: b.currentID(idFromName(path)), Status: events.StatusOther}
	if len(content) > MaxStorySize {
		p.card.Defects = TooLarge(path).Defects
	} else if problem := p.parse(content); problem != nil {
		p.addDefect(problem)
	}
	if status, byFolder := b.folderStatus(path); byFolder {
		p.card.Status, p.card.StatusName = status, nameOf(b.statuses, status)
	}
	p.card.Title = truncate.Runes(cmp.Or(p.card.Title, oneLine(stem(path)), string(p.card.ID)), maxTitleLength)
	return p
}

func (p *storyParser) addDefect(d *defect) {
	if len(p.card.Defects) < maxDefects {
		p.card.Defects = append(p.card.Defects, d.format(p.card.Path))
	}
}

// parse returns a defect that makes the file unreadable. It adds any other defect to the card, and continues.
func (p *storyParser) parse(content []byte) *defect {
	text, problem := decode(content)
	if problem != nil {
		return problem
	}
	lines := splitLines(text)
	if i := tooNested(lines); i >= 0 {
		return defectAt(i+1, "the line is nested more than %d columns deep: flatten it", maxNesting)
	}
	entries, problem := p.frontMatter(lines)
	if problem != nil {
		return problem
	}
	p.readable = true
	for _, e := range entries {
		p.takeEntry(e, lines[e.line-1])
	}
	_, byFolder := p.board.folderStatus(p.card.Path)
	if p.card.StatusName == "" && !byFolder {
		p.card.Status = events.StatusDraft
		p.addDefect(defectAt(max(p.seen[fieldStatus], 1), "the story has no status: write `status: %s` in front matter, between two lines of --- at the top", nameOf(p.board.statuses, events.StatusReady)))
	}
	p.takeBody(parseBody(lines[p.closing+1:], p.board.isBacklog()))
	return nil
}

func (p *storyParser) frontMatter(lines []string) ([]entry, *defect) {
	p.opening, p.closing = -1, -1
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
	p.opening, p.closing = first, first+1+length
	return parseYAML(inside[:length], first+2, func(key string) bool {
		f, _ := fieldOf(key)
		return f != ""
	})
}

// fence is the line above and below front matter.
const fence = "---"

// numberAsComment matches `depends_on: #12`, which YAML reads as no value and a comment.
var numberAsComment = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:\s+#\d`) })

func (p *storyParser) takeEntry(e entry, source string) {
	f, exact := fieldOf(fold(e.key))
	single := f == fieldID || f == fieldTitle || f == fieldStatus || f == fieldPriority
	earlier := p.seen[f]
	p.seen[f] = e.line
	switch {
	case !exact:
		p.addDefect(defectAt(e.line, "unknown key %q: write %s, or give the key a name that is less like it", e.key, f))
	case f == fieldMerge:
		p.addDefect(defectAt(e.line, "merge keys are not read: write each key out"))
	case single && earlier > 0:
		p.card.Status, p.readable = events.StatusOther, false
		p.addDefect(defectAt(e.line, "%s is also set on line %d: remove one", f, earlier))
	case single && (e.nested || e.isList):
		p.addDefect(defectAt(e.line, "%s must be one value: write it as text, in quotes if it has punctuation", f))
	case e.nested:
		p.addDefect(defectAt(e.line, `%s must be a list of texts: write it as ["a", "b"], with the quotes`, e.key))
	case len(e.values) == 0:
		if !e.isList && numberAsComment().MatchString(source) {
			p.addDefect(defectAt(e.line, "# starts a comment, so %s is empty: put the value in quotes", e.key))
		}
	case single:
		p.takeValue(f, e.values[0], e.line)
	default:
		for _, item := range e.items() {
			p.takeValue(f, item, e.line)
		}
	}
}

func (p *storyParser) takeValue(f field, value string, line int) {
	var err error
	switch card := &p.card; f {
	case fieldID:
		var id events.StoryID
		id, err = parseID(value)
		card.ID = p.board.currentID(cmp.Or(id, card.ID))
		p.readable = p.readable && err == nil
	case fieldTitle:
		card.Title = oneLine(value)
	case fieldStatus:
		p.takeStatus(value, line)
	case fieldPriority:
		card.Priority, err = p.board.Priority(value)
	case fieldDependsOn:
		err = p.takeDependency(value)
	case fieldFiles:
		err = p.takeArea(fileAsArea(value))
	case fieldAreas:
		err = p.takeArea(value)
	default:
		card.Labels = appendNew(card.Labels, oneLine(value))
	}
	if err != nil {
		p.addDefect(defectAt(line, "%v", err))
	}
}

func (p *storyParser) takeStatus(name string, line int) {
	p.card.StatusName = truncate.Runes(oneLine(name), maxTitleLength)
	if status, known := lookUp(p.board.statuses, name); known {
		p.card.Status = status
	} else if _, byFolder := p.board.folderStatus(p.card.Path); !byFolder {
		p.addDefect(defectAt(line, "unknown status %.60q: write one of %s", name, names(p.board.statuses)))
	}
}

func (p *storyParser) takeDependency(value string) error {
	id, err := parseID(value)
	if err == nil {
		p.card.DependsOn = appendNew(p.card.DependsOn, p.board.currentID(id))
	}
	return err
}

func (p *storyParser) takeArea(value string) error {
	glob, err := parseArea(value)
	p.card.Areas = appendNew(p.card.Areas, glob)
	return err
}

func appendNew[S ~string](list []S, item S) []S {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (p *storyParser) takeBody(b body) {
	card := &p.card
	card.Title = cmp.Or(card.Title, b.title)
	card.Goal, card.Criteria, card.Notes = b.goal, b.criteria, b.notes
	card.Questions = questionsOf(card.Contract)

	// An ordinary page can have a title and a description too, so those alone do not make a file a story.
	delete(p.seen, fieldTitle)
	p.isStory = len(p.seen) > 0 || b.criteriaLine > 0 || b.statesGoal || p.board.isBacklog() && strings.Contains(stem(card.Path), " - ")

	// A missing heading is reported at line 1.
	lineOr1 := func(inBody int) int {
		if inBody == 0 {
			return 1
		}
		return p.closing + 1 + inBody
	}
	goalHeading, criteriaHeading, _ := p.board.headings()
	if card.Goal == "" {
		p.addDefect(defectAt(lineOr1(b.goalLine), "the story has no goal: write it under `%s`", goalHeading))
	}
	if len(card.Criteria) == 0 {
		p.addDefect(defectAt(lineOr1(b.criteriaLine), "the story has no acceptance criteria: list them under `%s`, each as `- [ ] …`", criteriaHeading))
	}
}

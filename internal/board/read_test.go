package board

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utf "golang.org/x/text/encoding/unicode"

	"landfall/events"
)

const (
	storyPath = "stories/S-12.md"
	story     = `---
id: S-12
status: ready
priority: high
depends_on: [S-1, S-2]
areas: ["parser/**"]
labels: [money]
---
# Accept negative amounts

## Goal
A refund such as -4.50 is read as an amount.

## Acceptance criteria
- [ ] Parse("-4.50") gives -450 cents
- [ ] A lone minus
  is refused
`
)

func storyCard() events.Card {
	return events.Card{
		Path: storyPath, ID: "S-12", Status: events.StatusReady, StatusName: "ready", Priority: 1,
		DependsOn: []events.StoryID{"S-1", "S-2"},
		Contract: events.Contract{
			Title: "Accept negative amounts", Goal: "A refund such as -4.50 is read as an amount.",
			Criteria: []string{`Parse("-4.50") gives -450 cents`, "A lone minus\nis refused"},
			Areas:    []string{"parser/**"}, Labels: []string{"money"},
		},
	}
}

func markdown(t testing.TB) *Board {
	b, err := New(events.Board{Kind: events.BoardMarkdown, Path: "stories"}, nil)
	require.NoError(t, err)
	return b
}

func mustRead(t require.TestingT, b *Board, path, content string) events.Card {
	card, ok := b.Read(path, []byte(content))
	require.True(t, ok, "%s is not read as a story", path)
	return card
}

// edited returns the story with each old text replaced by the new one after it.
func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(story) }

func utf16(order utf.Endianness, text string) string {
	encoded, _ := utf.UTF16(order, utf.UseBOM).NewEncoder().String(text)
	return encoded
}

// spellings are ways to write the story that all mean the same.
func spellings() map[string]string {
	return map[string]string{
		"clean":               story,
		"CRLF":                edited("\n", "\r\n"),
		"no-break spaces":     edited("# ", "#\u00a0", "- [ ] ", "-\u00a0[ ]\u00a0", "on: ", "on:\u00a0"),
		"CR":                  edited("\n", "\r"),
		"byte-order mark":     "\uFEFF" + story,
		"UTF-16 LE":           utf16(utf.LittleEndian, edited("\n", "\r\n")),
		"UTF-16 BE":           utf16(utf.BigEndian, story),
		"blank lines first":   "\n\n" + story,
		"trailing space":      edited("\n", "  \n"),
		"no last newline":     strings.TrimSpace(story),
		"capital keys":        edited("status:", "Status:", "priority: high", "Priority: HIGH"),
		"quoted status":       edited("status: ready", `"status": 'ready' # draft | done`),
		"heading case":        edited("## Acceptance criteria", "### **acceptance CRITERIA:**", "## Goal", "## goal ##"),
		"underlined headings": edited("## Goal", "Goal\n----", "# Accept negative amounts", "Accept negative amounts\n==="),
		"description":         edited("## Goal", "## Description"),
		"stars":               edited("- [ ]", "*"),
		"numbers":             edited("- [ ] P", "1. P", "- [ ] A", "2) A", "  is", "   is"),
		"ticked":              edited("[ ] P", "[x] P", "[ ] A", "[X] A"),
		"loose list":          edited("cents\n", "cents\n\n"),
		"one string":          edited("[S-1, S-2]", "S-1, S-2", `["parser/**"]`, "parser", "[money]", "money"),
		"block lists":         edited(" [S-1, S-2]", "\n- S-1\n- S-2\n- S-1"),
		"depends-on":          edited("depends_on", "depends-on"),
		"dependson":           edited("depends_on", "dependson"),
		"two keys":            edited("depends_on: [S-1, S-2]", "blocked by: S-1\ndependencies: [S-2]"),
		"alias":               edited("depends_on: [S-1, S-2]", "first: &first [S-1, S-2]\ndepends_on: *first"),
		"id from the name":    edited("id: S-12\n", ""),
		"folded title":        edited("# Accept negative amounts\n", "", "labels", "title: >-\n  Accept negative\n  amounts\nlabels"),
		"other tools' keys":   edited("labels", "assignee: @ada\nreviewers:\n  lead: [a]\nlabels"),
		"comments":            edited("## Goal\n", "## Goal\n<!-- [NEEDS CLARIFICATION: an example] -->\n"),
	}
}

func TestSpellingsReadAlike(t *testing.T) {
	for name, content := range spellings() {
		assert.Equal(t, storyCard(), mustRead(t, markdown(t), storyPath, content), name)
	}
}

func TestDefectsNameTheLine(t *testing.T) {
	for _, c := range []struct{ content, want string }{
		{edited("A refund such as -4.50 is read as an amount.", ""), ":11: the story has no goal"},
		{edited("## Goal", "## Background"), ":1: the story has no goal"},
		{edited("- [ ] ", ""), ":14: the story has no acceptance criteria"},
		{edited("ready", "redy"), `:3: unknown status "redy": write one of draft, ready, done`},
		{edited("status: ready\n", ""), ":1: the story has no status"},
		{edited("high", "1"), `:4: unknown priority "1"`},
		{edited("high", "[high]"), ":4: priority must be one value"},
		{edited("depends_on", "depnds_on"), `:5: unknown key "depnds_on": write depends_on`},
		{edited("depends_on", "dependancies"), `:5: unknown key "dependancies"`}, //nolint:misspell // The typo is the test.
		{edited("labels", "lables"), `:7: unknown key "lables": write labels`},
		{edited("[S-1, S-2]", "#12"), ":5: # starts a comment"},
		{edited("[S-1, S-2]", "[{id: S-1}]"), ":5: depends_on must be a list of texts"},
		{edited("[S-1, S-2]", "*missing"), ":5: depends_on must be a list of texts"},
		{edited("depends_on: [S-1, S-2]", "owner: ada\n  depends_on: S-1"), "not valid YAML"},
		{edited("depends_on: [S-1, S-2]", "owner: ada\ndepends_on:S-1"), "not valid YAML"},
		{edited("depends_on: [S-1, S-2]", "x: &x {depends_on: S-1}\n<<: *x"), ":6: merge keys are not read"},
		{edited("parser/**", "parser/["), ":6: the area \"parser/[\" is not a glob"},
		{edited("parser/**", `src\\parser`), ":6: the area"},
		{edited("parser/**", "../other"), ":6: the area \"../other\" is not a part of the repository"},
		{edited("id: S-12", `id: "S\e12"`), ":2: \"S\\x1b12\" cannot be an id"},
		{edited("id: S-12", "id: --force"), ":2: \"--force\" cannot be an id"},
		{edited("priority: high", "Status: done"), ":4: status is also set on line 3"},
		{edited("priority: high", "status: done"), ":4: this is not valid YAML"},
		{edited("priority: high", "title: Fix: this"), ":4: this is not valid YAML"},
		{edited("---\n#", "#"), ":1: the front matter is never closed"},
		{edited("refund", "r\xe9fund"), ":12: this is not UTF-8 text"},
		{edited("[money]", strings.Repeat("[", 10_000)), ":7: the YAML has more than 20 levels"},
		{edited(" [money]", "\n"+strings.Repeat("- ", 100)+"a"), ":8: the YAML has more than 20 levels"},
		{edited("[money]", "[&a a"+strings.Repeat(", *a", 21)+"]"), ":7: the YAML has more than"},
		{edited("money", strings.Repeat("a,", maxYAMLSize)), ":2: the YAML is larger than 32 KiB"},
		{story + strings.Repeat("> ", 50_000), ":18: the line is nested"},
		{story + strings.Repeat("a", MaxStorySize), ":1: the file is larger than 256 KiB"},
	} {
		card := mustRead(t, markdown(t), storyPath, c.content)
		assert.Equal(t, events.StoryID("S-12"), card.ID, c.want)
		assert.NotEqual(t, events.StatusDone, card.Status, c.want)
		if assert.Len(t, card.Defects, 1, c.want) {
			assert.Contains(t, card.Defects[0], c.want)
			assert.True(t, strings.HasPrefix(card.Defects[0], storyPath+":"))
		}
	}
}

func TestWhatIsAStory(t *testing.T) {
	b := markdown(t)
	for path, want := range map[string]bool{
		"stories/epic one/Café crème.md": true, "stories/email-template.md": true, "stories/readme-links.markdown": true,
		"stories/README.md": false, "stories/a/readme.fr.md": false, "stories/TEMPLATE.md": false, "stories/bug.template.md": false,
		"stories/_ideas/a.md": false, "stories/.a.md": false, "stories/Button.stories.js": false, "stories-old/a.md": false, "a.md": false,
	} {
		_, ok := b.Read(path, []byte(story))
		assert.Equal(t, want, ok, path)
		assert.Equal(t, want, b.MayBeStory(path), path)
	}
	for _, prose := range []string{"", "# Plans\n\n## Summary\nSome.\n", "---\ntitle: Intro\n---\nHello\n"} {
		_, ok := b.Read("stories/intro.md", []byte(prose))
		assert.False(t, ok, prose)
	}
	bare := mustRead(t, b, storyPath, story[strings.Index(story, "# "):])
	assert.Equal(t, events.StatusDraft, bare.Status)
	assert.Len(t, bare.Defects, 1)
}

func TestIDsAndTitles(t *testing.T) {
	b := markdown(t)
	for _, id := range []string{"12", "007", "1.10", "1e3", "true", "0x1F"} {
		card := mustRead(t, b, storyPath, edited("S-12", id, "S-1,", id+","))
		assert.Equal(t, []events.StoryID{events.StoryID(id), events.StoryID(id)}, []events.StoryID{card.ID, card.DependsOn[0]})
	}
	nameless := edited("id: S-12\n", "")
	assert.EqualValues(t, "café crème", mustRead(t, b, "stories/cafe\u0301 crème.md", nameless).ID)
	assert.EqualValues(t, "rf x", mustRead(t, b, "stories/-rf\nx.md", nameless).ID)
	card := mustRead(t, b, storyPath, edited("Accept negative", "-$(rm) `x` <script>\x1b\u202e"))
	assert.Equal(t, "-$(rm) `x` <script> amounts", card.Title)
}

func TestParts(t *testing.T) {
	card := mustRead(t, markdown(t), storyPath, `---
status: ready
---
# Title
Before.

## Goal
One.

### Detail
- [x] two

~~~
## Acceptance criteria
- not one
~~~

## Acceptance criteria
All of:
- [x] #4 is fixed
  - [x] nested
- [ ]

### Errors
- [link](x) works

## Later
- not one either
`)
	assert.Equal(t, "One.\n\n### Detail\n- [ ] two\n\n~~~\n## Acceptance criteria\n- not one\n~~~", card.Goal)
	assert.Equal(t, []string{"#4 is fixed\n- [ ] nested", "[link](x) works"}, card.Criteria)
	assert.Equal(t, "Before.\n\nAll of:\n### Errors\n## Later\n- not one either", card.Notes)
}

func TestQuestions(t *testing.T) {
	for text, want := range map[string][]string{
		"[NEEDS CLARIFICATION: which\n`a[0]`?] and [needs clarification: why]": {"which `a[0]`?", "why"},
		"[NEEDS CLARIFICATION]":                 {"a marker does not say what needs clarifying"},
		"[NEEDS CLARIFICATION: open\n\nmore":    {"open"},
		"`[NEEDS CLARIFICATION]`":               nil,
		"```\n[NEEDS CLARIFICATION: no]\n```":   nil,
		"`` ` [NEEDS CLARIFICATION: no] ``":     nil,
		"    [NEEDS CLARIFICATION: indented]\n": nil,
	} {
		assert.Equal(t, want, mustRead(t, markdown(t), storyPath, story+"\n## More\n\n"+text).Questions, text)
	}
}

func TestADoneStoryHasNoTextAndNoDefects(t *testing.T) {
	want := storyCard()
	want.Status, want.StatusName, want.Goal, want.Criteria = events.StatusDone, "Done", "", nil
	assert.Equal(t, want, mustRead(t, markdown(t), storyPath, edited("ready", "Done")))
	assert.Empty(t, mustRead(t, markdown(t), storyPath, "---\nstatus: done\n---\n").Defects)
}

func TestAreas(t *testing.T) {
	for area, want := range map[string]string{
		"parser": "parser/**", "parser/": "parser/**", "./parser//lex": "parser/lex/**", "/parser": "parser/**", ".": "**",
		".github": ".github/**", "api/v1.2": "api/v1.2/**", "conf.d/": "conf.d/**", "{a,b}": "{a,b}/**",
		"main.go": "main.go", "**/*.go": "**/*.go", "cmd/*": "cmd/*", "parser/**/": "parser/**",
	} {
		got, err := parseArea(area)
		require.NoError(t, err)
		assert.Equal(t, want, got, area)
	}
	glob, _ := parseArea("Makefile")
	assert.True(t, doublestar.MatchUnvalidated(glob, "Makefile"))
	assert.Equal(t, []string{"{a,b}/*.go", "c/**"}, mustRead(t, markdown(t), storyPath, edited(`["parser/**"]`, `"{a,b}/*.go, c"`)).Areas)
}

func TestBlankLinesInADeepListAreCheap(t *testing.T) {
	lines := splitLines(strings.Repeat("- ", 90) + "a" + strings.Repeat("\n \n", 50_000) + "## Goal\nb")
	source, _ := joinForParser(lines, make([]bool, len(lines)))
	assert.Less(t, len(source), 200)
	assert.Equal(t, 100_001, parseBody(lines, false).goalLine)
}

func BenchmarkRead10000(b *testing.B) {
	board := markdown(b)
	for b.Loop() {
		for i := range 10_000 {
			board.Read(fmt.Sprintf("stories/S-%d.md", i), []byte(story))
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, content := range spellings() {
		f.Add([]byte(content))
	}
	f.Add([]byte(task))
	boards := map[string]*Board{storyPath: markdown(f), taskPath: backlog(f, backlogSettings)}
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = New(boards[taskPath].config, content)
		for path, b := range boards {
			card, ok := b.Read(path, content)
			if !ok {
				continue
			}
			require.NotEmpty(t, card.ID)
			require.False(t, strings.ContainsFunc(string(card.ID)+card.Title+strings.Join(card.Defects, ""), isControl))
			if edit, err := b.SetStatus(path, content, events.StatusDone); err == nil {
				after := mustRead(t, b, edit.Path, string(edit.Content))
				require.Equal(t, events.StatusDone, after.Status)
				require.Equal(t, card.DependsOn, after.DependsOn)
			}
		}
	})
}

package board

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/internal/truncate"
)

func TestNextID(t *testing.T) {
	for _, c := range []struct {
		board    *Board
		existing []events.StoryID
		want     events.StoryID
	}{
		{markdown(t), nil, "S-1"},
		{markdown(t), []events.StoryID{"s-9", "S-10", "login", "fix-utf-8", "S-99999999999999999999"}, "S-11"},
		{markdown(t), []events.StoryID{"APP-007", "APP-003", "S-40"}, "APP-008"},
		{markdown(t), []events.StoryID{"01-login", "02-logout"}, "03"},
		{backlog(t, ""), nil, "TASK-1"},
		{backlog(t, backlogSettings), []events.StoryID{"DRAFT-20", "DRAFT-21", "DRAFT-22", "LED-4.02", "task-6"}, "LED-7"},
		{backlog(t, "task_prefix: v2\nzero_padded_ids: 3"), []events.StoryID{"V2-009"}, "V2-010"},
	} {
		assert.Equal(t, c.want, c.board.NextID(c.existing))
	}
}

func TestWriteIsPlain(t *testing.T) {
	card := storyCard()
	card.Criteria = card.Criteria[:1]
	edit, err := markdown(t).Write(card)
	require.NoError(t, err)
	assert.Equal(t, "stories/S-12-accept-negative-amounts.md", edit.Path)
	assert.Equal(t, `---
id: S-12
status: ready
priority: high
depends_on: [S-1, S-2]
areas: [parser/**]
labels: [money]
---

# Accept negative amounts

## Goal

A refund such as -4.50 is read as an amount.

## Acceptance criteria

- [ ] Parse("-4.50") gives -450 cents
`, string(edit.Content))
}

func TestWriteKeepsFormattersFromOtherText(t *testing.T) {
	card := storyCard()
	card.Goal, card.Areas = "See https://example.com for *all* of it.", []string{"**/*.go"}
	edit, err := markdown(t).Write(card)
	require.NoError(t, err)
	assert.Contains(t, string(edit.Content), "# prettier-ignore\nareas: [\"**/*.go\"]\n")
	assert.Regexp(t, `(?s)markdownlint-disable.*prettier-ignore-start.*\*all\*.*prettier-ignore-end`, string(edit.Content))
}

func TestAStoryWithPlaceholdersHasDefects(t *testing.T) {
	for _, b := range []*Board{markdown(t), backlog(t, "")} {
		edit, err := b.Write(events.Card{ID: b.NextID(nil), Contract: events.Contract{Title: "Later"}})
		require.NoError(t, err)
		card := mustRead(t, b, edit.Path, string(edit.Content))
		assert.Equal(t, events.StatusDraft, card.Status)
		require.Len(t, card.Defects, 2)
		assert.Contains(t, card.Defects[0], "no goal")
		assert.Contains(t, card.Defects[1], "no acceptance criteria")
	}
}

func TestWriteKeepsQuestions(t *testing.T) {
	card := storyCard()
	card.Questions = []string{"Which currency?"}
	edit, err := markdown(t).Write(card)
	require.NoError(t, err)
	assert.Equal(t, card.Questions, mustRead(t, markdown(t), edit.Path, string(edit.Content)).Questions)
}

func TestWriteRefusesBadCards(t *testing.T) {
	for want, card := range map[string]events.Card{
		"cannot be an id":        {},
		"cannot have the status": {ID: "S-1", Status: events.StatusOther},
		"is not a glob":          {ID: "S-1", Contract: events.Contract{Areas: []string{"{"}}},
		"larger than 256 KiB":    {ID: "S-1", Contract: events.Contract{Goal: strings.Repeat("a", MaxStorySize)}},
		"columns deep":           {ID: "S-1", Contract: events.Contract{Goal: strings.Repeat("> ", 100_000) + "a"}},
		"would not be a story":   {ID: "README", Contract: events.Contract{Title: "?"}},
	} {
		_, err := markdown(t).Write(card)
		assert.ErrorContains(t, err, want)
	}
}

// awkward lists text that means something to YAML, Markdown, a shell or the reader.
func awkward() []string {
	return []string{
		"a", "é", " ", "\t", "\n", "\n\n", "    ", "---", "===", "...", "```", "~~~", "# ", " #", "## Goal", "## Notes", "## Acceptance criteria",
		"- ", "1. ", "[ ] ", "#1 ", "> ", "<!--", "-->", "<script>", ": ", ",", "'", `"`, `\`, "*a", "&a", "null", "1.10", "$(x)", "$&", "../", "[a]: b",
		goalMarker + markerBegin, goalMarker + markerEnd, notesMarker + markerEnd, "<!-- AC:END -->", "🙂",
	}
}

func requireRoundTrip(t require.TestingT, b *Board, title, goal, criterion, notes string) {
	// Each text is in the form that the reader gives, so it must come back exactly.
	line, text := oneLine("T"+title), func(s string) string { return normalise(splitLines(s)) }
	want := events.Card{ID: b.NextID(nil), Status: events.StatusReady, Priority: 1, DependsOn: []events.StoryID{"X-1"}}
	want.Contract = events.Contract{
		Title: line, Goal: text(goal + "."), Criteria: []string{text(criterion + "."), "last"}, Notes: text(notes), Labels: []string{line},
	}
	edit, err := b.Write(want)
	require.NoError(t, err)
	require.True(t, filepath.IsLocal(edit.Path))
	got := mustRead(t, b, edit.Path, string(edit.Content))
	want.Path, want.StatusName, want.Questions = edit.Path, got.StatusName, got.Questions
	require.Equal(t, want, got)
}

func TestWrittenStoriesReadBack(t *testing.T) {
	boards := []*Board{markdown(t), backlog(t, backlogSettings)}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(awkward()), 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		for _, b := range boards {
			requireRoundTrip(t, b, text.Draw(t, "title"), text.Draw(t, "goal"), text.Draw(t, "criterion"), text.Draw(t, "notes"))
		}
	})
}

func TestAnEmptyItemInsideACriterionDoesNotEndIt(t *testing.T) {
	for _, item := range []string{"-", "1.", "- *", "> -\n>"} {
		requireRoundTrip(t, markdown(t), "", "", "a\n\n"+item+"\n\nb", "")
	}
}

func FuzzWrite(f *testing.F) {
	for _, text := range awkward() {
		f.Add(text, text, text, text)
	}
	boards := []*Board{markdown(f), backlog(f, backlogSettings)}
	f.Fuzz(func(t *testing.T, title, goal, criterion, notes string) {
		// Keep the input valid text, and well within every limit.
		text := func(s string) string {
			return truncate.Runes(strings.ReplaceAll(strings.ToValidUTF8(s, ""), "\x00", ""), 200)
		}
		for _, b := range boards {
			requireRoundTrip(t, b, text(title), text(goal), text(criterion), text(notes))
		}
	})
}

package board

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestReadIssueFields(t *testing.T) {
	const contract = "### Goal\r\nIt works.\r\n\r\n### Acceptance criteria\r\n- [ ] It does\r\n\r\n"
	for _, c := range []struct {
		text      string
		dependsOn []events.StoryID
		areas     []string
		defect    string
	}{
		{text: "Depends on #3, #4 and #3", dependsOn: []events.StoryID{"3", "4"}},
		{text: "- **Blocked by:** #7", dependsOn: []events.StoryID{"7"}},
		{text: "### Depends on\n\n- #5\n- #6\n\n### Areas\n\n`src/**`, docs\n\n### Notes\nSee #9", dependsOn: []events.StoryID{"5", "6"}, areas: []string{"src/**", "docs/**"}},
		{text: "### Depends on\n\n_No response_"},
		{text: "Depends on the weather.\nAreas of doubt remain."},
		{text: "```\nDepends on #3\n```"},
		{text: "Depends on other/repo#3", defect: "an issue of this repository"},
		{text: "Depends on https://example.com/a/b/issues/3", defect: "an issue of this repository"},
		{text: "Depends on: the parser", defect: "write it as #12"},
		{text: "Areas: ../up", defect: "not a part of the repository"},
	} {
		card := ForIssues().ReadIssue(Issue{ID: "1", URL: "u", Title: "T", Body: contract + c.text})
		assert.Equal(t, c.dependsOn, card.DependsOn, c.text)
		assert.Equal(t, c.areas, card.Areas, c.text)
		assert.Equal(t, "It works.", card.Goal, c.text)
		if c.defect == "" {
			assert.Empty(t, card.Defects, c.text)
		} else if assert.Len(t, card.Defects, 1, c.text) {
			assert.Contains(t, card.Defects[0], c.defect)
		}
	}
}

func TestAnIssueReadsBackAsItWasWritten(t *testing.T) {
	b := ForIssues()
	for _, goal := range []string{"Plain.", "## Acceptance criteria\n- [ ] Smuggled", "Depends on #99", "```\nunclosed", "<!-- hidden -->"} {
		want := events.Card{Priority: 1, DependsOn: []events.StoryID{"#4"}, Contract: events.Contract{
			Title: "A title", Goal: goal, Criteria: []string{"One", "Two\nlines"}, Notes: "Areas: none of these",
			Areas: []string{"src/*.{c,h}"}, Labels: []string{"refactor"},
		}}
		issue, err := b.WriteIssue(want)
		require.NoError(t, err, goal)
		want.DependsOn = []events.StoryID{"4"}
		assert.Equal(t, want, b.ReadIssue(issue), issue.Body)
	}
	_, err := b.WriteIssue(events.Card{DependsOn: []events.StoryID{"S-1"}})
	assert.Error(t, err)
}

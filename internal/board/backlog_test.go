package board

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

const (
	backlogSettings = `project_name: "Ledger"
statuses: ["To Do", "In Progress", "Done"]
date_format: yyyy-mm-dd hh:mm
onStatusChange: echo: "$TASK_ID" > changed
task_prefix: "led"
`
	taskPath = "backlog/tasks/led-7 - Round-halves.md"
	task     = `---
id: LED-7
title: >-
  Round halves
  to even
status: To Do
assignee: @ada
created_date: '2026-03-01 09:30'
labels:
  - money
dependencies:
  - task-04
  - LED-5.1
modified_files:
  - app/[id]/page.tsx
priority: low
---

## Description

<!-- SECTION:DESCRIPTION:BEGIN -->
Halves drift upward.

## Example
2.5 gives 2.
<!-- SECTION:DESCRIPTION:END -->

## Acceptance Criteria
<!-- AC:BEGIN -->
- [x] #1 2.5 gives 2
- [ ] #2 3.5 gives 4
<!-- AC:END -->

## Definition of Done
<!-- DOD:BEGIN -->
- [ ] #1 Tests pass
<!-- DOD:END -->
`
)

func backlog(t testing.TB, settings string) *Board {
	b, err := New(events.Board{Kind: events.BoardBacklog, Path: "backlog"}, []byte(settings))
	require.NoError(t, err)
	return b
}

func TestTask(t *testing.T) {
	card := mustRead(t, backlog(t, backlogSettings), taskPath, task)
	assert.Equal(t, events.Card{
		Path: taskPath, ID: "LED-7", Status: events.StatusReady, StatusName: "To Do", Priority: -1,
		DependsOn: []events.StoryID{"LED-04", "LED-5.1"},
		Contract: events.Contract{
			Title: "Round halves to even", Goal: "Halves drift upward.\n\n## Example\n2.5 gives 2.",
			Criteria: []string{"2.5 gives 2", "3.5 gives 4"}, Notes: "## Definition of Done\n\n- [ ] #1 Tests pass",
			Areas: []string{`app/\[id\]/page.tsx`}, Labels: []string{"money"},
		},
	}, card)
	assert.Equal(t, events.StoryID("led-4").Key(), card.DependsOn[0].Key())
}

func TestFolders(t *testing.T) {
	b := backlog(t, backlogSettings)
	assert.Equal(t, events.StatusDraft, mustRead(t, b, "backlog/drafts/draft-1 - A.md", task).Status)
	assert.Equal(t, events.StatusDone, mustRead(t, b, "backlog/completed/led-7 - A.md", task).Status)
	for _, path := range []string{"backlog/archive/tasks/led-7 - A.md", "backlog/docs/a.md", "backlog/tasks/readme.md", "backlog/config.yml"} {
		assert.False(t, b.MayBeStory(path), path)
	}
	broken := mustRead(t, b, taskPath, "---\nid: [\n---\n")
	assert.EqualValues(t, "led-7", broken.ID)
	assert.Len(t, broken.Defects, 1)
	assert.Equal(t, "backlog/config.yml", SettingsPath(b.config))
	assert.Empty(t, SettingsPath(markdown(t).config))
}

func TestColumns(t *testing.T) {
	for settings, want := range map[string]map[string]events.Status{
		"":                                  {"to do": "ready", "In Progress": "other", "Done": "done", "Draft": "draft"},
		"statuses: [Ideas, Ready, Shipped]": {"Ideas": "other", "Ready": "ready", "Shipped": "done"},
		"statuses:\n- Neu\n- Offen\n- Fertig\ndefault_status: Offen": {"Neu": "other", "Offen": "ready", "Fertig": "done"},
	} {
		for name, status := range want {
			card := mustRead(t, backlog(t, settings), taskPath, strings.Replace(task, "To Do", name, 1))
			assert.Equal(t, status, card.Status, name)
			assert.Empty(t, card.Defects, name)
		}
	}
	edit, err := backlog(t, `statuses: [To Do, Done, "Won't Do"]`).SetStatus(taskPath, []byte(task), events.StatusDone)
	require.NoError(t, err)
	assert.Contains(t, string(edit.Content), "status: Done\n")
}

func TestBadSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"a: b\nstatuses: [a, \"b\n": "backlog/config.yml:2: this is not valid YAML",
		"statuses: [Done]":          "no status means ready",
	} {
		_, err := New(events.Board{Kind: events.BoardBacklog, Path: "backlog"}, []byte(settings))
		assert.ErrorContains(t, err, want)
	}
}

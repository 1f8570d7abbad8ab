package board

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// The layout and the fixed names of a Backlog.md board.
const (
	settingsName    = "config.yml"
	tasksFolder     = "tasks"
	draftsFolder    = "drafts"
	completedFolder = "completed"
	draftStatus     = "Draft"
	draftPrefix     = "DRAFT"
	// defaultPrefix is the prefix of ids unless the board sets another. Older tasks keep it.
	defaultPrefix = "TASK"
)

// configure reads the statuses, priorities and id format from Backlog.md's config.yml. It reads nothing else, and in
// particular never the shell command that the file can hold.
func (b *Board) configure(content []byte) error {
	settings, problem := readSettings(content)
	if problem != nil {
		return errors.WithHint(errors.Newf("%s", problem.format(SettingsPath(b.config))), "correct the file and commit it")
	}
	first := func(key string) string { return strings.Join(settings[key], "") }
	list := func(key string, otherwise ...string) []string {
		if len(settings[key]) == 0 {
			return otherwise
		}
		return settings[key]
	}
	b.prefix = strings.ToUpper(cmp.Or(first("taskprefix"), defaultPrefix))
	digits, _ := strconv.Atoi(first("zeropaddedids")) // Anything but a number turns padding off.
	b.digits = min(max(digits, 0), maxDigits)

	b.priorities = nil
	priorities := list("priorities", "high", "medium", "low")
	for i, name := range priorities {
		b.priorities = append(b.priorities, named[events.Priority]{strings.ToLower(name), events.Priority(len(priorities)/2 - i)})
	}
	b.statuses = backlogStatuses(list("statuses", "To Do", "In Progress", "Done"), first("defaultstatus"))
	if nameOf(b.statuses, events.StatusReady) == "" {
		return errors.WithHint(errors.Newf("%s: no status means ready", SettingsPath(b.config)), `add "To Do" to statuses, before the last one`)
	}
	return nil
}

func readSettings(content []byte) (map[string][]string, *defect) {
	text, problem := decode(content)
	if problem != nil {
		return nil, problem
	}
	wanted := func(key string) bool {
		return slices.Contains([]string{"statuses", "defaultstatus", "priorities", "taskprefix", "zeropaddedids"}, key)
	}
	entries, problem := parseYAML(splitLines(text), 1, wanted)
	settings := map[string][]string{}
	for _, e := range entries {
		settings[fold(e.key)] = e.values
	}
	return settings, problem
}

// backlogStatuses maps a board's columns to statuses. The last column means done, but a landing writes Done if there is
// such a column, since the last may be "Won't Do".
func backlogStatuses(columns []string, defaultStatus string) []named[events.Status] {
	words := []named[events.Status]{{draftStatus, events.StatusDraft}}
	// claim assigns status to the first candidate that is a column and has no status yet.
	claim := func(status events.Status, candidates ...string) {
		for _, name := range candidates {
			i := slices.IndexFunc(columns, func(column string) bool { return fold(column) == fold(name) })
			if _, taken := lookUp(words, name); i >= 0 && !taken {
				words = append(words, named[events.Status]{columns[i], status})
				return
			}
		}
	}
	claim(events.StatusDone, "Done")
	claim(events.StatusDone, columns[len(columns)-1])
	claim(events.StatusReady, append([]string{"To Do", "Ready", defaultStatus}, columns...)...)
	for _, column := range columns {
		claim(events.StatusOther, column)
	}
	return words
}

// folder returns the folder of a Backlog.md board that holds the file.
func (b *Board) folder(name string) string {
	if !b.isBacklog() {
		return ""
	}
	folder, _, _ := strings.Cut(strings.TrimPrefix(name, b.config.Path+"/"), "/")
	return folder
}

// folderStatus returns the status that a task's folder implies. It overrides the status in the file.
func (b *Board) folderStatus(name string) (events.Status, bool) {
	switch b.folder(name) {
	case draftsFolder:
		return events.StatusDraft, true
	case completedFolder:
		return events.StatusDone, true
	}
	return "", false
}

// currentID spells task-4 and 4 as BACK-4 on a board whose prefix is now BACK.
func (b *Board) currentID(id events.StoryID) events.StoryID {
	if !b.isBacklog() {
		return id
	}
	upper := strings.ToUpper(string(id))
	number := strings.TrimPrefix(upper, defaultPrefix+"-")
	if number == "" || strings.Trim(number, "0123456789.") != "" || upper == b.prefix+"-"+number {
		return id
	}
	return events.StoryID(b.prefix + "-" + number)
}

func isDraftID(id events.StoryID) bool {
	return strings.HasPrefix(strings.ToUpper(string(id)), draftPrefix+"-")
}

// Package prompt renders the prompts for agents, and the JSON Schemas of their answers. The wording is in the template
// files beside this one.
package prompt

import (
	"embed"
	"fmt"
	"strings"
	"sync"
	"text/template"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

//go:embed *.tmpl
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"join":   strings.Join,
		"number": func(i int) int { return i + 1 },
		"fence":  fence,
		"some":   firstPaths,
	}).ParseFS(files, "*.tmpl"))
})

// fence wraps text in a code fence that is longer than any run of backticks in it, to mark it as data.
func fence(text string) string {
	longest, run := 2, 0
	for _, c := range []byte(text) {
		run++
		if c != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	line := strings.Repeat("`", longest+1)
	return line + "\n" + strings.TrimRight(text, "\n") + "\n" + line
}

// firstPaths lists the first 30 paths, and counts the rest.
func firstPaths(paths []string) string {
	const most = 30
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}

func render[T any](file string, data T) (string, error) {
	var text strings.Builder
	err := templates().ExecuteTemplate(&text, file, data)
	return text.String(), errors.Wrapf(err, "write the prompt from %s", file)
}

// Worker is the input to a worker's prompt.
type Worker struct {
	Story    events.StoryID
	Contract events.Contract
	// Profile is the text that the project has published for this role.
	Profile  string
	Validate string
	// SlowGate is set if `landfall check` runs only the story's own tests where it can.
	SlowGate bool
	Done     []events.DoneCheck
	// NeedsTest is false for a story whose labels exempt it.
	NeedsTest bool
	BoardDir  string
	// Submodules is set if the repository has any.
	Submodules bool
	// Encrypted is set if it has files that a required git filter covers.
	Encrypted bool
	// ClosedNetwork is set if the sandbox lets it reach only listed hosts.
	ClosedNetwork bool
	// Base is the base branch, and BaseCommit the commit that the work starts from.
	Base       string
	BaseCommit events.SHA
	// TestPaths are the globs of the files that count as tests.
	TestPaths []string
	// Program is the path of `landfall`, for a shell that resets PATH.
	Program      string
	Dependencies []Dependency
	// Resumed is set if the copy holds earlier work on this story.
	Resumed   bool
	Conflicts Conflicts
	// SetupChanges are the files that the set-up has changed or made.
	SetupChanges []string
	// SetupFailure is the output of a set-up that the earlier work breaks.
	SetupFailure string
	Brief        string
	Message      Message
}

// Message says how the repository's commit messages are written.
type Message struct {
	// Subjects are those of recent commits. Conventional is set if they follow Conventional Commits.
	Subjects     []string
	Conventional bool
	// Hook is set if a commit-msg hook checks them.
	Hook bool
	// Earlier is the one that an earlier turn proposed.
	Earlier string
}

// A Dependency is a story that the worker's builds on.
type Dependency struct {
	Story       events.StoryID
	Title, Goal string
	// Landing and Writes are empty if someone else closed the story.
	Landing events.SHA
	Writes  []string
	// Notes is what its worker said at the end.
	Notes string
}

// Conflicts are the files in which the work conflicts with the base.
type Conflicts struct {
	// Marked have conflict markers. Unmarked are conflicts that markers cannot express.
	Marked, Unmarked []string
	// Own is a commit that has the story's version of the files.
	Own events.SHA
}

// Text returns the prompt.
func (w Worker) Text() (string, error) { return render("worker.tmpl", w) }

// A Point is one thing that the host has found. Detail is text that the candidate wrote.
type Point struct{ Text, Detail string }

// Judge is the input to a judge's prompt.
type Judge struct {
	Story    events.StoryID
	Contract events.Contract
	Profile  string
	Handoff  events.Handoff
	// Runs has one line for each command that Landfall ran to verify the candidate.
	Runs []string
	// Points are what those runs show.
	Points []Point
	// Answers are what people have said about the story.
	Answers []events.Answer
	// Dir holds the candidate's files, and DiffFile its diff. Diff is that diff, if it goes in the prompt too.
	Dir, DiffFile, Diff string
}

// Text returns the prompt.
func (j Judge) Text() (string, error) { return render("judge.tmpl", j) }

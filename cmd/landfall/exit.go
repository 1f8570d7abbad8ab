package main

import (
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/config"
	"landfall/internal/term"
	"landfall/lanes/faults"
)

// The exit codes.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitWaiting = 3
)

var (
	errUsage = errors.New("wrong usage")
	// errWaiting and errReported set the exit code of a command that has already said all there is to say.
	errWaiting  = errors.New("something waits for a person")
	errReported = errors.New("failed")
)

// usageError marks an error as the user's to mend, with the way to do so.
func usageError(err error, hint string) error {
	if hint != "" {
		err = errors.WithHint(err, hint)
	}
	return errors.Mark(err, errUsage)
}

// exit is the one place that prints an error. It returns the exit code.
func (a *app) exit(err error) int {
	defer func() { _ = a.progress.Flush() }()
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errWaiting):
		return exitWaiting
	case errors.Is(err, errReported):
		return exitFailed
	}
	indent := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n       ") }
	a.progress.Line(term.Bad, "error: "+indent(err.Error()))
	for _, hint := range faults.Hints(err) {
		a.progress.Line(term.Normal, "hint:  "+indent(hint))
	}
	if errors.IsAny(err, errUsage, config.ErrInvalid) {
		return exitUsage
	}
	return exitFailed
}

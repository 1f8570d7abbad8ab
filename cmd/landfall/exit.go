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
	// errWaiting and errReported only set the exit code. The command has already printed what happened.
	errWaiting  = errors.New("something waits for a person")
	errReported = errors.New("failed")
)

// usageError marks err as a mistake in how the command was called, so that it exits with exitUsage. A hint, if given,
// says how to fix it.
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

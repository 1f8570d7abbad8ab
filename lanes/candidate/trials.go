package candidate

import (
	"context"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/source"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
)

const (
	// Garbled replaces a file's content to see whether the gate reads that file. It is not a valid
	// program, fixture or snapshot in any language, and fails if a shell runs it.
	Garbled = "\x01)}]\"'` garbled by Landfall to see whether this file is read\nexit 1\n"
	// maxTestList keeps $LANDFALL_TESTS within what a process can be given. Past it, the gate is run instead of gate.validate.
	maxTestList = 100 << 10
)

// Command returns the trial of a command at the candidate. An empty command is the gate.
func (c *Candidate) Command(purpose events.Purpose, command string) machine.Trial {
	return machine.Trial{Purpose: purpose, Commit: c.Commit, Base: c.Base, Command: command}
}

// Validation returns the trial of gate.validate on the candidate's test files if that is possible, and otherwise of the whole gate.
func (c *Candidate) Validation() machine.Trial {
	t, tests := c.Command(events.ForCandidate, ""), pathsWhere(slices.Concat(c.tests, c.inline), existsAfter)
	if c.canValidate(tests) {
		t.Command, t.Select = c.policy.Gate.Validate, tests
	}
	return t
}

// DoneChecks returns the trials of the definition of done, which must be green at the candidate.
func (c *Candidate) DoneChecks() (checks []machine.Trial) {
	for _, done := range c.policy.Done {
		if done.Command != "" {
			checks = append(checks, c.Command(events.ForDone, done.Command))
		}
	}
	return checks
}

// canValidate reports whether gate.validate can be given some files. It expects test files, and no code with inline tests.
func (c *Candidate) canValidate(files []string) bool {
	return c.policy.Gate.Validate != "" && len(files) > 0 && len(strings.Join(files, "\n")) < maxTestList &&
		!slices.ContainsFunc(files, func(file string) bool { return !c.isTest(file) })
}

// Trial returns the trial that a rule of proof asks for.
func (c *Candidate) Trial(ctx context.Context, r evidence.Request) (t machine.Trial, err error) {
	t = machine.Trial{Purpose: r.Purpose, Commit: c.Commit, Base: c.Base, Select: r.Select, Only: r.Only}
	if c.canValidate(r.Select) && r.Purpose != events.ForRepeatBefore && r.Purpose != events.ForRepeatAfter {
		t.Command = c.policy.Gate.Validate
	}
	switch r.Purpose {
	case events.ForBuild:
		t = machine.Trial{Purpose: r.Purpose, Commit: c.Base, Command: c.policy.Gate.Build}
	case events.ForRepeatBefore, events.ForSelectionOnBase:
		t.Commit = c.Base
	case events.ForMutant:
		t.CheckBuild = true
	case events.ForTestsOnBase:
		t.Commit, t.CheckBuild = c.Base, true
		t.Tree, err = c.withTestsOf(ctx, c.Base, c.Commit)
	case events.ForOldTests:
		t.CheckBuild = true
		t.Tree, err = c.withTestsOf(ctx, c.Commit, c.Base)
	case events.ForGarbledOnBase:
		t.Commit = c.Base
		t.Tree, err = c.withGarbledTests(ctx, c.Base)
	case events.ForGarbledCandidate:
		t.Tree, err = c.withGarbledTests(ctx, c.Commit)
	}
	return t, err
}

// withTestsOf returns the tree that has the code of one commit and the tests of the other. One is the base, and one the candidate.
func (c *Candidate) withTestsOf(ctx context.Context, code, tests events.SHA) (_ events.SHA, err error) {
	entryAt := func(commit events.SHA, change gitexec.Change) gitexec.Entry {
		if commit == c.Base {
			return change.Old
		}
		return change.New
	}
	edits := map[string]gitexec.Entry{}
	for _, change := range c.tests {
		edits[change.Path] = entryAt(tests, change)
	}
	inline := c.inline
	if code == c.Commit {
		if inline, err = c.followMoves(ctx, inline); err != nil {
			return "", err
		}
	}
	for _, change := range inline {
		entry := entryAt(code, change)
		if entry.SHA == "" {
			continue // Without its code, there is nowhere to put these tests.
		}
		file, _, err := c.readSource(ctx, change)
		if err != nil {
			return "", err
		}
		if code == c.Commit {
			file.Before, file.After = file.After, file.Before
		}
		if entry.SHA, err = c.repo.WriteBlob(ctx, source.WithTestsOf(file.Path, file.Before, file.After)); err != nil {
			return "", err
		}
		edits[change.Path] = entry
	}
	return c.repo.EditTree(ctx, code, edits)
}

// withGarbledTests returns the tree of a commit with the candidate's test files, each of them garbled.
func (c *Candidate) withGarbledTests(ctx context.Context, code events.SHA) (events.SHA, error) {
	garbled, err := c.repo.WriteBlob(ctx, []byte(Garbled))
	if err != nil {
		return "", err
	}
	edits := map[string]gitexec.Entry{}
	// That the gate reads a file of code does not show that it runs the optional tests in it.
	inline := slices.DeleteFunc(slices.Clone(c.inline), func(change gitexec.Change) bool { return source.InlineTestsAreOptional(change.Path) })
	for _, change := range slices.Concat(c.tests, inline) {
		entry := change.New
		if existsAfter(change) && entry.Mode != gitexec.ModeSubmodule {
			entry.SHA = garbled
		}
		edits[change.Path] = entry
	}
	return c.repo.EditTree(ctx, code, edits)
}

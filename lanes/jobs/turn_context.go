package jobs

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/internal/truncate"
	"landfall/lanes/check"
	"landfall/lanes/commits"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

// This file has what a worker is given besides its own story: the stories before it, how commits are described, and `landfall check`.

const (
	// maxDependencies bounds the stories that a prompt describes, and maxDependencyText the goal and the notes of each.
	maxDependencies   = 20
	maxDependencyText = 2 << 10
	// maxSubjects bounds the recent subjects that a prompt shows, and maxSubject each of them.
	maxSubjects = 10
	maxSubject  = 200
)

// describeDependencies returns what some stories did, with the notes of the turn that landed.
func describeDependencies(ctx context.Context, lg archive, stories []projections.Dependency) (all []prompt.Dependency, _ error) {
	for _, story := range stories[:min(len(stories), maxDependencies)] {
		history, err := lg.GetAll(ctx, story.History)
		if err != nil {
			return nil, err
		}
		d := prompt.Dependency{Story: story.Story, Title: story.Contract.Title, Goal: truncate.Bytes(story.Contract.Goal, maxDependencyText), Landing: story.Landing}
		for _, e := range history {
			if e.Story != story.Story {
				continue
			}
			switch data := e.Data.(type) {
			case events.Receipt:
				// A later turn that says nothing leaves the earlier notes standing.
				if notes := strings.TrimSpace(data.Answer.Note + "\n" + data.Answer.Warning); notes != "" {
					d.Notes = truncate.Bytes(notes, maxDependencyText)
				}
			case events.Handoff:
				d.Writes = data.Writes
			}
		}
		all = append(all, d)
	}
	return all, nil
}

// describeMessage returns what a worker needs to know to propose a commit message.
func describeMessage(ctx context.Context, env *environment, a projections.Assignment, check commits.Check) (prompt.Message, error) {
	history, err := commits.ReadHistory(ctx, env.repo, a.Tip.Commit)
	m := prompt.Message{Conventional: history.Convention().Conventional, Hook: check.Hook.Exists(), Earlier: a.Saved.Message}
	for _, subject := range history.Subjects()[:min(len(history.Messages), maxSubjects)] {
		m.Subjects = append(m.Subjects, truncate.Bytes(strings.ToValidUTF8(subject, ""), maxSubject))
	}
	return m, err
}

// checkTask returns what `landfall check` holds a turn to.
func checkTask(ctx context.Context, j *job, a projections.Assignment, conflicts []string) check.Task {
	task := check.Task{
		Policy: *j.env.policy, Base: a.Base.Commit, Exempt: needsNoTest(j.env.policy, a), Conflicts: slices.Concat(a.Saved.Conflicts, conflicts), NoHooks: j.noHooks,
		FixesBase: a.FixesBase, GateTime: j.gateTime(),
	}
	// A turn does not wait for the base's run, and the last run's names are near enough for advice. Without any, it only
	// lacks the tests that vanish.
	latest := ledger.Read(j.env.state, func(s *projections.State) events.Digest { return s.GateCache.LastNames })
	task.Names, _ = j.env.log.Blob(ctx, cmp.Or(j.underTest(events.ForBase, a.Base).tally.Names, latest))
	return task
}

// offerCheck lets a turn run `landfall check`, and returns the program's path, quoted for a shell.
func offerCheck(c *gitexec.Copy, task check.Task, turn *bridge.Turn) (string, error) {
	folder, program, err := check.Offer(c, task)
	turn.Programs, turn.Executables = folder, []string{program}
	return wording.ShellQuote(filepath.Join(folder, "landfall")), err
}

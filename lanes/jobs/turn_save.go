package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/message"
	"landfall/lanes/candidate"
	"landfall/lanes/commits"
	"landfall/lanes/faults"
	"landfall/lanes/graceful"
	"landfall/projections/wording"
)

const (
	// keptPrefix starts the refs of a turn's commits that are not on its branch.
	keptPrefix = "refs/landfall/kept/"
	// otherCommitsTimeout bounds the masking and filtering of those, so that they cannot use up the time for saving the turn.
	otherCommitsTimeout = graceful.Period / 2
)

// A turnSaver takes the work of one turn into the repository.
type turnSaver struct {
	env *environment
	// note is what was known when the turn ended, and receipt is being completed.
	note    turnNote
	receipt events.Receipt
}

// saveTurn puts the work in a copy on the attempt's branch, and returns the turn's receipt.
func saveTurn(ctx context.Context, env *environment, c *gitexec.Copy, note turnNote) (events.Receipt, error) {
	s := &turnSaver{env: env, note: note, receipt: note.Receipt}
	receipt := &s.receipt
	failTurn := func(err error) {
		receipt.Ending, receipt.Detail, receipt.Fault = events.EndFailed, env.machine.Masker.String(faults.Message(err)), nil
	}
	history, _ := commits.ReadHistory(ctx, env.repo, receipt.Base) // The work is saved even if this cannot be read.
	leftOver := message.Draft{Type: message.Chore, Subject: "Keep what the worker left uncommitted for " + string(note.Run.Story)}
	work, err := c.CollectWork(ctx, gitexec.CollectOptions{Base: receipt.Base, Drop: env.board.Scope(), Message: leftOver.In(history.Convention())})
	if errors.Is(err, gitexec.ErrBadWork) && work.Head != "" {
		failTurn(err) // Only the uncommitted files are at fault, so the commits are kept.
		err = nil
	}
	if err == nil {
		err = s.pinWork(ctx, work)
	}
	if errors.Is(err, gitexec.ErrBadWork) {
		failTurn(err)
		receipt.Head, receipt.Commits, receipt.Changed = note.Receipt.Head, nil, false
		err = env.refs.Pin(ctx, gitexec.Branch(receipt.Branch), receipt.Head)
	}
	if err != nil && !errors.Is(err, gitexec.ErrBadWork) {
		return *receipt, errors.Wrapf(err, "save the work in %s", c.Dir)
	}
	// If the work needs no test, the worker's claim that none could fail is only a note, and no reason to stop for a person.
	if answer := &receipt.Answer; answer.Untestable != "" && s.needsNoTest(ctx) {
		answer.Note, answer.Untestable = strings.TrimSpace(answer.Note+"\n"+answer.Untestable), ""
	}
	return *receipt, nil
}

// pinWork sanitizes the turn's commits, gives them refs, and enters them in the receipt.
func (s *turnSaver) pinWork(ctx context.Context, work gitexec.Work) error {
	clean, err := s.sanitize(ctx, work.Head, false)
	if err != nil {
		return err
	}
	head, err := s.env.repo.Commit(ctx, clean.head)
	if err != nil {
		return err
	}
	own, err := s.env.repo.Commits(ctx, s.receipt.Base, head.SHA)
	if err != nil {
		return err
	}
	s.receipt.Head, s.receipt.Changed, s.receipt.Leaks = head.SHA, head.Tree != s.note.Start, clean.leaks
	s.receipt.Filtered, s.receipt.Commits = true, append(s.receipt.Commits, own...)
	s.noteUnfinished(work)
	s.noteLeftOut(clean)
	if err := s.pinOtherCommits(ctx, work.OtherCommits); err != nil {
		return err
	}
	return s.env.refs.Pin(ctx, gitexec.Branch(s.receipt.Branch), head.SHA)
}

// sanitizedWork is commits that may be given a ref, and pushed.
type sanitizedWork struct {
	head events.SHA
	// unfiltered is the head as it was before the clean filters. No ref holds it.
	unfiltered events.SHA
	leaks      []string
	leftOut    []gitexec.LeftOut
}

// sanitize masks the secrets in a turn's commits, and puts their files through the user's clean filters.
func (s *turnSaver) sanitize(ctx context.Context, head events.SHA, onlyRequiredFilters bool) (work sanitizedWork, err error) {
	start := s.note.Receipt
	if work.unfiltered, work.leaks, err = s.env.machine.RedactSecrets(ctx, start.Base, head); err != nil {
		return work, err
	}
	given := s.note.Kept
	if start.Filtered { // This is not set in the note of a turn that an older version began.
		given = append([]events.SHA{start.Head}, given...)
	}
	cleaned, err := s.env.repo.ApplyCleanFilters(ctx, gitexec.CleanOptions{Base: start.Base, Head: work.unfiltered, Given: given, OnlyRequired: onlyRequiredFilters})
	work.head, work.leftOut = cleaned.Head, cleaned.LeftOut
	return work, err
}

// pinOtherCommits gives a ref to each commit that is not on the turn's branch. It is pushed only if another machine may run the next turn.
func (s *turnSaver) pinOtherCommits(ctx context.Context, others []gitexec.OtherCommit) error {
	limited, cancel := context.WithTimeout(ctx, otherCommitsTimeout)
	defer cancel()
	for i, other := range others {
		work, err := s.sanitize(limited, other.Commit, other.TooLarge)
		if errors.Is(err, gitexec.ErrBadWork) || err != nil && limited.Err() != nil {
			s.addDefect(fmt.Sprintf("the host could not keep commit %s, %s: %v", other.Commit, other.Description, err))
			continue
		} else if err != nil {
			return err
		}
		ref := gitexec.Ref(fmt.Sprintf("%s%s/%d", keptPrefix, strings.TrimPrefix(s.receipt.Branch, "impl/"), i+1))
		kept := events.KeptWork{
			Commit: work.head, Ref: string(ref), What: s.env.machine.Masker.String(other.Description), Local: other.TooLarge || !s.env.manyMachines,
		}
		if kept.Local {
			err = s.env.repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{ref: work.head})
		} else if err = s.env.refs.Pin(ctx, ref, work.head); errors.Is(err, gitexec.ErrBadWork) {
			kept.Local, err = true, nil // The remote has refused it.
		}
		if err != nil {
			return err
		}
		s.receipt.Kept = append(s.receipt.Kept, kept)
	}
	return nil
}

func (s *turnSaver) addDefect(defect string) {
	s.receipt.Defects = append(s.receipt.Defects, s.env.machine.Masker.String(defect))
}

// noteUnfinished adds a defect for each way in which the turn left its copy in a state that cannot be a candidate.
func (s *turnSaver) noteUnfinished(work gitexec.Work) {
	if work.Unfinished != "" {
		s.addDefect("the turn ended in the middle of " + work.Unfinished + ". Your branch is as it was before that step: take the step again, and finish it")
	}
	if work.OffBranch {
		s.addDefect("the turn ended away from its branch, with work on top of an older commit, or of a tag or a remote's branch that the base lacks. " +
			"That work is kept, but is not on your branch: cherry-pick what the story needs, and end your turn on your branch")
	}
	var strays []string
	for _, stray := range work.Strays {
		strays = append(strays, stray.Path+" ("+stray.Description+")")
	}
	if len(strays) > 0 {
		s.addDefect("the turn left uncommitted what the host will not commit for it: " + wording.List(strays) +
			". That is not on your branch. Remove such files before you end your turn, or add them to .gitignore; commit them yourself only if the story needs them")
	}
}

// noteLeftOut enters in the receipt the files that a filter kept out. A filter that cannot run is this machine's fault, and not the work's.
func (s *turnSaver) noteLeftOut(work sanitizedWork) {
	var unreadable, unfiltered []string
	for _, file := range work.leftOut {
		if file.Failure == "" {
			unreadable = append(unreadable, file.Path)
			continue
		}
		unfiltered = append(unfiltered, file.Path)
		s.receipt.Ending, s.receipt.Detail, s.receipt.Fault = events.EndFault, "", filterFault(s.env, file)
	}
	if len(unreadable) > 0 {
		s.addDefect("your changes to " + wording.List(unreadable) + " were left out: a git filter encrypts " +
			"those files, so you cannot read what you would replace. Use a new file, or ask a question")
	}
	if len(unfiltered) > 0 {
		s.addDefect(fmt.Sprintf(
			"%s had to be left out, because a git filter could not run on the host. Add that again: commit %s has it", wording.List(unfiltered), work.unfiltered))
	}
}

// needsNoTest reports whether the turn changed something, and only files that may land without a test.
func (s *turnSaver) needsNoTest(ctx context.Context) bool {
	c, err := candidate.Read(ctx, s.env.repo, s.env.policy, s.receipt.Base, s.receipt.Head)
	if err != nil || len(c.Changes) == 0 {
		return false
	}
	protected, err := c.Protected(ctx, s.receipt.Base)
	return err == nil && len(c.Code(protected)) == 0
}

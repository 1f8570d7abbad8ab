package lanes

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections/wording"
)

const (
	// keptPrefix starts the refs of a turn's commits that are not on its branch.
	keptPrefix = "refs/landfall/kept/"
	// sideWorkTime bounds the masking and filtering of those, so that they cannot use up the time for saving the turn.
	sideWorkTime = grace / 2
)

// save takes the work in a copy into the repository, on the attempt's branch, and completes its receipt.
func (m *Machine) save(ctx context.Context, c *gitexec.Copy, note turnNote) (events.Receipt, error) {
	receipt := note.Receipt
	fail := func(err error) {
		receipt.Ending, receipt.Detail, receipt.Fault = events.EndFailed, m.masker.String(faultMessage(err)), nil
	}
	harvest, err := c.CollectWork(ctx, gitexec.CollectOptions{
		Base: receipt.Base, Drop: BoardScope(&m.policy),
		Message: "Keep what the worker left uncommitted for " + string(note.Run.Story),
	})
	if errors.Is(err, gitexec.ErrBadWork) && harvest.Head != "" {
		fail(err) // The files are at fault, and the commits are kept.
		err = nil
	}
	if err == nil {
		err = m.keepWork(ctx, note, harvest, &receipt)
	}
	if errors.Is(err, gitexec.ErrBadWork) {
		fail(err)
		receipt.Head, receipt.Commits, receipt.Changed = note.Receipt.Head, nil, false
		err = m.Home(&m.policy).keep(ctx, gitexec.Branch(receipt.Branch), receipt.Head)
	}
	if err != nil && !errors.Is(err, gitexec.ErrBadWork) {
		return receipt, errors.Wrapf(err, "save the work in %s", c.Dir)
	}
	if said := &receipt.Answer; said.Untestable != "" && m.asksNoTest(ctx, receipt) {
		said.Note, said.Untestable = strings.TrimSpace(said.Note+"\n"+said.Untestable), ""
	}
	return receipt, nil
}

// keepWork gives refs to a harvest's commits, once they are safe to keep, and enters them in the receipt.
func (m *Machine) keepWork(ctx context.Context, note turnNote, harvest gitexec.Work, receipt *events.Receipt) error {
	work, err := m.makeSafe(ctx, note, harvest.Head, false)
	if err != nil {
		return err
	}
	head, err := m.Repo.Commit(ctx, work.head)
	if err != nil {
		return err
	}
	commits, err := m.Repo.Commits(ctx, receipt.Base, head.SHA)
	if err != nil {
		return err
	}
	receipt.Head, receipt.Changed, receipt.Leaks = head.SHA, head.Tree != note.Start, work.leaks
	receipt.Filtered = true
	for _, commit := range commits {
		receipt.Commits = append(receipt.Commits, commit)
	}
	for _, defect := range harvestDefects(harvest) {
		receipt.Defects = append(receipt.Defects, m.masker.String(defect))
	}
	m.noteLeftOut(work, receipt)
	if err := m.keepSideWork(ctx, note, harvest.OtherCommits, receipt); err != nil {
		return err
	}
	return m.Home(&m.policy).keep(ctx, gitexec.Branch(receipt.Branch), head.SHA)
}

// safeWork is commits that may be given a ref, and sent to a remote.
type safeWork struct {
	head events.SHA
	// unfiltered is the head as it was before the clean filters. No ref holds it.
	unfiltered events.SHA
	leaks      []string
	leftOut    []gitexec.LeftOut
}

// makeSafe masks the secrets in a turn's commits, and puts their files through the user's clean filters.
func (m *Machine) makeSafe(ctx context.Context, note turnNote, head events.SHA, bulky bool) (work safeWork, err error) {
	base := note.Receipt.Base
	if work.unfiltered, work.leaks, err = m.screen(ctx, base, head); err != nil {
		return work, err
	}
	given := note.Kept
	if note.Receipt.Filtered { // It is not in the note of a turn that an older version began.
		given = append([]events.SHA{note.Receipt.Head}, given...)
	}
	cleaned, err := m.Repo.ApplyCleanFilters(ctx, gitexec.CleanOptions{Base: base, Head: work.unfiltered, Given: given, OnlyRequired: bulky})
	work.head, work.leftOut = cleaned.Head, cleaned.LeftOut
	return work, err
}

// keepSideWork gives each piece of side work a ref. It goes to the remote only if another machine may run the next turn.
func (m *Machine) keepSideWork(ctx context.Context, note turnNote, side []gitexec.OtherCommit, receipt *events.Receipt) error {
	limited, cancel := context.WithTimeout(ctx, sideWorkTime)
	defer cancel()
	for i, piece := range side {
		work, err := m.makeSafe(limited, note, piece.Commit, piece.TooLarge)
		if errors.Is(err, gitexec.ErrBadWork) || err != nil && limited.Err() != nil {
			receipt.Defects = append(receipt.Defects, m.masker.String(fmt.Sprintf("the host could not keep commit %s, %s: %v", piece.Commit, piece.Description, err)))
			continue
		} else if err != nil {
			return err
		}
		ref := gitexec.Ref(fmt.Sprintf("%s%s/%d", keptPrefix, strings.TrimPrefix(note.Receipt.Branch, "impl/"), i+1))
		kept := events.KeptWork{Commit: work.head, Ref: string(ref), What: m.masker.String(piece.Description), Local: piece.TooLarge || m.embedded()}
		if kept.Local {
			err = m.Repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{ref: work.head})
		} else if err = m.Home(&m.policy).keep(ctx, ref, work.head); errors.Is(err, gitexec.ErrBadWork) {
			kept.Local, err = true, nil // The remote has turned it down.
		}
		if err != nil {
			return err
		}
		receipt.Kept = append(receipt.Kept, kept)
	}
	return nil
}

// harvestDefects returns why the state in which a turn left its copy is no candidate.
func harvestDefects(harvest gitexec.Work) (defects []string) {
	if harvest.Unfinished != "" {
		defects = append(defects, "the turn ended in the middle of "+harvest.Unfinished+
			". Your branch is as it was before that step: take the step again, and finish it")
	}
	if harvest.OffBranch {
		defects = append(defects, "the turn ended away from its branch, with work on top of an older commit, or of a tag or a remote's branch that the base lacks. "+
			"That work is kept, but is not on your branch: cherry-pick what the story needs, and end your turn on your branch")
	}
	var bulk []string
	for _, item := range harvest.Strays {
		bulk = append(bulk, item.Path+" ("+item.Description+")")
	}
	if len(bulk) > 0 {
		defects = append(defects, "the turn left uncommitted what the host will not commit for it: "+wording.List(bulk)+
			". That is not on your branch. Remove such files before you end your turn, or add them to .gitignore; commit them yourself only if the story needs them")
	}
	return defects
}

// noteLeftOut enters in a receipt the files that a filter kept out. A filter that cannot run is this machine's fault, and not the work's.
func (m *Machine) noteLeftOut(work safeWork, receipt *events.Receipt) {
	var unread, unfiltered []string
	for _, file := range work.leftOut {
		if file.Failure == "" {
			unread = append(unread, file.Path)
			continue
		}
		unfiltered = append(unfiltered, file.Path)
		receipt.Ending, receipt.Detail, receipt.Fault = events.EndFault, "", m.filterFault(file)
	}
	if len(unread) > 0 {
		receipt.Defects = append(receipt.Defects, m.masker.String("your changes to "+wording.List(unread)+" were left out: a git filter encrypts "+
			"those files, so you cannot read what you would replace. Use a new file, or ask a question"))
	}
	if len(unfiltered) > 0 {
		receipt.Defects = append(receipt.Defects, m.masker.String(fmt.Sprintf(
			"%s had to be left out, because a git filter could not run on the host. Add that again: commit %s has it", wording.List(unfiltered), work.unfiltered)))
	}
}

// asksNoTest reports whether a turn's writes are all of kinds that land without a
// test. That none could fail is then only a note, and no reason to stop for a person.
func (m *Machine) asksNoTest(ctx context.Context, receipt events.Receipt) bool {
	c, err := m.candidate(ctx, receipt.Base, receipt.Head)
	return err == nil && len(c.changes) > 0 && c.needsNoTest()
}

package gitexec

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxWork bounds, in bytes before compression, what one turn commits, and what it leaves uncommitted.
const maxWork = 512 << 20

// CollectOptions say how an agent's work is taken.
type CollectOptions struct {
	Base    events.SHA // what the work is measured from; by default the last Reset's Base, or its Head
	Drop    Scope      // files that are put back as they are in Base
	Message string     // for the host's commit, if one is needed
}

// A Work is an agent's work, now in the repository. No ref holds any of it yet.
type Work struct {
	Head    events.SHA
	Commits []events.SHA // those that Base lacks, oldest first
	Tree    events.SHA
	// OtherCommits holds the agent's other commits, and the host's commits of files that do not belong on Head.
	OtherCommits []OtherCommit
	// Unfinished names what the agent was in the middle of, such as "a `git rebase`". Head is then from before that.
	Unfinished string
	// OffBranch is set if the turn ended away from its branch, with work there that is in Side and not in Head.
	OffBranch bool
	Strays    []Stray
}

func badWork(err error) error { return mark(err, ErrBadWork) }

func tooMuchWork() error {
	return badWork(errors.WithHint(errors.Newf("the work is larger than the limit of %d MiB", maxWork>>20),
		"add build output and downloads to .gitignore, and do not commit them"))
}

// harvesting is what the steps of one Harvest share.
type harvesting struct {
	CollectOptions
	where  call
	record resetRecord
	git    agentGit
	shared *sharedRefs
	// unwantedSetup are the tracked files from which the set-up's changes are to be taken out.
	unwantedSetup []string
}

// CollectWork takes the commits at the copy's HEAD, and adds one for whatever was left uncommitted or
// must be dropped. If the copy's .git is gone or broken, the files are committed on the commit of the
// last Reset. No process may be at work in the copy. It returns ErrNotFound if the copy was deleted
// or its last Reset did not finish. With ErrBadWork, it still returns what could be taken, if anything could.
func (c *Copy) CollectWork(ctx context.Context, options CollectOptions) (work Work, err error) {
	err = c.withRecord(ctx, func(where call, record resetRecord) (err error) {
		options.Base = cmp.Or(options.Base, record.Base, record.Head)
		options.Message = cmp.Or(options.Message, "Commit what the turn left")
		work, err = c.harvest(ctx, harvesting{CollectOptions: options, where: where, record: record, git: c.agentGit("")})
		return err
	})
	return work, err
}

func (c *Copy) harvest(ctx context.Context, h harvesting) (work Work, err error) {
	if err := errors.CombineErrors(h.git.keepOnlyObjects(), c.importLFS(ctx)); err != nil {
		return work, err
	}
	if h.shared, err = c.shared.get(ctx, c.repo); err != nil {
		return work, err
	}
	h.unwantedSetup = h.record.Setup.unwanted(h.git)
	head, err := c.importRef(ctx, h, "HEAD")
	if err != nil {
		return work, err
	}
	if operation := unfinishedOperation(h.git.has); operation != "" {
		work.Unfinished = "a `git " + operation + "`"
	}
	line, err := c.lineOfWork(ctx, h, head, &work)
	if err != nil {
		return work, err
	}
	edits, badFiles := c.leftovers(ctx, h, head, &work)
	if errors.IsAny(badFiles, ErrTooLarge, syscall.ENAMETOOLONG) {
		badFiles = badWork(badFiles)
	}
	if badFiles != nil && !errors.Is(badFiles, ErrBadWork) {
		return Work{}, badFiles
	}
	taken := []events.SHA{h.record.Head, line.SHA}
	if len(edits) > 0 && (work.Unfinished != "" || line.SHA != head.SHA) {
		files, err := c.repo.commitEdits(ctx, h, head, edits)
		if err != nil {
			return Work{}, err
		}
		if files.SHA != head.SHA {
			work.OtherCommits = append(work.OtherCommits, OtherCommit{Commit: files.SHA, Description: "the files as the turn left them"})
			taken = append(taken, files.SHA)
			work.OffBranch = work.Unfinished == ""
		}
		edits = nil
	}
	if line, err = c.repo.commitsWithoutSetup(ctx, h, line); err != nil {
		return Work{}, err
	}
	if line, err = c.repo.commitEdits(ctx, h, line, edits); err != nil {
		return Work{}, err
	}
	side, err := c.importSideWork(ctx, h, taken, work.Strays)
	if err != nil {
		return Work{}, err
	}
	work.Head, work.Tree, work.OtherCommits = line.SHA, line.Tree, append(side, work.OtherCommits...)
	if work.Commits, err = c.repo.Commits(ctx, h.Base, work.Head); err != nil {
		return Work{}, err
	}
	return work, badFiles
}

// lineOfWork returns the commit to go on from. That is head, unless the agent has left its branch for an
// operation that it has not finished, for a commit that the branch holds, or for somebody else's commits.
func (c *Copy) lineOfWork(ctx context.Context, h harvesting, head Commit, work *Work) (Commit, error) {
	name := string(Branch(h.record.Branch))
	if h.record.Branch == "" || h.git.resolve(name) == head.SHA {
		return head, nil
	}
	branch, err := c.importRef(ctx, h, name)
	if errors.Is(err, ErrBadWork) {
		return head, nil
	} else if err != nil || work.Unfinished != "" {
		return branch, err
	}
	if behind, err := c.repo.IsAncestor(ctx, head.SHA, branch.SHA); behind || err != nil {
		return branch, err
	}
	given := []events.SHA{branch.SHA, h.record.Head, h.Base}
	added, err := c.repo.countCommits(ctx, head.SHA, given)
	if err != nil {
		return branch, err
	}
	own, err := c.repo.countCommits(ctx, head.SHA, slices.AppendSeq(given, maps.Values(h.shared.values)))
	if err != nil || own == 0 || own < added {
		work.OffBranch = own > 0
		return branch, err
	}
	return head, nil
}

// leftovers returns the edits that turn head's tree into the copy's files, without the set-up's changes.
// It adds any bulk to work instead, and notes there a conflict that is still open.
func (c *Copy) leftovers(ctx context.Context, h harvesting, head Commit, work *Work) (map[string]Entry, error) {
	s, top, err := c.survey(ctx, h.where, h.record, head.Tree)
	if err != nil {
		return nil, err
	}
	if work.Strays, err = s.separateBulk(ctx, h.where, top); err != nil {
		return nil, err
	}
	var bulk []string
	for _, item := range work.Strays {
		bulk = append(bulk, item.files...)
	}
	if len(bulk) > 0 && s.size(bulk) <= maxWork {
		err = s.keepApart(ctx, h.where, head.SHA, bulk, "the bulk that was left uncommitted", work)
	}
	if err == nil && len(s.editedSetup) > 0 && s.size(s.editedSetup) <= maxLeftoverBytes {
		err = s.keepApart(ctx, h.where, head.SHA, s.editedSetup, "uncommitted edits to files that the set-up made", work)
	}
	if err != nil {
		return nil, err
	}
	edits, err := s.edits(ctx, h.where)
	if err != nil {
		return nil, err
	}
	// A `git stash pop` or a `git apply --3way` that conflicts leaves no sign but its markers.
	for _, name := range s.changed {
		if work.Unfinished == "" && !s.given[name] && c.repo.hasMarkers(ctx, edits[name]) && !c.repo.HasConflictMarkers(ctx, head.Tree, name) {
			work.Unfinished = "a conflict in " + name
		}
	}
	if err := c.repo.editsWithoutSetup(ctx, h, edits); err != nil {
		return nil, err
	}
	if s.size(bulk) > maxWork {
		return edits, tooMuchWork()
	}
	return edits, nil
}

// commitEdits returns a child of parent with the edits and without what is to be dropped, or parent if that changes nothing.
func (r *Repo) commitEdits(ctx context.Context, h harvesting, parent Commit, edits map[string]Entry) (Commit, error) {
	tree, err := r.amend(ctx, parent.Tree, edits, h.Base, h.Drop)
	if err != nil || tree == parent.Tree {
		return parent, err
	}
	commit, err := r.CommitTree(ctx, tree, h.Message, parent.SHA)
	return Commit{SHA: commit, Tree: tree}, err
}

// amend applies edits to a tree, and then puts the files of drop back as they are in base.
func (r *Repo) amend(ctx context.Context, tree events.SHA, edits map[string]Entry, base events.SHA, drop Scope) (_ events.SHA, err error) {
	if len(edits) > 0 {
		if tree, err = r.EditTree(ctx, tree, edits); err != nil {
			return "", err
		}
	}
	return r.RestoreScope(ctx, tree, base, drop)
}

// RestoreScope returns a tree with the files of a scope put back as they are in base.
func (r *Repo) RestoreScope(ctx context.Context, tree, base events.SHA, scope Scope) (events.SHA, error) {
	dropped, err := r.ChangesIn(ctx, tree, base, scope)
	if err != nil || len(dropped) == 0 {
		return tree, err
	}
	restore := map[string]Entry{}
	for _, change := range dropped {
		restore[change.Path] = change.New
	}
	return r.EditTree(ctx, tree, restore)
}

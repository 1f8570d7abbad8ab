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

// maxWorkBytes is the limit on the uncompressed size of what one turn commits and, separately, of what it leaves
// uncommitted.
const maxWorkBytes = 512 << 20

// CollectOptions say how CollectWork takes an agent's work.
type CollectOptions struct {
	Base    events.SHA // the commit that the work is based on; by default the last Reset's Base, or else its Head
	Drop    Scope      // files whose changes are dropped, so that they are as in Base
	Message string     // for the host's commit, if one is needed
}

// Work is an agent's work after it has been imported into the repository. No ref points to any of it yet.
type Work struct {
	Head    events.SHA
	Commits []events.SHA // the commits that Head has and Base lacks, oldest first
	Tree    events.SHA
	// OtherCommits are the agent's commits that Head does not contain, and the host's commits of files that do not
	// belong on Head.
	OtherCommits []OtherCommit
	// Unfinished names what the agent was in the middle of, such as "a `git rebase`". Head is then the commit from
	// before that began.
	Unfinished string
	// OffBranch is set if the turn ended with HEAD off its branch, and the work done there is in OtherCommits and not
	// in Head.
	OffBranch bool
	Strays    []Stray
}

func tooMuchWork() error {
	return badWork(errors.WithHint(errors.Newf("the work is larger than the limit of %d MiB", maxWorkBytes>>20),
		"add build output and downloads to .gitignore, and do not commit them"))
}

// A collection is the state that the steps of one CollectWork share.
type collection struct {
	CollectOptions
	hostGit invocation
	record  resetRecord
	agent   agentGit
	shared  *sharedRefs
	// unwantedSetup are the tracked files from which the set-up command's changes must be removed.
	unwantedSetup []string
}

// CollectWork imports the commits at the copy's HEAD into the repository, and adds one commit for whatever was left
// uncommitted or must be dropped. If the copy's .git is missing or broken, the files are committed on top of the commit
// of the last Reset. No process may be running in the copy.
//
// It returns ErrNotFound if the copy was deleted or its last Reset did not finish. With ErrBadWork, it still returns
// whatever part of the work could be taken.
func (c *Copy) CollectWork(ctx context.Context, options CollectOptions) (work Work, err error) {
	err = c.withRecord(ctx, func(inv invocation, record resetRecord) (err error) {
		options.Base = cmp.Or(options.Base, record.Base, record.Head)
		options.Message = cmp.Or(options.Message, "Commit what the turn left")
		work, err = c.collect(ctx, collection{CollectOptions: options, hostGit: inv, record: record, agent: c.agentGit("")})
		return err
	})
	return work, err
}

func (c *Copy) collect(ctx context.Context, col collection) (work Work, err error) {
	if err := errors.CombineErrors(col.agent.keepOnlyObjects(), c.importLFS(ctx)); err != nil {
		return work, err
	}
	if col.shared, err = c.sharedRefs.get(ctx, c.repo); err != nil {
		return work, err
	}
	col.unwantedSetup = col.record.Setup.unwanted(col.agent)
	head, err := c.importRef(ctx, col, "HEAD")
	if err != nil {
		return work, err
	}
	if operation := unfinishedOperation(col.agent.has); operation != "" {
		work.Unfinished = "a `git " + operation + "`"
	}
	tip, err := c.chooseHead(ctx, col, head, &work)
	if err != nil {
		return work, err
	}
	edits, badFiles := c.uncommittedEdits(ctx, col, head, &work)
	if errors.IsAny(badFiles, ErrTooLarge, syscall.ENAMETOOLONG) {
		badFiles = badWork(badFiles)
	}
	if badFiles != nil && !errors.Is(badFiles, ErrBadWork) {
		return Work{}, badFiles
	}
	covered := []events.SHA{col.record.Head, tip.SHA}
	if len(edits) > 0 && (work.Unfinished != "" || tip.SHA != head.SHA) {
		files, err := c.repo.commitEdits(ctx, col, head, edits)
		if err != nil {
			return Work{}, err
		}
		if files.SHA != head.SHA {
			work.OtherCommits = append(work.OtherCommits, OtherCommit{Commit: files.SHA, Description: "the files as the turn left them"})
			covered = append(covered, files.SHA)
			work.OffBranch = work.Unfinished == ""
		}
		edits = nil
	}
	if tip, err = c.repo.commitsWithoutSetup(ctx, col, tip); err != nil {
		return Work{}, err
	}
	if tip, err = c.repo.commitEdits(ctx, col, tip, edits); err != nil {
		return Work{}, err
	}
	others, err := c.importOtherCommits(ctx, col, covered, work.Strays)
	if err != nil {
		return Work{}, err
	}
	work.Head, work.Tree, work.OtherCommits = tip.SHA, tip.Tree, append(others, work.OtherCommits...)
	if work.Commits, err = c.repo.Commits(ctx, col.Base, work.Head); err != nil {
		return Work{}, err
	}
	return work, badFiles
}

// chooseHead returns the commit that the work continues from. That is the agent's HEAD, except that it is the agent's
// branch if HEAD has left the branch for an unfinished operation, for an ancestor of the branch, or for commits that
// are somebody else's, such as those of a tag or a remote's branch.
func (c *Copy) chooseHead(ctx context.Context, col collection, head Commit, work *Work) (Commit, error) {
	name := string(Branch(col.record.Branch))
	if col.record.Branch == "" || col.agent.resolve(name) == head.SHA {
		return head, nil
	}
	branch, err := c.importRef(ctx, col, name)
	if errors.Is(err, ErrBadWork) {
		return head, nil
	} else if err != nil || work.Unfinished != "" {
		return branch, err
	}
	if behind, err := c.repo.IsAncestor(ctx, head.SHA, branch.SHA); behind || err != nil {
		return branch, err
	}
	given := []events.SHA{branch.SHA, col.record.Head, col.Base}
	added, err := c.repo.countCommits(ctx, head.SHA, given)
	if err != nil {
		return branch, err
	}
	own, err := c.repo.countCommits(ctx, head.SHA, slices.AppendSeq(given, maps.Values(col.shared.values)))
	if err != nil || own == 0 || own < added {
		work.OffBranch = own > 0
		return branch, err
	}
	return head, nil
}

// uncommittedEdits returns the edits that turn head's tree into the copy's files, without the set-up command's changes.
// It leaves out the strays, and records them in work, as it does an unresolved conflict.
func (c *Copy) uncommittedEdits(ctx context.Context, col collection, head Commit, work *Work) (map[string]Entry, error) {
	s, top, err := c.scanFiles(ctx, col.hostGit, col.record, head.Tree)
	if err != nil {
		return nil, err
	}
	if work.Strays, err = s.separateStrays(ctx, col.hostGit, top); err != nil {
		return nil, err
	}
	var strays []string
	for _, item := range work.Strays {
		strays = append(strays, item.files...)
	}
	if len(strays) > 0 && s.size(strays) <= maxWorkBytes {
		err = s.commitSeparately(ctx, col.hostGit, head.SHA, strays, "uncommitted files that do not look like work", work)
	}
	if err == nil && len(s.editedSetup) > 0 && s.size(s.editedSetup) <= maxUncommittedBytes {
		err = s.commitSeparately(ctx, col.hostGit, head.SHA, s.editedSetup, "uncommitted edits to files that the set-up made", work)
	}
	if err != nil {
		return nil, err
	}
	edits, err := s.edits(ctx, col.hostGit)
	if err != nil {
		return nil, err
	}
	// A conflict from `git stash pop` or `git apply --3way` leaves no state file in .git, so look for its markers.
	for _, name := range s.changed {
		if work.Unfinished == "" && !s.handedOver[name] && c.repo.hasMarkers(ctx, edits[name]) && !c.repo.HasConflictMarkers(ctx, head.Tree, name) {
			work.Unfinished = "a conflict in " + name
		}
	}
	if err := c.repo.editsWithoutSetup(ctx, col, edits); err != nil {
		return nil, err
	}
	if s.size(strays) > maxWorkBytes {
		return edits, tooMuchWork()
	}
	return edits, nil
}

// commitEdits commits the edits on top of parent, with the files of col.Drop restored. It returns parent if that
// changes nothing.
func (r *Repo) commitEdits(ctx context.Context, col collection, parent Commit, edits map[string]Entry) (Commit, error) {
	tree, err := r.amend(ctx, parent.Tree, edits, col.Base, col.Drop)
	if err != nil || tree == parent.Tree {
		return parent, err
	}
	commit, err := r.CommitTree(ctx, tree, col.Message, parent.SHA)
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

package gitexec

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// setupChanges are the changes that the set-up command made to a copy, except to files that git ignores.
type setupChanges struct {
	// Added are the new files, sorted.
	Added []string
	// Ended is the latest change time among them, in nanoseconds.
	Ended int64
	// Edited maps each tracked file that the command changed or deleted to its entry afterwards.
	Edited map[string]Entry
}

// ExcludeSetup records everything that has changed in the copy since its Reset as the set-up command's doing, so that
// it is not taken for an agent's work. The files stay as they are. Git in the copy then ignores the new files, and
// CollectWork leaves out all the changes. It returns the changed paths.
func (c *Copy) ExcludeSetup(ctx context.Context) (paths []string, err error) {
	err = c.withRecord(ctx, func(inv invocation, record resetRecord) error {
		s, top, err := c.scanFiles(ctx, inv, record, record.Tree)
		if err != nil {
			return err
		}
		record.Setup = setupChanges{Added: s.untracked, Edited: map[string]Entry{}}
		slices.Sort(record.Setup.Added)
		for _, name := range record.Setup.Added {
			record.Setup.Ended = max(record.Setup.Ended, s.stats[name].Changed)
		}
		for name := range s.unseen {
			record.Setup.Edited[name] = Entry{}
		}
		if err := s.store(ctx, inv, s.changed, record.Setup.Edited); err != nil {
			return err
		}
		// Skip a file whose content is unchanged, and one that the Reset handed over uncommitted, which the agent has
		// to commit.
		maps.DeleteFunc(record.Setup.Edited, func(name string, entry Entry) bool {
			was, _ := c.repo.entryAt(ctx, record.Tree, name)
			_, given := s.handedOver[name]
			return given || was == entry
		})
		edited, added := slices.Sorted(maps.Keys(record.Setup.Edited)), collapseFolders(top, record.Setup.Added)
		paths = slices.Concat(edited, added)
		if len(paths) == 0 {
			return nil
		}
		return errors.CombineErrors(c.writeRecord(record), c.ignoreInAgentGit(added))
	})
	return paths, err
}

// collapseFolders replaces the files of a new folder with the folder's name, if there are too many to list.
func collapseFolders(top *treeNode, names []string) (listed []string) {
	counts := map[string]int{}
	for _, name := range names {
		counts[top.firstMissing(name)]++
	}
	const mostListed = 20
	for _, name := range names {
		if root := top.firstMissing(name); counts[root] > mostListed {
			name = root
		}
		listed = append(listed, name)
	}
	return slices.Compact(listed)
}

// ignoreInAgentGit adds paths to the copy's .git/info/exclude.
func (c *Copy) ignoreInAgentGit(paths []string) error {
	var exclude strings.Builder
	exclude.WriteString(c.agentGit("").read("info/exclude") + "\n")
	for _, name := range paths {
		exclude.WriteString(literalPattern(name) + "\n")
	}
	// The command may have left a link, or a FIFO, at any of these paths.
	if err := errors.Join(ensureDir(c.path(".git")), ensureDir(c.path(".git/info"))); err != nil {
		return err
	}
	return replaceFile(c.path(".git/info/exclude"), strings.NewReader(exclude.String()))
}

// unwanted returns the tracked files that the set-up changed, except those that the agent has listed in
// .git/keep-setup.
//
// Their changes are removed afterwards, because hiding them in the agent's index does not work: with assume-unchanged
// or skip-worktree, either `git stash` loses an edit or `git reset` keeps one.
func (s setupChanges) unwanted(git agentGit) []string {
	wanted := lines(git.read("keep-setup"))
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.Edited)), func(name string) bool { return slices.Contains(wanted, name) })
}

// withoutSetup returns the version now of a file with the set-up's change removed. If the agent's edits overlap that
// change, it returns the version as it is.
func (r *Repo) withoutSetup(ctx context.Context, record resetRecord, name string, now Entry) (Entry, error) {
	setUp := record.Setup.Edited[name]
	handed, err := r.entryAt(ctx, record.Tree, name)
	if now == setUp || now == handed || err != nil {
		return handed, err
	}
	if !now.isFile() || !setUp.isFile() || !handed.isFile() {
		return now, nil
	}
	if now.Mode == setUp.Mode {
		now.Mode = handed.Mode
	}
	merged, err := r.mergeBlobs(ctx, setUp.SHA, handed.SHA, now.SHA)
	return Entry{now.Mode, cmp.Or(merged, now.SHA)}, err
}

// editsWithoutSetup removes the set-up's changes from the uncommitted edits.
func (r *Repo) editsWithoutSetup(ctx context.Context, col collection, edits map[string]Entry) (err error) {
	for _, name := range col.unwantedSetup {
		if now, edited := edits[name]; edited && err == nil {
			edits[name], err = r.withoutSetup(ctx, col.record, name, now)
		}
	}
	return err
}

// commitsWithoutSetup rewrites the turn's commits up to head without the set-up's changes, and returns the new head.
func (r *Repo) commitsWithoutSetup(ctx context.Context, col collection, head Commit) (Commit, error) {
	if len(col.unwantedSetup) == 0 {
		return head, nil
	}
	rewritten, err := r.rewrite(ctx, col.record.Head, head.SHA, rewriter{tree: func(ctx context.Context, commit Commit) (events.SHA, error) {
		return r.treeWithoutSetup(ctx, col, commit.Tree)
	}})
	if err != nil {
		return Commit{}, err
	}
	return r.Commit(ctx, rewritten)
}

func (r *Repo) treeWithoutSetup(ctx context.Context, col collection, tree events.SHA) (events.SHA, error) {
	edits := map[string]Entry{}
	for _, name := range col.unwantedSetup {
		committed, err := r.entryAt(ctx, tree, name)
		if err != nil {
			return "", err
		}
		own, err := r.withoutSetup(ctx, col.record, name, committed)
		if err != nil {
			return "", err
		}
		if own != committed {
			edits[name] = own
		}
	}
	return r.EditTree(ctx, tree, edits)
}

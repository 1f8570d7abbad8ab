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

// setupChanges are what a set-up command did to a copy's files that git does not ignore.
type setupChanges struct {
	// Added are the new files, in order.
	Added []string
	// Ended is when the last of them was changed, by the file system's clock.
	Ended int64
	// Edited holds each tracked file as the command left it.
	Edited map[string]Entry
}

// ExcludeSetup sets apart all that has changed in the copy since its Reset, so that it does not pass for an agent's work.
// The files stay as they are. Git in the copy ignores the new ones, and Harvest leaves all of it out. It returns their paths.
func (c *Copy) ExcludeSetup(ctx context.Context) (paths []string, err error) {
	err = c.withRecord(ctx, func(where call, record resetRecord) error {
		s, top, err := c.survey(ctx, where, record, record.Tree)
		if err != nil {
			return err
		}
		record.Setup = setupChanges{Added: s.untracked, Edited: map[string]Entry{}}
		slices.Sort(record.Setup.Added)
		for _, name := range record.Setup.Added {
			record.Setup.Ended = max(record.Setup.Ended, s.stamps[name].Changed)
		}
		for name := range s.unseen {
			record.Setup.Edited[name] = Entry{}
		}
		if err := s.store(ctx, where, s.changed, record.Setup.Edited); err != nil {
			return err
		}
		// A file that was only touched is as the tree has it. One that was handed over uncommitted is the agent's to commit.
		maps.DeleteFunc(record.Setup.Edited, func(name string, entry Entry) bool {
			was, _ := c.repo.entryAt(ctx, record.Tree, name)
			_, given := s.given[name]
			return given || was == entry
		})
		edited, added := slices.Sorted(maps.Keys(record.Setup.Edited)), summarise(top, record.Setup.Added)
		if paths = slices.Concat(edited, added); len(paths) == 0 {
			return nil
		}
		return errors.CombineErrors(c.writeRecord(record), c.ignoreInAgentGit(added))
	})
	return paths, err
}

// summarise replaces the names of a new folder's files with the folder's, if there are too many to list.
func summarise(top *folder, names []string) (listed []string) {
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

// ignoreInAgentGit has git in the copy ignore some paths.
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

// unwanted returns the tracked files that the set-up has changed, but for those that the agent lists in .git/keep-setup.
// Hiding them in the agent's index would not do: with either of git's flags for that, a stash loses an edit or a reset keeps one.
func (s setupChanges) unwanted(git agentGit) []string {
	wanted := lines(git.read("keep-setup"))
	return slices.DeleteFunc(slices.Collect(maps.Keys(s.Edited)), func(name string) bool { return slices.Contains(wanted, name) })
}

// withoutSetup returns a version of a file without the set-up's change to it. If the agent's edits overlap that, it is all the agent's.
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

// editsWithoutSetup takes the set-up's changes out of the edits that lead to the copy's files.
func (r *Repo) editsWithoutSetup(ctx context.Context, h harvesting, edits map[string]Entry) (err error) {
	for _, name := range h.unwantedSetup {
		if now, edited := edits[name]; edited && err == nil {
			edits[name], err = r.withoutSetup(ctx, h.record, name, now)
		}
	}
	return err
}

// commitsWithoutSetup takes the set-up's changes out of the commits that the turn has made up to head.
func (r *Repo) commitsWithoutSetup(ctx context.Context, h harvesting, head Commit) (Commit, error) {
	if len(h.unwantedSetup) == 0 {
		return head, nil
	}
	rewritten, err := r.rewrite(ctx, h.record.Head, head.SHA, rewriter{tree: func(ctx context.Context, commit Commit) (events.SHA, error) {
		return r.treeWithoutSetup(ctx, h, commit.Tree)
	}})
	if err != nil {
		return Commit{}, err
	}
	return r.Commit(ctx, rewritten)
}

func (r *Repo) treeWithoutSetup(ctx context.Context, h harvesting, tree events.SHA) (events.SHA, error) {
	edits := map[string]Entry{}
	for _, name := range h.unwantedSetup {
		committed, err := r.entryAt(ctx, tree, name)
		if err != nil {
			return "", err
		}
		own, err := r.withoutSetup(ctx, h.record, name, committed)
		if err != nil {
			return "", err
		}
		if own != committed {
			edits[name] = own
		}
	}
	return r.EditTree(ctx, tree, edits)
}

package gitexec

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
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
// The files stay as they are, but git in the copy overlooks them, and so does Harvest. It returns their paths.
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
		return errors.CombineErrors(c.writeRecord(record), c.hideFromAgentGit(ctx, where, record, edited, added))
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

// hideFromAgentGit has git in the copy leave the edited files alone, and ignore the added ones.
// If they were only assumed to be unchanged, `git stash` would overwrite an edit of the agent's without saving it.
func (c *Copy) hideFromAgentGit(ctx context.Context, where call, record resetRecord, edited, added []string) error {
	index, err := c.agentIndex(ctx, record)
	if err != nil {
		return err
	}
	if len(edited) > 0 {
		draft := filepath.Join(c.hostDir, "index")
		if err = writeFiles(c.hostDir, map[string]string{"index": index}); err == nil {
			_, err = c.repo.run(ctx, where.feed(terminated(edited)), "update-index", "--skip-worktree", "-z", "--stdin")
		}
		index = readOptional(draft)
		if err := errors.CombineErrors(err, os.Remove(draft)); err != nil {
			return err
		}
	}
	var exclude strings.Builder
	exclude.WriteString(c.agentGit("").read("info/exclude") + "\n")
	for _, name := range added {
		exclude.WriteString(literalPattern(name) + "\n")
	}
	// The command may have left a link, or a FIFO, at any of these paths.
	err = errors.Join(ensureDir(c.path(".git")), ensureDir(c.path(".git/info")))
	for name, content := range map[string]string{".git/index": index, ".git/info/exclude": exclude.String()} {
		if err == nil {
			err = replaceFile(c.path(name), strings.NewReader(content))
		}
	}
	return err
}

// withoutSetup takes the set-up's changes to tracked files out of the edits that turn tree into the copy's files.
// A file that the agent has committed is its own. So is one in which its edits overlap the set-up's.
func (r *Repo) withoutSetup(ctx context.Context, record resetRecord, tree SHA, edits map[string]Entry) error {
	for name, setUp := range record.Setup.Edited {
		now, edited := edits[name]
		if !edited {
			continue
		}
		committed, err := r.entryAt(ctx, tree, name)
		if err != nil {
			return err
		}
		switch handed, err := r.entryAt(ctx, record.Tree, name); {
		case err != nil:
			return err
		case committed != handed:
		case now == setUp:
			delete(edits, name)
		case now.isFile() && setUp.isFile() && committed.isFile():
			merged, err := r.mergeBlobs(ctx, setUp.SHA, committed.SHA, now.SHA)
			if err != nil {
				return err
			}
			if merged != "" {
				edits[name] = Entry{now.Mode, merged}
			}
		}
	}
	return nil
}

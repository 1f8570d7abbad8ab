package lanes

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/projections/explain"
)

// caseTimeout is how long a person waits for commits that only the remote has.
const caseTimeout = 10 * time.Second

// Case gathers a story's case from the log and from git.
func (f *Fleet) Case(ctx context.Context, d explain.StoryRefs) (explain.StoryDetail, error) {
	history, err := f.Log.GetAll(ctx, d.History)
	if err != nil {
		return explain.StoryDetail{}, err
	}
	c := d.Detail(history)
	if c.Commit == "" {
		return c, nil
	}
	if d.Remote != "" {
		brief, cancel := context.WithTimeout(ctx, caseTimeout)
		defer cancel()
		_ = f.Repo.Remote(d.Remote).FetchCommits(brief, c.Base, c.Commit)
	}
	patch, err := f.Repo.Diff(ctx, c.Base, c.Commit, 0)
	if errors.Is(err, gitexec.ErrNotFound) {
		return c, nil // The commit is only in another clone, or its branch was deleted. The log still tells the rest.
	}
	for _, file := range patch.Files {
		c.Files = append(c.Files, explain.FileChange{Path: file.Path, Added: len(file.Added), Deleted: file.Deleted, Mark: c.Mark(file.Path)})
	}
	return c, err
}

package gitexec

import (
	"context"
	"slices"
	"strings"

	"landfall/events"
)

// storedBlobs returns those of the work's blobs that are already the output of a filter, and so must not be filtered
// again. A blob counts only if a filter rule covered its path in the commit where it is found: a blob from before the
// rule was added is unfiltered.
func (r *Repo) storedBlobs(ctx context.Context, options CleanOptions, filtered []string) (map[events.SHA]bool, error) {
	written, _, err := r.writtenBy(ctx, options.Base, options.Head)
	if err != nil {
		return nil, err
	}
	wanted, stored := map[events.SHA]bool{}, map[events.SHA]bool{}
	for _, change := range written {
		wanted[change.New.SHA] = change.New.isFile()
	}
	note := func(files []Change, base events.SHA, ownRules []events.SHA) error {
		files = slices.DeleteFunc(files, func(c Change) bool { return !wanted[c.New.SHA] || stored[c.New.SHA] })
		filters, err := r.filtersOfWork(ctx, base, ownRules, pathsOf(files))
		for _, file := range files {
			stored[file.New.SHA] = stored[file.New.SHA] || filters[file.Path] != ""
		}
		return err
	}
	// A file may have been copied or moved from any of the base's, or from one of the story's earlier commits.
	files, err := r.Changes(ctx, "", options.Base)
	if err == nil {
		err = note(files, options.Base, nil)
	}
	for i := 0; err == nil && i < len(options.Given); i++ {
		var fork events.SHA
		var ownRules []events.SHA
		if fork, err = r.forkPoint(ctx, options.Base, options.Given[i]); err == nil {
			files, ownRules, err = r.writtenBy(ctx, fork, options.Given[i])
		}
		if err == nil {
			err = note(files, fork, ownRules)
		}
	}
	if err != nil {
		return nil, err
	}
	// A file may also have been restored to a version from the base's history.
	commits, err := r.commitsChanging(ctx, options.Base, filtered)
	for _, commit := range commits {
		files = nil
		for _, name := range filtered {
			entry, err := r.entryAt(ctx, commit, name)
			if err != nil {
				return nil, err
			}
			files = append(files, Change{Path: name, New: entry})
		}
		if err := note(files, commit, nil); err != nil {
			return nil, err
		}
	}
	return stored, err
}

// commitsChanging returns the commits in tip's history that change any of some files.
func (r *Repo) commitsChanging(ctx context.Context, tip events.SHA, names []string) (commits []events.SHA, _ error) {
	var input strings.Builder
	input.WriteString(string(tip) + "\n--\n")
	for _, name := range names {
		input.WriteString(":(top,literal)" + strings.ReplaceAll(name, "\n", "") + "\n")
	}
	out, err := r.run(ctx, r.inCheckout().withInput(input.String()), "rev-list", "--stdin")
	for _, sha := range lines(out) {
		commits = append(commits, events.SHA(sha))
	}
	return commits, err
}

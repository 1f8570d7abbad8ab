package rewrites

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
)

// maxFile bounds a file whose lines are compared. A larger one must be the same.
const maxFile = 8 << 20

// A change is what a landing did to the files outside the board.
type change struct {
	landing gitexec.Commit
	files   []gitexec.Change
}

func (s *search) changeOf(ctx context.Context, sha events.SHA) (change, error) {
	landing, err := s.Repo.Commit(ctx, sha)
	if err != nil || len(landing.Parents) == 0 {
		return change{}, err
	}
	files, err := s.Repo.Changes(ctx, landing.Parents[0], sha)
	return change{landing, slices.DeleteFunc(files, func(c gitexec.Change) bool { return s.Board.Contains(c.Path) })}, err
}

// findChange returns the first commit that has a landing's change although no trailer says so, or "".
func (s *search) findChange(ctx context.Context, c change, former []events.SHA) (events.SHA, error) {
	if len(c.files) == 0 {
		return "", nil
	}
	if found, err := s.findCopies(ctx, c.landing); found != "" || err != nil {
		return found, err
	}
	// A landing that was squashed with later ones may show only as those have left its files.
	for _, version := range slices.Concat([]events.SHA{c.landing.SHA}, former) {
		files, err := s.asAt(ctx, c, version)
		if err != nil {
			return "", err
		}
		candidates, err := s.candidatesFor(ctx, files)
		if err != nil {
			return "", err
		}
		for _, i := range candidates {
			if has, err := s.hasAll(ctx, s.commits[i].SHA, files); has || err != nil {
				return s.commits[i].SHA, err
			}
		}
	}
	return "", nil
}

// findCopies looks for a copy of each commit that a landing merged, as a rebase makes when it drops the merge itself.
// It returns the last, or "" unless all are there.
func (s *search) findCopies(ctx context.Context, landing gitexec.Commit) (events.SHA, error) {
	if len(landing.Parents) < 2 {
		return "", nil
	}
	merged, err := s.Repo.Log(ctx, gitexec.LogOptions{From: landing.Parents[0], To: landing.Parents[1]})
	if errors.Is(err, gitexec.ErrNotFound) {
		return "", nil
	}
	last := -1
	for _, commit := range slices.DeleteFunc(merged, func(c gitexec.Commit) bool { return len(c.Parents) > 1 }) {
		i := slices.IndexFunc(s.commits, commit.IsCopyOf)
		if i < 0 {
			return "", nil
		}
		last = max(last, i)
	}
	if last < 0 || err != nil {
		return "", err
	}
	return s.commits[last].SHA, nil
}

// candidatesFor returns the indexes of the commits that may complete the changes to some files, oldest first: those that
// write one of them, once all have been written.
func (s *search) candidatesFor(ctx context.Context, files []gitexec.Change) (indexes []int, _ error) {
	if err := s.indexWriters(ctx); err != nil {
		return nil, err
	}
	first := 0
	for _, file := range files {
		if writers := s.writers[file.Path]; len(writers) > 0 {
			first, indexes = max(first, writers[0]), append(indexes, writers...)
		} else if entry, err := s.Repo.EntryAt(ctx, s.Tip, file.Path); err != nil || entry == file.Old {
			return nil, err
		}
	}
	indexes = slices.DeleteFunc(indexes, func(i int) bool { return i < first })
	slices.Sort(indexes)
	return slices.Compact(indexes), nil
}

func (s *search) indexWriters(ctx context.Context) error {
	if s.writers != nil {
		return nil
	}
	s.writers = map[string][]int{}
	for i, commit := range s.commits {
		var parent events.SHA
		if len(commit.Parents) > 0 {
			parent = commit.Parents[0]
		}
		changes, err := s.Repo.Changes(ctx, parent, commit.SHA)
		if errors.Is(err, gitexec.ErrNotFound) { // It is the oldest commit of a shallow clone.
			changes, err = s.Repo.Changes(ctx, "", commit.SHA)
		}
		if err != nil {
			return err
		}
		for _, file := range changes {
			s.writers[file.Path] = append(s.writers[file.Path], i)
		}
	}
	return nil
}

// asAt returns what a later commit has made of the files of a change. It returns none if the clone lacks that commit.
func (s *search) asAt(ctx context.Context, c change, later events.SHA) (files []gitexec.Change, _ error) {
	if _, err := s.Repo.Commit(ctx, later); errors.Is(err, gitexec.ErrNotFound) {
		return nil, nil
	}
	for _, file := range c.files {
		entry, err := s.Repo.EntryAt(ctx, later, file.Path)
		if err != nil {
			return nil, err
		}
		if file.New = entry; file.New != file.Old {
			files = append(files, file)
		}
	}
	return files, nil
}

// isUndone reports whether a commit has every file of a change as it was before, although the former tips had not.
func (s *search) isUndone(ctx context.Context, c change, commit events.SHA, former []events.SHA) (bool, error) {
	now, err := s.asAt(ctx, c, commit)
	if err != nil || len(now) > 0 || len(c.files) == 0 {
		return false, err
	}
	for _, tip := range former {
		if then, err := s.asAt(ctx, c, tip); err != nil || len(then) == 0 {
			return false, err
		}
	}
	return true, nil
}

// hasAll reports whether a commit has the changes to some files, of which there must be at least one.
func (s *search) hasAll(ctx context.Context, commit events.SHA, files []gitexec.Change) (bool, error) {
	entries := make([]gitexec.Entry, len(files))
	for i, file := range files {
		var err error
		if entries[i], err = s.Repo.EntryAt(ctx, commit, file.Path); err != nil || entries[i] == file.Old {
			return false, err
		}
	}
	for i, file := range files {
		if entries[i] == file.New {
			continue
		}
		if has, err := s.hasLines(ctx, entries[i], file); !has || err != nil {
			return false, err
		}
	}
	return len(files) > 0, nil
}

// hasLines reports whether a file has the lines that a change adds, and lacks those that it removes. Unlike a merge,
// this is not upset by other changes right beside them.
func (s *search) hasLines(ctx context.Context, file gitexec.Entry, c gitexec.Change) (bool, error) {
	if file.SHA == "" || c.New.SHA == "" {
		return false, nil
	}
	var counts [3]map[string]int
	for i, entry := range []gitexec.Entry{c.Old, c.New, file} {
		counts[i] = map[string]int{}
		if entry.Mode == gitexec.ModeSubmodule {
			return false, nil
		} else if entry.SHA == "" {
			continue
		}
		content, err := s.Repo.ReadBlob(ctx, entry.SHA, maxFile)
		if errors.Is(err, gitexec.ErrTooLarge) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for line := range strings.Lines(string(content)) {
			counts[i][strings.TrimSpace(line)]++
		}
	}
	before, after, now := counts[0], counts[1], counts[2]
	lines := changedLines(before, after)
	return len(lines) > 0 && !slices.ContainsFunc(lines, func(line string) bool {
		return (after[line]-before[line])*(now[line]-before[line]) <= 0
	}), nil
}

// changedLines returns the lines that only one of two versions has or, without any, those that one has more often.
// Lines such as a lone brace come and go with every change, so they say less.
func changedLines(before, after map[string]int) []string {
	var only, recounted []string
	for _, counts := range []map[string]int{before, after} {
		for line := range counts {
			switch {
			case line == "" || before[line] == after[line]:
			case before[line] == 0 || after[line] == 0:
				only = append(only, line)
			default:
				recounted = append(recounted, line)
			}
		}
	}
	if len(only) > 0 {
		return only
	}
	return recounted
}

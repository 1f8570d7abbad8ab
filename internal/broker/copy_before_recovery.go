package broker

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
)

const (
	// maxCopies is how many copies are kept, besides those from before damage was noticed.
	maxCopies = 3
	// copyTime bounds how long copying may delay a restart.
	copyTime = 500 * time.Millisecond
	// draftName is the copy being made.
	draftName = "draft"
	pinName   = "predates-damage"
)

// copyBeforeRecovery copies the store before the server recovers it, because recovery truncates a file at its first invalid byte.
func copyBeforeRecovery(dir string) error {
	copies := filepath.Join(dir, copiesName)
	draft := filepath.Join(copies, draftName)
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := os.MkdirAll(copies, 0o700); err != nil {
		return err
	}
	earlier, err := os.ReadDir(copies)
	if err != nil {
		return err
	}
	// If no event was acknowledged since the last copy, keep that copy and make no new one. A log that has lost its
	// tail accepts no appends, so repeated restarts cannot rotate out the copy that still has the lost events.
	head, _ := os.ReadFile(HeadFile(dir))
	if len(earlier) > 0 && len(head) > 0 {
		last, _ := os.ReadFile(HeadFile(filepath.Join(copies, earlier[len(earlier)-1].Name())))
		if bytes.Equal(last, head) {
			return nil
		}
	}
	if err := copyStore(dir, draft, time.Now().Add(copyTime)); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(copies, timestamp())); err != nil {
		return err
	}
	if exists(filepath.Join(dir, damagedName)) {
		if err := pin(copies, earlier); err != nil {
			return err
		}
	}
	return prune(copies, earlier)
}

// prune removes the oldest of the earlier copies, but none that has been pinned.
func prune(copies string, earlier []os.DirEntry) error {
	earlier = slices.DeleteFunc(earlier, func(c os.DirEntry) bool { return isPinned(copies, c) })
	for _, old := range earlier[:max(0, len(earlier)+1-maxCopies)] {
		if err := os.RemoveAll(filepath.Join(copies, old.Name())); err != nil {
			return err
		}
	}
	return nil
}

// pin marks the copies that were made before damage was first found, so that they are never pruned.
func pin(copies string, earlier []os.DirEntry) error {
	if slices.ContainsFunc(earlier, func(c os.DirEntry) bool { return isPinned(copies, c) }) {
		return nil
	}
	for _, c := range earlier {
		if err := os.WriteFile(filepath.Join(copies, c.Name(), pinName), nil, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func isPinned(copies string, c os.DirEntry) bool {
	return exists(filepath.Join(copies, c.Name(), pinName))
}

// copyStore copies dir's store and head file to target. It starts with the newest files, which are the ones that
// recovery reads. Files that there is no time or space to copy are hard-linked, which protects them against removal but
// not against truncation.
func copyStore(dir, target string, deadline time.Time) error {
	files, err := newestFirst(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	for _, name := range files {
		from, to := filepath.Join(dir, name), filepath.Join(target, name)
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return err
		}
		if time.Now().Before(deadline) && copyFile(from, to) == nil {
			continue
		}
		if err := os.Link(from, to); err != nil {
			return err
		}
	}
	if err := copyFile(HeadFile(dir), HeadFile(target)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// newestFirst lists the store's files, relative to dir.
func newestFirst(dir string) (names []string, err error) {
	changed := map[string]time.Time{}
	err = fs.WalkDir(os.DirFS(dir), storeName, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			names, changed[name] = append(names, name), info.ModTime()
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.SortFunc(names, func(a, b string) int { return changed[b].Compare(changed[a]) })
	return names, err
}

// copyFile leaves nothing behind if it fails.
func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if err = errors.CombineErrors(err, out.Close()); err != nil {
		return errors.CombineErrors(err, os.Remove(to))
	}
	return nil
}

// UnneededCopies returns the folders of the store's copies that may be deleted once the whole log has been read without
// damage. It never returns copies from before damage was found.
func UnneededCopies(dir string) (folders []string) {
	if exists(filepath.Join(dir, damagedName)) {
		return nil
	}
	copies := filepath.Join(dir, copiesName)
	entries, _ := os.ReadDir(copies) // the folder exists only after an unclean stop
	for _, c := range entries {
		if c.Name() != draftName && !isPinned(copies, c) {
			folders = append(folders, filepath.Join(copies, c.Name()))
		}
	}
	return folders
}

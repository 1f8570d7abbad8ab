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
	// copyTime bounds how long copying holds up a restart.
	copyTime = 500 * time.Millisecond
	// draftName is the copy being made.
	draftName = "draft"
	pinName   = "predates-damage"
)

// preserve copies the store before the server recovers it, since recovery cuts a
// file off at the first byte that it does not like.
func preserve(dir string) error {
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
	// Where nothing was acknowledged since the last copy, that one is the better. So a
	// log that has lost its tail, and takes no appends, never pushes out its own evidence.
	witness, _ := os.ReadFile(HeadFile(dir))
	if len(earlier) > 0 && len(witness) > 0 {
		last, _ := os.ReadFile(HeadFile(filepath.Join(copies, earlier[len(earlier)-1].Name())))
		if bytes.Equal(last, witness) {
			return nil
		}
	}
	if err := copyStore(dir, draft, time.Now().Add(copyTime)); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(copies, stamp())); err != nil {
		return err
	}
	if exists(filepath.Join(dir, alarmName)) {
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

// pin marks the copies from before damage was first noticed, to be kept for good.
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

// copyStore copies dir's witness and store to target, newest file first: those are
// the ones that recovery reads. What there is no time or room for is hard-linked,
// which guards against a file's removal but not against its being cut.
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

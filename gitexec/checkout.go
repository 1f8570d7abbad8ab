package gitexec

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// walk visits what is under a folder of the copy ("" or "name/"), never through a symlink. It enters
// the folders for which visit says so, and first makes them usable.
func (c *Copy) walk(prefix string, visit func(name string, s stamp) (enter bool, err error)) error {
	if err := ensureDir(filepath.Clean(c.path(prefix))); err != nil {
		return err
	}
	dir, err := os.Open(c.path(prefix))
	if err != nil {
		return errors.WithStack(err)
	}
	infos, err := dir.Readdir(0)
	_ = dir.Close()
	for i := 0; err == nil && i < len(infos); i++ {
		name := prefix + infos[i].Name()
		var enter bool
		if enter, err = visit(name, stampOf(infos[i])); enter && err == nil {
			err = c.walk(name+"/", visit)
		}
	}
	return errors.WithStack(err)
}

// modeOf returns "" for what git cannot hold.
func modeOf(s stamp) Mode {
	switch {
	case s.Mode&fs.ModeSymlink != 0:
		return ModeSymlink
	case !s.Mode.IsRegular():
		return ""
	case s.Mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// holds reports whether the file at name is sure to be entry. A stamp is proof only if the clock
// had moved on before the copy was handed out; otherwise the content decides.
func (c *Copy) holds(name string, s stamp, entry Entry) bool {
	if known := c.known[name]; known.stamp == s && s.Changed < c.settled {
		return known.Entry == entry
	}
	if modeOf(s) != entry.Mode || s.Size > maxWork {
		return false
	}
	if entry.Mode == ModeSymlink {
		target, _ := os.Readlink(c.path(name))
		id, _ := c.repo.format.id(blobType, int64(len(target)), strings.NewReader(target))
		return id == entry.SHA
	}
	file, err := openRegular(c.path(name))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	id, err := c.repo.format.id(blobType, s.Size, file)
	return err == nil && id == entry.SHA
}

// kept reports whether a path is, or is inside, one that Keep names from the top.
func (c *Copy) kept(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if matchesAny(c.options.Keep, name) {
			return true
		}
	}
	return false
}

// maxStray is the longest path of an untracked folder that is searched for kept ones.
const maxStray = 256

// A sweep removes from a copy all that does not belong to a layout.
type sweep struct {
	*Copy
	want      layout
	reuse     bool
	good      map[string]knownFile
	namesakes []string // folders further down with the name of a Keep folder
	strays    []string // folders that were entered only to look for kept ones
}

func (w *sweep) visit(name string, s stamp) (bool, error) {
	entry, wanted := w.want.files[name]
	base := path.Base(name)
	switch {
	case wanted:
		if w.reuse && s.Mode&0o600 == 0o600 && w.holds(name, s, entry) {
			w.good[name] = knownFile{entry, s}
			return false, nil
		}
	case w.want.folders[name]:
		if s.Mode.IsDir() {
			return true, nil
		}
	case !validName(base) || len(w.options.Keep) == 0:
	case w.kept(name):
		if modeOf(s) != "" || s.Mode.IsDir() {
			return false, nil
		}
	case !s.Mode.IsDir():
	case matchesAny(w.options.Keep, base):
		w.namesakes = append(w.namesakes, name)
		return false, nil
	case len(name) < maxStray:
		w.strays = append(w.strays, name)
		return true, nil
	}
	return false, removeAll(w.path(name))
}

// checkOut makes the files those of want, and rewrites only those that differ if reuse is set.
func (c *Copy) checkOut(ctx context.Context, where call, want layout, reuse bool) error {
	w := sweep{Copy: c, want: want, reuse: reuse, good: make(map[string]knownFile, len(want.files))}
	if err := c.walk("", w.visit); err != nil {
		return err
	}
	var missing []Change
	for name, entry := range want.files {
		if _, ok := w.good[name]; !ok {
			missing = append(missing, Change{Path: name, New: entry})
		}
	}
	if err := c.writeOut(ctx, where, missing, want.borrowed); err != nil {
		return err
	}
	for _, file := range missing {
		w.good[file.Path] = knownFile{file.New, stampAt(c.path(file.Path))}
	}
	c.known, c.settled = w.good, 0
	return w.finish(ctx, where)
}

// removeDeleted removes by name the files that one tree has and the next lacks, since the sweep
// does not look into kept folders.
func (c *Copy) removeDeleted(ctx context.Context, from, to SHA) error {
	if len(c.options.Keep) == 0 || from == "" {
		return nil
	}
	changes, err := c.repo.Changes(ctx, from, to)
	if err != nil && !errors.Is(err, ErrNotFound) { // the old tree may have been pruned
		return err
	}
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return errors.WithStack(err)
	}
	for _, change := range changes {
		if change.New.Mode == "" {
			_ = root.Remove(change.Path) // it may be gone already
		}
	}
	return errors.WithStack(root.Close())
}

func (w *sweep) finish(ctx context.Context, where call) error {
	unignored, err := w.notIgnored(ctx, where, w.namesakes)
	for _, name := range unignored {
		err = errors.CombineErrors(err, removeAll(w.path(name)))
	}
	for _, name := range slices.Backward(w.strays) {
		_ = os.Remove(w.path(name)) // stays if something in it was kept
	}
	for _, entry := range w.want.tracked {
		if entry.New.Mode == ModeSubmodule {
			err = errors.CombineErrors(err, os.MkdirAll(w.path(entry.Path), 0o777))
		}
	}
	return err
}

// writeOut has git write files that are not there, so that line ends and LFS are as git makes them.
func (c *Copy) writeOut(ctx context.Context, where call, files []Change, borrowed []string) error {
	if len(files) == 0 {
		return nil
	}
	slices.SortFunc(files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	if err := writeFiles(c.hostDir, map[string]string{"index": c.repo.encodeIndex(files, nil)}); err != nil {
		return err
	}
	where = where.with("GIT_ALTERNATE_OBJECT_DIRECTORIES=" + strings.Join(borrowed, ":"))
	_, err := c.repo.run(ctx, where, "checkout-index", "--all", "--force")
	return errors.CombineErrors(err, os.Remove(filepath.Join(c.hostDir, "index")))
}

// notIgnored returns those of the paths that no ignore rule covers.
func (c *Copy) notIgnored(ctx context.Context, where call, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var input strings.Builder
	for _, name := range names {
		input.WriteString("./" + name + "\x00") // a leading colon would be pathspec magic
	}
	out, err := c.repo.run(ctx, where.feed(input.String()), "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && exitCode(err) != 1 {
		return nil, err
	}
	ignored := map[string]bool{}
	for _, name := range records(out) {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return ignored[name] }), nil
}

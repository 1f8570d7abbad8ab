package gitexec

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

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

// holds reports whether the content of the file at name is sure to be entry.
func (c *Copy) holds(name string, s stamp, entry Entry) bool {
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

// A sweep removes from a copy all that does not belong to a tree, and notes what is missing.
type sweep struct {
	*Copy
	missing   []Change
	written   map[string]*stamp // where the stamp of each missing file is to go
	taken     []*stamp          // the stamps that this sweep has taken
	borrowed  []string          // the object folders of the submodules
	namesakes []string          // folders further down with the name of a Keep folder
	strays    []string          // folders that were entered only to look for kept ones
}

// A place is a folder of the copy, and what it is to hold.
type place struct {
	repo *Repo
	// prefix is the folder's path in the copy, and top that of its repository.
	prefix, top string
	want        *folder
	known       *stamped
	// reuse is false if other attributes may turn the same blobs into other bytes.
	reuse bool
}

// folder sweeps one place, and returns what will be known of it once the missing files are written.
func (w *sweep) folder(ctx context.Context, p place) (*stamped, error) {
	p.known = p.known.recall(ctx, p.repo)
	l, err := w.list(p.prefix, p.want, p.known)
	if err != nil {
		return nil, err
	}
	now := &stamped{Tree: p.want.sha, Stamps: l.stamps, entries: p.want.entries}
	untouched := len(l.strays) == 0
	for name, s := range l.strays {
		if err := descend(w.Dir, name, s, w.stray); err != nil {
			return nil, err
		}
	}
	for i, entry := range p.want.entries {
		s := &l.stamps[i]
		if entry.Mode == modeTree || entry.Mode == ModeSubmodule {
			untouched = untouched && s.Mode.IsDir()
			if now.Subs == nil {
				now.Subs = map[string]*stamped{}
			}
			if now.Subs[entry.name], err = w.subfolder(ctx, p, i); err != nil {
				return nil, err
			}
			*s = stamp{}
			continue
		}
		if p.reuse && p.known.stampOf(p.want, i).is(*s) {
			continue
		}
		name := p.prefix + entry.name
		if w.taken = append(w.taken, s); p.reuse && s.Mode&0o600 == 0o600 && w.holds(name, *s, entry.Entry) {
			continue
		}
		if *s != (stamp{}) {
			if err := removeAll(w.path(name)); err != nil {
				return nil, err
			}
		}
		w.missing, w.written[name], untouched = append(w.missing, Change{Path: name, New: entry.Entry}), s, false
	}
	if untouched {
		now.Self = l.self
		if l.strays != nil {
			w.taken = append(w.taken, &now.Self)
		}
	}
	return now, nil
}

func (w *sweep) subfolder(ctx context.Context, p place, i int) (_ *stamped, err error) {
	entry := p.want.entries[i]
	name := p.prefix + entry.name
	sub := place{repo: p.repo, prefix: name + "/", top: p.top, want: p.want.subs[i], known: p.known.sub(entry.name), reuse: p.reuse}
	if entry.Mode == modeTree {
		return w.folder(ctx, sub)
	}
	if sub.repo, sub.want, err = p.repo.submoduleFolder(ctx, strings.TrimPrefix(name, p.top), entry.SHA); err != nil {
		return nil, errors.WithHint(errors.Wrapf(err, "submodule %s", name), "run `git submodule update --init --recursive`")
	}
	w.borrowed = append(w.borrowed, quote(sub.repo.objectDir()))
	sub.top, sub.reuse = sub.prefix, p.reuse && (sub.known == nil || sub.known.Attributes == sub.want.attributes)
	now, err := w.folder(ctx, sub)
	if err == nil {
		now.Attributes = sub.want.attributes
	}
	return now, err
}

// stray deals with a name that the tree does not have.
func (w *sweep) stray(name string, s stamp) (bool, error) {
	switch base := path.Base(name); {
	case name == ".git" && s.Mode.IsDir():
		return false, nil // it is laid anew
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

// checkOut makes the files those of want, and returns the stamps that it has taken.
func (c *Copy) checkOut(ctx context.Context, where call, want *folder, reuse bool) ([]*stamp, error) {
	c.loadStamps(want.attributes)
	w := sweep{Copy: c, written: map[string]*stamp{}}
	known, err := w.folder(ctx, place{repo: c.repo, want: want, known: c.known, reuse: reuse})
	if err != nil {
		return nil, err
	}
	if want.attributes != "" || len(w.borrowed) > 0 || !c.writePlainly(ctx, w.missing) {
		if err := c.writeOut(ctx, where, w.missing, w.borrowed); err != nil {
			return nil, err
		}
	}
	for name, s := range w.written {
		*s = stampAt(c.path(name))
	}
	known.Attributes, c.known = want.attributes, known
	return w.taken, w.finish(ctx, where)
}

// removeDeleted removes by name the files that one tree has and the next lacks, since the sweep
// does not look into kept folders.
func (c *Copy) removeDeleted(ctx context.Context, from, to events.SHA) error {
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
	return err
}

// writePlainly writes a few files that need no conversion, which saves a process. It reports whether it wrote them all.
func (c *Copy) writePlainly(ctx context.Context, files []Change) bool {
	const mostFiles, largest = 100, 1 << 20
	config, err := c.repo.settings(ctx)
	if crlf := config.get("core.autocrlf"); err != nil || len(files) > mostFiles || crlf != "" && crlf != "false" && crlf != "input" {
		return false
	}
	for _, file := range files {
		perm := map[Mode]fs.FileMode{ModeFile: 0o666, ModeExecutable: 0o777}[file.New.Mode]
		content, err := c.repo.ReadBlob(ctx, file.New.SHA, largest)
		// The sweep has made the folders, and no link is ever written here, so no path leads through one.
		if err != nil || perm == 0 || createFile(c.path(file.Path), perm, bytes.NewReader(content)) != nil {
			return false
		}
	}
	return true
}

// writeOut has git write files that are not there, so that line ends and LFS are as git makes them.
func (c *Copy) writeOut(ctx context.Context, where call, files []Change, borrowed []string) error {
	if len(files) == 0 {
		return nil
	}
	slices.SortFunc(files, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	if err := writeFiles(c.hostDir, map[string]string{"index": c.repo.encodeIndex(files)}); err != nil {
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

package gitexec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A Mode is the kind of a tree entry, in octal as git writes it.
type Mode string

// The modes that git knows.
const (
	ModeFile       Mode = "100644"
	ModeExecutable Mode = "100755"
	ModeSymlink    Mode = "120000"
	ModeSubmodule  Mode = "160000"
	modeTree       Mode = "40000"
)

func (m Mode) bits() uint32 {
	if m == ModeFile {
		return 0o100644
	}
	bits, _ := strconv.ParseUint(string(m), 8, 32)
	return uint32(bits)
}

// canonicalMode maps a mode to one of the five that git uses, as git does for the nonstandard modes in old
// repositories.
func canonicalMode(text string) Mode {
	bits := Mode(text).bits()
	switch kind := bits >> 12; {
	case kind == 0o04:
		return modeTree
	case kind == 0o12:
		return ModeSymlink
	case kind != 0o10:
		return ModeSubmodule
	case bits&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// An Entry is what a tree holds at a path. The zero Entry means that nothing is there.
type Entry struct {
	Mode Mode
	SHA  events.SHA
}

func (e Entry) isFile() bool { return e.Mode == ModeFile || e.Mode == ModeExecutable }

// subtree returns the id of the entry's tree, or "" (the empty tree) if the entry is not a tree.
func (e Entry) subtree() events.SHA {
	if e.Mode == modeTree {
		return e.SHA
	}
	return ""
}

type treeEntry struct {
	name string
	Entry
}

// compareEntries orders entries as git does, where a folder sorts as if its name ended with a slash.
func compareEntries(a, b treeEntry) int {
	shared := min(len(a.name), len(b.name))
	next := func(e treeEntry) byte {
		switch {
		case len(e.name) > shared:
			return e.name[shared]
		case e.Mode == modeTree:
			return '/'
		}
		return 0
	}
	return cmp.Or(strings.Compare(a.name[:shared], b.name[:shared]), cmp.Compare(next(a), next(b)))
}

// tree returns a tree's entries, which the caller must not change. "" is the empty tree.
func (r *Repo) tree(ctx context.Context, sha events.SHA) ([]treeEntry, error) {
	if entries, ok := r.trees.get(sha); ok || sha == "" {
		return entries, nil
	}
	data, err := r.read(ctx, treeType, sha, maxMetadata)
	if err != nil {
		return nil, err
	}
	var entries []treeEntry
	for text := string(data); text != ""; {
		header, rest, _ := strings.Cut(text, "\x00")
		mode, name, _ := strings.Cut(header, " ")
		size := len(sha) / 2
		if len(rest) < size {
			return nil, errors.Newf("tree %s is damaged", sha)
		}
		entries = append(entries, treeEntry{name, Entry{canonicalMode(mode), events.SHA(hex.EncodeToString([]byte(rest[:size])))}})
		text = rest[size:]
	}
	r.trees.put(sha, entries, 4*len(data))
	return entries, nil
}

func encodeTree(entries []treeEntry) []byte {
	data := make([]byte, 0, 64*len(entries))
	for _, entry := range entries {
		data = append(append(data, entry.Mode...), ' ')
		data = append(append(data, entry.name...), 0)
		data = appendRawSHA(data, entry.SHA)
	}
	return data
}

func (r *Repo) treeID(entries []treeEntry) (events.SHA, error) {
	data := encodeTree(entries)
	return r.format.id(treeType, int64(len(data)), bytes.NewReader(data))
}

// treeOf returns the id of a commit's tree. Given the id of a tree, it returns that.
func (r *Repo) treeOf(ctx context.Context, treeish events.SHA) (events.SHA, error) {
	if _, ok := r.trees.get(treeish); ok || treeish == "" {
		return treeish, nil
	}
	commit, err := r.Commit(ctx, treeish)
	if errors.Is(err, ErrNotFound) {
		_, err = r.tree(ctx, treeish)
		return treeish, err
	}
	return commit.Tree, err
}

// searchEntries returns the position of the file or folder with a name among sorted entries, and whether there is one.
func searchEntries(entries []treeEntry, name string) (int, bool) {
	if i, ok := slices.BinarySearchFunc(entries, treeEntry{name: name}, compareEntries); ok {
		return i, true
	}
	return slices.BinarySearchFunc(entries, treeEntry{name, Entry{Mode: modeTree}}, compareEntries)
}

// entryNamed returns the entry with a name, or the zero Entry.
func entryNamed(entries []treeEntry, name string) Entry {
	if i, ok := searchEntries(entries, name); ok {
		return entries[i].Entry
	}
	return Entry{}
}

// entryAt returns the entry at path in a commit or tree, or the zero Entry. The path "" is the tree itself.
func (r *Repo) entryAt(ctx context.Context, treeish events.SHA, path string) (Entry, error) {
	root, err := r.treeOf(ctx, treeish)
	entry := Entry{modeTree, root}
	if err != nil || path == "" {
		return entry, err
	}
	for name := range strings.SplitSeq(path, "/") {
		entries, err := r.tree(ctx, entry.subtree())
		entry = entryNamed(entries, name)
		if entry == (Entry{}) {
			return entry, err
		}
	}
	return entry, nil
}

// EntryAt returns what a commit or a tree has at a path, or the zero Entry.
func (r *Repo) EntryAt(ctx context.Context, treeish events.SHA, path string) (Entry, error) {
	return r.entryAt(ctx, treeish, cleanPath(path))
}

// ReadFile returns a file of a commit or tree, or ErrNotFound, or ErrTooLarge.
func (r *Repo) ReadFile(ctx context.Context, treeish events.SHA, path string, limit int64) ([]byte, error) {
	entry, err := r.entryAt(ctx, treeish, cleanPath(path))
	if err != nil {
		return nil, err
	}
	if entry.Mode == "" || entry.Mode == modeTree || entry.Mode == ModeSubmodule {
		return nil, mark(errors.Newf("%.12s has no file %q", treeish, path), ErrNotFound)
	}
	data, err := r.ReadBlob(ctx, entry.SHA, limit)
	return data, errors.Wrapf(err, "read %s", path)
}

// WriteEntry stores content as a blob, and returns the entry with which it would replace the file at path in treeish.
// The entry is executable only if that file is.
func (r *Repo) WriteEntry(ctx context.Context, treeish events.SHA, path string, content []byte) (Entry, error) {
	entry, err := r.entryAt(ctx, treeish, cleanPath(path))
	if err != nil {
		return Entry{}, err
	}
	if entry.Mode != ModeExecutable {
		entry.Mode = ModeFile
	}
	entry.SHA, err = r.WriteBlob(ctx, content)
	return entry, err
}

// EditTree returns the tree of treeish ("" is empty) with entries set or, for the zero Entry,
// deleted. An entry replaces any file or folder that is in its way.
func (r *Repo) EditTree(ctx context.Context, treeish events.SHA, edits map[string]Entry) (events.SHA, error) {
	root, err := r.treeOf(ctx, treeish)
	if err != nil {
		return "", err
	}
	for path, entry := range edits {
		if err := r.checkEdit(ctx, path, entry); err != nil {
			return "", err
		}
	}
	root, err = r.edit(ctx, root, edits)
	if err != nil || root != "" {
		return root, err
	}
	return r.write(ctx, treeType, nil)
}

func (r *Repo) checkEdit(ctx context.Context, path string, entry Entry) error {
	for name := range strings.SplitSeq(path, "/") {
		if !validName(name) {
			return errors.Newf("%q cannot be a path in a git tree", path)
		}
	}
	if entry == (Entry{}) || entry.Mode == ModeSubmodule && validSHA(entry.SHA) {
		return nil
	}
	found, err := r.lookUp(ctx, "info", string(entry.SHA))
	if err == nil && (found.sha != entry.SHA || found.kind != blobType ||
		!slices.Contains([]Mode{ModeFile, ModeExecutable, ModeSymlink}, entry.Mode)) {
		err = errors.Newf("%s %s with mode %q is not a file", found.kind, entry.SHA, entry.Mode)
	}
	return errors.Wrapf(err, "set %s", path)
}

// edit applies edits to a tree recursively, and stores the result. It returns "" if the tree ends up empty.
func (r *Repo) edit(ctx context.Context, tree events.SHA, edits map[string]Entry) (events.SHA, error) {
	entries, err := r.tree(ctx, tree)
	if err != nil {
		return "", err
	}
	here, below := map[string]Entry{}, map[string]map[string]Entry{}
	for path, entry := range edits {
		switch name, rest, nested := strings.Cut(path, "/"); {
		case !nested:
			here[name] = entry
		case below[name] == nil:
			below[name] = map[string]Entry{rest: entry}
		default:
			below[name][rest] = entry
		}
	}
	for name, nested := range below {
		old := entryNamed(entries, name)
		sub, err := r.edit(ctx, old.subtree(), nested)
		switch {
		case err != nil:
			return "", err
		case here[name] != Entry{}:
		case sub != "":
			here[name] = Entry{modeTree, sub}
		case old.Mode == modeTree:
			here[name] = Entry{}
		}
	}
	return r.writeTree(ctx, replaceEntries(entries, here))
}

func replaceEntries(entries []treeEntry, changes map[string]Entry) []treeEntry {
	edited := slices.DeleteFunc(slices.Clone(entries), func(entry treeEntry) bool {
		_, changed := changes[entry.name]
		return changed
	})
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if entry := (treeEntry{name, changes[name]}); entry.Entry != (Entry{}) {
			i, _ := slices.BinarySearchFunc(edited, entry, compareEntries)
			edited = slices.Insert(edited, i, entry)
		}
	}
	return edited
}

func (r *Repo) writeTree(ctx context.Context, entries []treeEntry) (events.SHA, error) {
	if len(entries) == 0 {
		return "", nil
	}
	data := encodeTree(entries)
	sha, err := r.write(ctx, treeType, data)
	if err == nil {
		r.trees.put(sha, entries, 4*len(data))
	}
	return sha, err
}

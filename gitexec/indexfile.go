package gitexec

import (
	"encoding/binary"
	"fmt"
	"time"
)

// An indexFile is the content of a git index (version 2 in gitformat-index) while it is being built. We write it
// ourselves because no git command can put the stat cache's data into an index without reading every file.
type indexFile []byte

func newIndex(files int) indexFile {
	const version = 2
	return append(make(indexFile, 0, 128*files+64), "DIRC"...).words(version, int64(files))
}

// words appends each value as 32 bits, big-endian.
func (x indexFile) words(values ...int64) indexFile {
	for _, value := range values {
		x = binary.BigEndian.AppendUint32(x, uint32(value)) //nolint:gosec // the format truncates
	}
	return x
}

// entry appends a file. If s is its current stat, git can tell that it is unchanged without reading it.
func (x indexFile) entry(prefix, name string, entry Entry, s fileStat) indexFile {
	const maxNameLength, alignment, second = 0xfff, 8, int64(time.Second)
	start := len(x)
	// The format truncates.
	x = x.words(s.Changed/second, s.Changed%second, s.Modified/second, s.Modified%second, 0, int64(s.Inode), //nolint:gosec
		int64(entry.Mode.bits()), int64(s.Owner), int64(s.Group), s.Size)
	x = binary.BigEndian.AppendUint16(appendRawSHA(x, entry.SHA), uint16(min(len(prefix)+len(name), maxNameLength))) //nolint:gosec // bounded
	x = append(append(x, prefix...), name...)
	return append(x, make([]byte, alignment-(len(x)-start)%alignment)...)
}

func (x indexFile) tree(prefix string, f *treeNode, cached *statCache) indexFile {
	for i, entry := range f.entries {
		if f.subs[i] != nil {
			x = x.tree(prefix+entry.name+"/", f.subs[i], cached.sub(entry.name))
		} else {
			x = x.entry(prefix, entry.name, entry.Entry, cached.statOf(f, i))
		}
	}
	return x
}

// cacheTree appends the data of the TREE extension, which lets `git commit` reuse the ids of unchanged folders.
func cacheTree(to []byte, name string, f *treeNode) []byte {
	var subs []int
	for i, sub := range f.subs {
		if sub != nil && sub.files > 0 {
			subs = append(subs, i)
		}
	}
	to = appendRawSHA(fmt.Appendf(to, "%s\x00%d %d\n", name, f.files, len(subs)), f.sha)
	for _, i := range subs {
		to = cacheTree(to, f.entries[i].name, f.subs[i])
	}
	return to
}

func (r *Repo) withChecksum(x indexFile) string {
	sum := r.format.hash()
	_, _ = sum.Write(x)
	return string(sum.Sum(x))
}

// encodeIndex returns an index of the new entries of files, which must be in path order.
func (r *Repo) encodeIndex(files []Change) string {
	x := newIndex(len(files))
	for _, file := range files {
		x = x.entry("", file.Path, file.New, fileStat{})
	}
	return r.withChecksum(x)
}

// indexOf returns the index of a whole tree, with the stat of each file that the cache has.
func (r *Repo) indexOf(top *treeNode, cached *statCache) string {
	trees := cacheTree(nil, "", top)
	x := append(newIndex(top.files).tree("", top, cached), "TREE"...).words(int64(len(trees)))
	return r.withChecksum(append(x, trees...))
}

package gitexec

import (
	"encoding/binary"
	"fmt"
	"time"
)

// An index is an index file (version 2 of gitformat-index) as it is being written.
type index []byte

func newIndex(files int) index {
	const version = 2
	return append(make(index, 0, 128*files+64), "DIRC"...).words(version, int64(files))
}

func (x index) words(values ...int64) index {
	for _, value := range values {
		x = binary.BigEndian.AppendUint32(x, uint32(value)) //nolint:gosec // the format truncates
	}
	return x
}

// entry adds a file. With its stamp, git need not read it.
func (x index) entry(prefix, name string, entry Entry, s stamp) index {
	const maxNameLength, alignment, second = 0xfff, 8, int64(time.Second)
	start := len(x)
	x = x.words(s.Changed/second, s.Changed%second, s.Modified/second, s.Modified%second, 0, int64(s.Inode), //nolint:gosec // likewise
		int64(entry.Mode.bits()), int64(s.Owner), int64(s.Group), s.Size)
	x = binary.BigEndian.AppendUint16(appendRawSHA(x, entry.SHA), uint16(min(len(prefix)+len(name), maxNameLength))) //nolint:gosec // bounded
	x = append(append(x, prefix...), name...)
	return append(x, make([]byte, alignment-(len(x)-start)%alignment)...)
}

func (x index) folder(prefix string, f *folder, known *stamped) index {
	for i, entry := range f.entries {
		if f.subs[i] != nil {
			x = x.folder(prefix+entry.name+"/", f.subs[i], known.sub(entry.name))
		} else {
			x = x.entry(prefix, entry.name, entry.Entry, known.stampOf(f, i))
		}
	}
	return x
}

// cacheTree appends the extension by which a commit need not hash again the folders that it leaves alone.
func cacheTree(to []byte, name string, f *folder) []byte {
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

func (r *Repo) seal(x index) string {
	sum := r.format.hash()
	_, _ = sum.Write(x)
	return string(sum.Sum(x))
}

// encodeIndex returns the index of some files, which are in path order.
func (r *Repo) encodeIndex(files []Change) string {
	x := newIndex(len(files))
	for _, file := range files {
		x = x.entry("", file.Path, file.New, stamp{})
	}
	return r.seal(x)
}

// indexOf returns the index of a whole tree, with the stamps of the files that are known to be on disk.
func (r *Repo) indexOf(top *folder, known *stamped) string {
	trees := cacheTree(nil, "", top)
	x := append(newIndex(top.files).folder("", top, known), "TREE"...).words(int64(len(trees)))
	return r.seal(append(x, trees...))
}

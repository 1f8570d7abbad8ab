package gitexec

import (
	"encoding/binary"
	"time"
)

// encodeIndex returns an index file (version 2 of gitformat-index) of files, which are in path
// order. Those that are known to be on disk get their stamps, so that git need not read them.
func (r *Repo) encodeIndex(files []Change, known map[string]knownFile) string {
	const version, maxNameLength, alignment = 2, 0xfff, 8
	data := append(make([]byte, 0, 128*len(files)+64), "DIRC"...)
	word := func(values ...int64) {
		for _, value := range values {
			data = binary.BigEndian.AppendUint32(data, uint32(value)) //nolint:gosec // the format truncates
		}
	}
	word(version, int64(len(files)))
	for _, file := range files {
		var s stamp
		if onDisk := known[file.Path]; onDisk.Entry == file.New {
			s = onDisk.stamp
		}
		const second = int64(time.Second)
		start := len(data)
		word(s.Changed/second, s.Changed%second, s.Modified/second, s.Modified%second, 0, int64(s.Inode), //nolint:gosec // likewise
			int64(file.New.Mode.bits()), int64(s.Owner), int64(s.Group), s.Size)
		data = file.New.SHA.appendRaw(data)
		data = binary.BigEndian.AppendUint16(data, uint16(min(len(file.Path), maxNameLength))) //nolint:gosec // bounded
		data = append(data, file.Path...)
		data = append(data, make([]byte, alignment-(len(data)-start)%alignment)...)
	}
	sum := r.format.hash()
	_, _ = sum.Write(data)
	return string(sum.Sum(data))
}

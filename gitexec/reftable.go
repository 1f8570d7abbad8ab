package gitexec

import (
	"bytes"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
)

// A reftable is the folder in which git stores refs as a stack of tables. Only git writes there. We parse it to read
// HEAD and refs like REVERT_HEAD, because they are polled too often to start a process each time. The format is
// described in git's Documentation/technical/reftable.
type reftable string

// A rootRef is a ref outside refs/, such as HEAD or REVERT_HEAD. The zero rootRef does not exist.
type rootRef struct {
	exists  bool
	target  Ref       // if it is symbolic
	written time.Time // the time of its table: when the ref was set, or later after a compaction
}

func (t reftable) read(name string) (ref rootRef, err error) {
	// A compaction removes tables after it has replaced the list, so a listed table may be gone. Read the list again
	// then.
	const tries = 20
	for range tries {
		ref, err = t.readOnce(name)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return ref, errors.Wrapf(err, "read %s in %s", name, t)
}

func (t reftable) readOnce(name string) (rootRef, error) {
	list, err := os.ReadFile(filepath.Join(string(t), "tables.list"))
	if err != nil {
		return rootRef{}, err
	}
	for _, table := range slices.Backward(lines(string(list))) {
		if ref, found, err := readTable(filepath.Join(string(t), table), name); found || err != nil {
			return ref, err
		}
	}
	return rootRef{}, nil
}

var errTableFormat = errors.New("a table is damaged, or of an unknown version")

// readTable looks in one table for the record of a root ref, which may record its deletion. Such names sort before
// refs/, so they are in the first block or, if blocks are tiny, in the first few.
func readTable(path, name string) (ref rootRef, found bool, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return ref, false, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return ref, false, err
	}
	read := func(offset, size int) *tableReader {
		data, err := io.ReadAll(io.NewSectionReader(file, int64(offset), int64(size)))
		return &tableReader{data: data, failed: err != nil}
	}
	header := read(0, 28)
	magic, blockSize, headerSize, idSize := string(header.next(5)), header.uint24(), 24, 20
	header.next(16)
	if magic == "REFT\x02" {
		headerSize, idSize = 28, map[string]int{"sha1": 20, "s256": 32}[string(header.next(4))]
	}
	if header.failed || idSize == 0 || magic != "REFT\x01" && magic != "REFT\x02" {
		return ref, false, errTableFormat
	}
	// The first block begins with the file's header.
	for start, skip := 0, headerSize; ; skip = 0 {
		head := read(start+skip, 4)
		kind, length := string(head.next(1)), head.uint24()
		if kind != "r" {
			return ref, false, nil
		}
		block := read(start+skip+4, length-skip-4)
		ref, last := block.seek(name, idSize)
		if block.failed {
			return rootRef{}, false, errTableFormat
		}
		if last >= name {
			ref.written = info.ModTime()
			return ref, last == name, nil
		}
		start += length
		if bytes.Equal(read(start, 1).data, []byte{0}) { // padding
			start += max(0, blockSize-length)
		}
	}
}

// A tableReader consumes a part of a table. A read past its end returns zeros and sets failed.
type tableReader struct {
	data   []byte
	failed bool
}

func (r *tableReader) next(size int) (taken []byte) {
	if size < 0 || size > len(r.data) {
		r.data, r.failed = nil, true
		return make([]byte, 3)
	}
	taken, r.data = r.data[:size], r.data[size:]
	return taken
}

func (r *tableReader) uint24() int {
	b := r.next(3)
	return int(b[0])<<16 | int(b[1])<<8 | int(b[2])
}

func (r *tableReader) varint() int {
	b := r.next(1)[0]
	value := int(b & 0x7f)
	for b&0x80 != 0 {
		b = r.next(1)[0]
		value = (value+1)<<7 | int(b&0x7f)
	}
	return value
}

// seek reads a block of refs up to name, and returns the last name that it read.
func (r *tableReader) seek(name string, idSize int) (_ rootRef, last string) {
	const deletion, oneID, twoIDs, symbolic = 0, 1, 2, 3
	// The records are followed by offsets of three bytes, and the count of those.
	records := tableReader{data: r.next(len(r.data) - 2)}
	restarts := int(binary.BigEndian.Uint16(r.next(2)))
	r.data, r.failed = records.next(len(records.data)-3*restarts), r.failed || records.failed
	for len(r.data) > 0 && !r.failed {
		shared, sizeAndKind := r.varint(), r.varint()
		if shared < 0 || shared > len(last) {
			r.failed = true
			break
		}
		last = last[:shared] + string(r.next(sizeAndKind>>3))
		r.varint() // the update's index
		kind := sizeAndKind & 7
		ref := rootRef{exists: kind != deletion}
		switch kind {
		case deletion, oneID, twoIDs:
			r.next(kind * idSize)
		case symbolic:
			ref.target = Ref(r.next(r.varint()))
		default:
			r.failed = true
		}
		if last == name {
			return ref, last
		}
		if last > name {
			break
		}
	}
	return rootRef{}, last
}

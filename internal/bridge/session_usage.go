package bridge

import (
	"bytes"
	"io"
	"os"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// maxJournals bounds the files that are followed: one for the agent, and one for each that it delegates to.
	maxJournals = 256
	// maxJournalRead is how many bytes of a file one poll reads.
	maxJournalRead = 64 << 20
)

// A journal follows the files in which a program logs its session. They give the usage during the turn, which the
// program's event stream reports only at the end.
type journal struct {
	home    *os.Root
	pattern string
	rec     *recorder
	entry   func(line []byte)
	offsets map[string]int64
}

// read parses the lines that are new. If a file cannot be read, the usage comes from the program's final event instead.
func (j *journal) read() {
	if j.pattern == "" {
		return
	}
	names, _ := doublestar.Glob(j.home.FS(), j.pattern, doublestar.WithNoFollow(), doublestar.WithFilesOnly())
	for _, name := range names {
		if _, known := j.offsets[name]; known || len(j.offsets) < maxJournals {
			j.follow(name)
		}
	}
}

func (j *journal) follow(name string) {
	file, err := openRegular(j.home, name)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	lines := lineWriter{limit: maxEvent, emit: func(text []byte) {
		j.offsets[name] += int64(len(text))
		j.rec.mu.Lock()
		defer j.rec.mu.Unlock()
		for line := range bytes.Lines(text) {
			j.entry(line)
		}
	}}
	// An unfinished line stays in the lineWriter and does not advance the offset, so the next poll reads it again.
	_, _ = io.Copy(&lines, io.NewSectionReader(file, j.offsets[name], maxJournalRead))
}

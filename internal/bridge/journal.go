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
	// maxJournalRead is how much of a file one look takes in.
	maxJournalRead = 64 << 20
)

// A journal follows the files in which a program logs its session, for the usage
// that its stream only gives at the end.
type journal struct {
	home    *os.Root
	pattern string
	rec     *record
	entry   func(line []byte)
	offsets map[string]int64
}

// read takes in the lines that are new. A file that cannot be read leaves usage to the closing event.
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
	file, err := openPlain(j.home, name)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	lines := splitter{limit: maxEvent, emit: func(text []byte) {
		j.offsets[name] += int64(len(text))
		j.rec.mu.Lock()
		defer j.rec.mu.Unlock()
		for line := range bytes.Lines(text) {
			j.entry(line)
		}
	}}
	// An unfinished line stays in the splitter, and is read again next time.
	_, _ = io.Copy(&lines, io.NewSectionReader(file, j.offsets[name], maxJournalRead))
}

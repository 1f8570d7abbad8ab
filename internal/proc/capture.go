package proc

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"
)

const (
	// A capture's live writer gets at most liveFactor times the capture's limit.
	liveFactor = 4
	// lineSlack is how many more bytes may be dropped to make a cut fall between lines.
	lineSlack = 256
)

// A Capture keeps the head and the tail of a stream, masked, in bounded memory.
// It is safe for concurrent use, and its Write never fails.
type Capture struct {
	mu     sync.Mutex
	stream maskStream
	total  int64

	head, tail           []byte
	headLimit, tailLimit int
	oldest               int // the start of tail, which is a ring buffer once it is full

	live     io.Writer
	liveRoom int
}

// NewCapture keeps up to limit bytes, half from each end. Live, unless nil, gets
// the masked text as it comes, until it fails or has had four times the limit.
func NewCapture(limit int, m *Masker, live io.Writer) *Capture {
	limit = max(limit, 0)
	return &Capture{
		stream:    maskStream{masker: m},
		headLimit: limit / 2, tailLimit: limit - limit/2,
		live: live, liveRoom: liveFactor * limit,
	}
}

func (c *Capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range slices.Chunk(p, chunkSize) {
		c.stream.write(piece, c.keep)
	}
	return len(p), nil
}

func (c *Capture) keep(p []byte) {
	c.show(p)
	c.total += int64(len(p))
	p = fill(&c.head, c.headLimit, p)
	p = fill(&c.tail, c.tailLimit, p)
	for p = p[max(len(p)-c.tailLimit, 0):]; len(p) > 0; {
		n := copy(c.tail[c.oldest:], p)
		c.oldest, p = (c.oldest+n)%c.tailLimit, p[n:]
	}
}

// fill appends as much of p as the limit allows, and returns the rest.
func fill(buffer *[]byte, limit int, p []byte) []byte {
	n := min(len(p), limit-len(*buffer))
	*buffer = append(*buffer, p[:n]...)
	return p[n:]
}

func (c *Capture) show(p []byte) {
	if c.live == nil || len(p) == 0 {
		return
	}
	full := len(p) > c.liveRoom
	if full {
		p = slices.Concat(trimEnd(p[:c.liveRoom]), []byte("\n[... too much output to follow; its end is kept ...]\n"))
	}
	c.liveRoom -= len(p)
	if _, err := c.live.Write(p); err != nil || full {
		c.live = nil
	}
}

// Bytes returns what has been written so far. If that is over the limit, a line
// in place of the middle says how much was cut.
func (c *Capture) Bytes() []byte {
	head, tail, cut := c.ends()
	if cut == 0 {
		return append(head, tail...)
	}
	before := len(head) + len(tail)
	head, tail = trimEnd(head), trimStart(tail)
	cut += int64(before - len(head) - len(tail))
	if !bytes.HasSuffix(head, []byte("\n")) {
		head = append(head, '\n')
	}
	return append(fmt.Appendf(head, "[... %d bytes cut ...]\n", cut), tail...)
}

// Tail returns at most the last n bytes, from the start of a line if one is near.
func (c *Capture) Tail(n int) string {
	head, tail, cut := c.ends()
	if cut == 0 {
		tail = append(head, tail...)
	}
	if cut == 0 && len(tail) <= n {
		return string(tail)
	}
	return string(trimStart(tail[len(tail)-min(max(n, 0), len(tail)):]))
}

// ends returns copies of the two ends, and how many bytes lay between them.
func (c *Capture) ends() (head, tail []byte, cut int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tail = slices.Concat(c.tail[c.oldest:], c.tail[:c.oldest], c.stream.rest())
	return slices.Clone(c.head), tail, c.total - int64(len(c.head)+len(c.tail))
}

// trimEnd drops a short partial line from the end or, if there is none, a partial character.
func trimEnd(p []byte) []byte {
	if i := bytes.LastIndexByte(p, '\n'); i >= 0 && len(p)-i <= lineSlack {
		return p[:i+1]
	}
	for i := len(p) - 1; i >= max(len(p)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return p[:i]
		}
	}
	return p
}

// trimStart does the same at the start, but never drops the only line.
func trimStart(p []byte) []byte {
	if i := bytes.IndexByte(p, '\n'); i >= 0 && i < min(lineSlack, len(p)/2) {
		return p[i+1:]
	}
	for i := 1; i < utf8.UTFMax && len(p) > 0 && !utf8.RuneStart(p[0]); i++ {
		p = p[1:]
	}
	return p
}

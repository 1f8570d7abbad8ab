package runner

import (
	"bufio"
	"io"
	"regexp"
	"strings"
)

const (
	omission = "\n[…]\n"
	// clipBytes is how much a clip keeps of each end.
	clipBytes = 256 << 10
)

var (
	colour = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	// failureLine matches a line with which a runner or an assertion library begins to describe a failure.
	failureLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE|E   |error(\[E\d+\])?: |\s*Error Trace:|\w*(Error|Exception)\b|thread '.*(panicked|overflowed))`)
)

func withoutColour(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return colour.ReplaceAllString(text, "")
}

// excerpt shortens a test's output to maxOutputBytes. It keeps the end, and the first line that looks like a failure
// with what surrounds it. If there is no such line, it keeps the start.
func excerpt(text string) string {
	text = strings.TrimSpace(strings.ToValidUTF8(withoutColour(text), "\uFFFD"))
	if len(text) <= maxOutputBytes {
		return text
	}
	const (
		room   = maxOutputBytes - 2*len(omission)
		before = 512
		end    = 1024
	)
	prefix, head := "", end
	if at := failureLine.FindStringIndex(text); at != nil {
		head = room - end
		if from := min(at[0]-before, len(text)-room); from > 0 {
			prefix, text = omission[1:], text[from:]
		}
	}
	if len(text) > room {
		text = text[:head] + omission + text[len(text)-(room-head):]
	}
	return prefix + strings.ToValidUTF8(text, "")
}

// A clip keeps the start and the end of what is written to it.
type clip struct {
	head, tail []byte
	cut        bool
}

func (c *clip) Write(p []byte) (int, error) {
	c.add(string(p))
	return len(p), nil
}

func (c *clip) add(text string) {
	n := min(len(text), clipBytes-len(c.head))
	c.head = append(c.head, text[:n]...)
	if c.tail = append(c.tail, text[n:]...); len(c.tail) > 2*clipBytes {
		c.tail, c.cut = append(c.tail[:0], c.tail[len(c.tail)-clipBytes:]...), true
	}
}

func (c *clip) String() string {
	if c.cut {
		return string(c.head) + omission + string(c.tail)
	}
	return string(c.head) + string(c.tail)
}

// eachLine passes on each line with its ending. A line of more than maxRecordBytes is passed on in parts.
func eachLine(r io.Reader, handle func(line string)) {
	lines := bufio.NewReaderSize(r, maxRecordBytes)
	for {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			handle(string(line))
		}
		if err != nil && len(line) < maxRecordBytes {
			return
		}
	}
}

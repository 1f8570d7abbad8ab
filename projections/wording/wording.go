// Package wording formats the parts that messages share: counts, lists,
// durations, excerpts and arguments of shell commands.
package wording

import (
	"fmt"
	"strings"
	"time"
)

// FirstLine returns the first line of a message, cut to a length that suits a list.
func FirstLine(text string) string {
	const most = 240
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "…"
	}
	return line
}

// Gap stands for lines that are left out.
const Gap = "\n[…]\n"

// Head returns at most the first limit bytes of a text. It ends with a whole line if that keeps most of them.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	if end := strings.LastIndexByte(text[:limit+1], '\n'); end > limit/2 {
		limit = end
	}
	return strings.ToValidUTF8(text[:limit], "")
}

// Tail returns at most the last limit bytes of a text. It starts with a whole line if that keeps most of them.
func Tail(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start := len(text) - limit
	if i := strings.IndexByte(text[start-1:], '\n'); i >= 0 && i < limit/2 {
		start += i
	}
	return strings.ToValidUTF8(text[start:], "")
}

// Count returns a number followed by a noun, which is made plural unless the number is 1.
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "y"):
		return fmt.Sprintf("%d %sies", n, strings.TrimSuffix(noun, "y"))
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// List names the first few items, and counts the rest.
func List[T ~string](items []T) string {
	const most = 8
	names := make([]string, 0, most)
	for _, item := range items[:min(len(items), most)] {
		names = append(names, string(item))
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-most)
	}
	return strings.Join(names, ", ")
}

// ShellQuote quotes text as one shell argument. Text that starts with a dash is preceded by "--", so that it is not
// read as an option.
func ShellQuote[T ~string](text T) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:@+"
	word := string(text)
	if word == "" || strings.Trim(word, plain) != "" {
		word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	if strings.HasPrefix(string(text), "-") {
		return "-- " + word
	}
	return word
}

// WithExcerpt appends an excerpt of a command's output to a message, on a new line, unless it is empty.
func WithExcerpt(message, excerpt string) string {
	if excerpt == "" {
		return message
	}
	return message + "\n" + excerpt
}

// Millis turns milliseconds into a duration for printing. From a second up, it is rounded to tenths.
func Millis(ms int64) time.Duration {
	d := time.Duration(ms) * time.Millisecond
	if d < time.Second {
		return d
	}
	return d.Round(100 * time.Millisecond)
}

package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/cockroachdb/errors"
	"github.com/pelletier/go-toml/v2"
)

// maxProblems bounds how many problems one error lists.
const maxProblems = 10

// A report collects what is wrong with a file, so that one run shows all of it.
type report struct {
	lines    lines
	problems []problem
}

type problem struct {
	// line is zero if the problem is a missing setting.
	line       int
	cause, fix string
}

// add records that the setting at key is wrong. The cause completes a sentence that starts with the key.
func (r *report) add(key, cause, fix string) {
	r.problems = append(r.problems, problem{r.lines.of(key), key + " " + cause, fix})
}

func (r *report) failed() bool { return len(r.problems) > 0 }

func (r *report) err() error {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var causes, fixes []string
	for _, p := range r.problems[:min(len(r.problems), maxProblems)] {
		place := FileName
		if p.line > 0 {
			place = fmt.Sprintf("%s:%d", FileName, p.line)
		}
		causes = append(causes, place+": "+p.cause)
		if !slices.Contains(fixes, p.fix) {
			fixes = append(fixes, p.fix)
		}
	}
	if more := len(r.problems) - maxProblems; more > 0 {
		causes = append(causes, fmt.Sprintf("and %d more", more))
	}
	return invalid(errors.Newf("%s", strings.Join(causes, "\n")), strings.Join(fixes, "\n"))
}

// syntaxError explains text that is not TOML. It never quotes the line, which may hold a secret.
func syntaxError(text []byte, err error) error {
	p := problem{
		cause: strings.TrimPrefix(err.Error(), "toml: "),
		fix:   `write each setting once, as key = "text", key = 3, key = true or key = ["a", "b"]`,
	}
	var at *toml.DecodeError
	if errors.As(err, &at) {
		p.line, _ = at.Position()
		all := bytes.Split(text, []byte("\n"))
		switch line := all[min(p.line, len(all))-1]; {
		case bytes.ContainsAny(line, "\uFFFD"):
			p.fix = "save the file as UTF-8"
		case bytes.ContainsRune(line, '\r'):
			p.fix = "save the file with LF or CRLF line endings"
		case bytes.ContainsAny(line, "“”‘’\u00a0"):
			p.fix = "replace curly quotes and no-break spaces with plain ones"
		case strings.Contains(p.cause, "escape"):
			p.fix = `put text that holds a backslash in single quotes, as in '\d+'`
		}
	}
	return (&report{problems: []problem{p}}).err()
}

// nearest returns the known word that takes the fewest edits to reach, and their number.
func nearest[S ~string](word string, known []S) (best S, edits int) {
	const longest = 64 // Keeps the comparison quick whatever was typed.
	word = strings.ToLower(word[:min(len(word), longest)])
	for i, candidate := range known {
		if d := levenshtein.ComputeDistance(word, string(candidate)); i == 0 || d < edits {
			best, edits = candidate, d
		}
	}
	return best, edits
}

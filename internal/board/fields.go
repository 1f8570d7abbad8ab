package board

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
	"golang.org/x/text/unicode/norm"

	"landfall/events"
	"landfall/internal/truncate"
)

// The limits on single values, in characters.
const (
	maxIDLength    = 200
	maxTitleLength = 300
	maxAreaLength  = 500
	// maxAreaGroups bounds the {a,b} groups of one glob: matching tries every combination.
	maxAreaGroups = 8
)

// A field is a key of the front matter that Landfall reads.
type field string

const (
	fieldID        field = "id"
	fieldTitle     field = "title"
	fieldStatus    field = "status"
	fieldPriority  field = "priority"
	fieldDependsOn field = "depends_on"
	fieldAreas     field = "areas"
	fieldFiles     field = "modified_files"
	fieldLabels    field = "labels"
	// fieldMerge is YAML's merge key, which could bring in any of the others unseen.
	fieldMerge field = "<<"
)

// fieldOf returns the field that a folded key stands for, or "" for another
// tool's key. Exact is false for a key that looks like a mistyped field.
func fieldOf(key string) (f field, exact bool) {
	switch key {
	case "id", "title", "status", "priority", "areas", "labels", "<<":
		return field(key), true
	case "area", "label":
		return field(key + "s"), true
	case "dependson", "dependon", "depends", "dependencies", "dependency", "deps", "blockedby", "requires", "needs", "after":
		return fieldDependsOn, true
	case "modifiedfiles":
		return fieldFiles, true
	case "dependents", "dependants", "assignee", "createddate", "updateddate":
		return "", false
	}
	near := func(known string, edits int) bool {
		return max(len(key)-len(known), len(known)-len(key)) <= edits && levenshtein.ComputeDistance(key, known) <= edits
	}
	if strings.HasPrefix(key, "depen") || near("dependson", 2) || near("dependencies", 3) || near("blockedby", 2) {
		return fieldDependsOn, false
	}
	for _, f := range []field{fieldPriority, fieldAreas, fieldLabels} {
		// Transposed letters are the most likely typo, but count as two edits.
		if near(string(f), 1) || len(key) == len(f) && sorted(key) == sorted(string(f)) {
			return f, false
		}
	}
	return "", false
}

func sorted(word string) string { return string(slices.Sorted(slices.Values([]rune(word)))) }

// items returns a list's values. A single string is read as a comma-separated list.
func (e entry) items() []string {
	if e.isList || len(e.values) == 0 {
		return e.values
	}
	braces := 0
	items := strings.FieldsFunc(e.values[0], func(c rune) bool {
		switch c {
		case '{':
			braces++
		case '}':
			braces--
		}
		return braces <= 0 && (c == ',' || c == '\n')
	})
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, isBlank)
}

// parseID validates an id and normalises it to NFC, so that a typed id equals the same id from a file's name.
func parseID(text string) (events.StoryID, error) {
	text = norm.NFC.String(text)
	if text == "" || text != oneLine(text) || strings.HasPrefix(text, "-") || utf8.RuneCountInString(text) > maxIDLength {
		return "", errors.Newf("%.60q cannot be an id: write up to %d printable characters that do not start with -", text, maxIDLength)
	}
	return events.StoryID(text), nil
}

// idFromName returns the id of a file that states none. It is never empty.
func idFromName(name string) events.StoryID {
	text := stem(name)
	// Backlog.md names a file "<id> - <title>".
	if id, _, ok := strings.Cut(text, " - "); ok && strings.ContainsFunc(id, unicode.IsDigit) && !strings.Contains(id, " ") {
		text = id
	}
	if id, err := parseID(truncate.Runes(strings.TrimLeft(oneLine(norm.NFC.String(text)), "- "), maxIDLength)); err == nil {
		return id
	}
	return events.StoryID("story-" + events.DigestOf([]byte(name)).Short())
}

// parseArea returns a glob that starts at the repository's root. A plain name
// without an extension, or one that ends in a slash, covers what is below it.
func parseArea(area string) (string, error) {
	glob := path.Clean(strings.TrimLeft(area, "/"))
	unescaped := strings.NewReplacer(`\\`, "", `\[`, "", `\]`, "", `\{`, "", `\}`, "", `\*`, "", `\?`, "").Replace
	switch {
	case area != oneLine(area) || utf8.RuneCountInString(area) > maxAreaLength || strings.Count(glob, "{") > maxAreaGroups:
		return "", errors.Newf("the area %.60q is too long or is not one line: write a path or a short glob", area)
	case !filepath.IsLocal(glob) || strings.HasPrefix(glob, "!"):
		return "", errors.Newf("the area %q is not a part of the repository: write it from the root, as in src/**", area)
	case !doublestar.ValidatePattern(glob) || strings.Contains(glob, `\`) && strings.Contains(unescaped(glob), `\`):
		return "", errors.Newf("the area %q is not a glob: close each [ and {, and put / between folders", area)
	}
	last := path.Base(glob)
	isFile := strings.LastIndex(last, ".") > 0 && strings.ContainsFunc(path.Ext(last), unicode.IsLetter)
	if last != "**" && (strings.HasSuffix(area, "/") || !isFile && !strings.Contains(last, "*")) {
		return path.Join(glob, "**"), nil
	}
	return glob, nil
}

// fileAsArea keeps a listed file such as app/[id]/page.tsx from being read as a pattern.
func fileAsArea(name string) string {
	if !strings.Contains(name, "[") || strings.ContainsAny(name, `*\`) {
		return name
	}
	return strings.NewReplacer("[", `\[`, "]", `\]`).Replace(name)
}

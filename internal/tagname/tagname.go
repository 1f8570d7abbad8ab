// Package tagname names the tags of releases: it parses the pattern in `release.tag`, fills it in, and works out the
// next semantic version from conventional commits. It does no I/O.
package tagname

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxLength keeps a name, with git's ".lock" after it, within the limit of a file's name.
const maxLength = 200

var (
	validName   = regexp.MustCompile(`^\w[\w.+@-]*(/[\w@][\w.+@-]*)*$`)
	placeholder = regexp.MustCompile(`\{[^{}]*\}`)
)

// Check returns why a text cannot be the name of a tag, or nil. It accepts fewer names than git does, so that a name
// needs no quoting in a shell.
func Check(name string) error {
	if !validName.MatchString(name) || len(name) > maxLength || name == "HEAD" || strings.HasPrefix(name, "refs/") ||
		strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.Contains(name+"/", ".lock/") {
		return errors.WithHint(errors.Newf("%q cannot be the name of a tag", name), "use letters, digits and . _ + @ - /, as in v1.2.0")
	}
	return nil
}

// Values are what a pattern's placeholders stand for.
type Values struct {
	Version Version
	Number  int
	Time    time.Time
	Commit  events.SHA
}

const (
	versionField = "{version}"
	numberField  = "{n}"
	commitField  = "{sha}"
	// integer is short enough to fit an int, even after a bump.
	integer = `\d{1,9}`
)

// A field is a placeholder, with the expression that matches it and the function that fills it in.
type field struct {
	name, expression string
	fill             func(Values) string
}

func dateField(name, expression, layout string) field {
	return field{name, expression, func(v Values) string { return v.Time.UTC().Format(layout) }}
}

var fields = []field{
	{versionField, `(?P<version>` + integer + `\.` + integer + `\.` + integer + `)`, func(v Values) string { return v.Version.String() }},
	{numberField, `(?P<n>` + integer + `)`, func(v Values) string { return strconv.Itoa(v.Number) }},
	{commitField, `[0-9a-f]{7,64}`, func(v Values) string { return v.Commit.Short() }},
	dateField("{date}", `\d{4}-\d\d-\d\d`, time.DateOnly),
	dateField("{year}", `\d{4}`, "2006"),
	dateField("{month}", `\d\d`, "01"),
	dateField("{day}", `\d\d`, "02"),
}

// A Pattern is a tag's name with placeholders.
type Pattern struct {
	text    string
	matcher *regexp.Regexp
}

// Parse returns the pattern that a text stands for.
func Parse(text string) (Pattern, error) {
	const hint = `use {version}, {n}, {sha}, {date}, {year}, {month} or {day}, as in "v{version}"`
	names := placeholder.FindAllString(text, -1)
	if len(names) == 0 {
		return Pattern{}, errors.WithHint(errors.New("has no placeholder, and a tag is never moved"), hint)
	}
	for i, name := range names {
		if !slices.ContainsFunc(fields, func(f field) bool { return f.name == name }) {
			return Pattern{}, errors.WithHint(errors.Newf("has the unknown placeholder %q", name), hint)
		} else if slices.Contains(names[:i], name) {
			return Pattern{}, errors.WithHint(errors.Newf("has %s twice", name), "remove one")
		}
	}
	p := Pattern{text: text}
	example := Values{Version: Version{1, 2, 0}, Number: 1, Time: time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC), Commit: "4ca6965"}
	if err := Check(p.Fill(example)); err != nil {
		return Pattern{}, errors.Wrap(err, "gives an invalid name")
	}
	p.matcher = p.compile(func(f field) string { return f.expression })
	return p, nil
}

// compile returns the expression that matches the pattern's text, with what expression gives for each placeholder.
func (p Pattern) compile(expression func(field) string) *regexp.Regexp {
	text := regexp.QuoteMeta(p.text)
	for _, f := range fields {
		text = strings.Replace(text, regexp.QuoteMeta(f.name), expression(f), 1)
	}
	return regexp.MustCompile("^" + text + "$")
}

// Fill returns the name for these values.
func (p Pattern) Fill(values Values) string {
	name := p.text
	for _, f := range fields {
		name = strings.Replace(name, f.name, f.fill(values), 1)
	}
	return name
}

// Matches reports whether some values give this name. The zero Pattern matches none.
func (p Pattern) Matches(name string) bool { return p.matcher != nil && p.matcher.MatchString(name) }

// VersionOf returns the version in a name, if the name matches the pattern and the pattern has one.
func (p Pattern) VersionOf(name string) (version Version, ok bool) {
	match, group := p.matcher.FindStringSubmatch(name), p.matcher.SubexpIndex("version")
	if match == nil || group < 0 {
		return version, false
	}
	_, err := fmt.Sscanf(match[group], "%d.%d.%d", &version[0], &version[1], &version[2])
	return version, err == nil
}

// NextNumber returns one more than the highest {n} among the names that have the same date and version as values. So the
// count starts again whenever the pattern's date or version changes.
func (p Pattern) NextNumber(names []string, values Values) int {
	series := p.compile(func(f field) string {
		if f.name == numberField || f.name == commitField {
			return f.expression
		}
		return regexp.QuoteMeta(f.fill(values))
	})
	highest := 0
	for _, name := range names {
		if match, group := series.FindStringSubmatch(name), series.SubexpIndex("n"); match != nil && group >= 0 {
			number, _ := strconv.Atoi(match[group]) // The expression admits only numbers that fit.
			highest = max(highest, number)
		}
	}
	return highest + 1
}

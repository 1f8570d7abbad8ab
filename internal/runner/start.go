package runner

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"landfall/events"
)

// topVariable is the shell variable that holds the top of the working copy in a DirectCommand.
const topVariable = "landfall_top"

// A Start says how a runner was started. Its strings are quoted /bin/sh words, which hold neither the working copy's
// path nor the hooks'.
type Start struct {
	Runner events.Runner
	Dir    string
	Args   []string
	// Env holds an assignment for each variable that a wrapper changed, and Unset names each one that it removed.
	Env   []string
	Unset []string
}

// DirectCommand returns a /bin/sh command that starts the runners one after another, from the top of any working copy.
// It exits with 1 if any of them fails. It is empty if there are no starts.
func DirectCommand(starts []Start) string {
	if len(starts) == 0 {
		return ""
	}
	commands := []string{topVariable + "=$PWD", "landfall_status=0"}
	for _, s := range starts {
		steps := []string{"cd " + s.Dir}
		if len(s.Unset) > 0 {
			steps = append(steps, "unset "+strings.Join(s.Unset, " "))
		}
		steps = append(steps, strings.Join(slices.Concat(s.Env, s.Args), " "))
		commands = append(commands, "("+strings.Join(steps, " && ")+") || landfall_status=1")
	}
	return strings.Join(append(commands, "exit $landfall_status"), "; ")
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// incidentalVariable matches what shells, make, package managers, coverage tools and the hooks set for their own use.
	incidentalVariable = regexp.MustCompile(`^(_|PWD|OLDPWD|SHLVL|MAKEFLAGS|MAKELEVEL|MFLAGS|MAKE_TERM(OUT|ERR)|INIT_CWD|COLOR|EDITOR|NODE|` +
		`p?npm_(config_.*|command|execpath|node_execpath|lifecycle_script)|NYC_.*|NODE_PRELOAD_.*|NODE_V8_COVERAGE|PYTEST_VERSION|` +
		hooksVariable + `.*)$`)
	plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:,+@%-]+$`)
)

// start turns a start record into words that hold in any copy.
func (h *Hooks) start(runner events.Runner, r record) Start {
	s := Start{Runner: runner, Dir: h.word(r.Dir)}
	for _, arg := range r.Args {
		s.Args = append(s.Args, h.word(arg))
	}
	given, seen := variables(h.env), variables(r.Env)
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		if old, ok := given[name]; !ok || old != seen[name] {
			s.Env = append(s.Env, name+"="+h.value(name, old, seen[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, ok := seen[name]; !ok {
			s.Unset = append(s.Unset, name)
		}
	}
	return s
}

func variables(env []string) map[string]string {
	values := map[string]string{}
	for _, entry := range env {
		if name, value, ok := strings.Cut(entry, "="); ok && variableName.MatchString(name) && !incidentalVariable.MatchString(name) {
			values[name] = value
		}
	}
	return values
}

// value returns the word for a variable that a wrapper changed. If the variable holds a hook, the word refers to the
// variable's value in the next run, which holds that run's hook.
func (h *Hooks) value(name, old, value string) string {
	if !strings.Contains(value, h.folder) {
		return h.word(value)
	}
	reference := `"$` + name + `"`
	if before, after, ok := strings.Cut(value, old); ok && old != "" && !strings.Contains(before+after, h.folder) {
		return h.wordPart(before) + reference + h.wordPart(after)
	}
	separator := ""
	for _, a := range h.additions {
		if a.Name == name {
			value, separator = a.without(value), a.Separator
		}
	}
	switch {
	case separator == "":
		return h.word(value)
	case separator == ":" && value != "":
		// The wrapper's folders must still come first.
		return h.word(value+separator) + reference
	default:
		return reference + h.word(separator+value)
	}
}

// word quotes text, and replaces the working copy's path by a reference to topVariable.
func (h *Hooks) word(text string) string {
	if text == "" {
		return "''"
	}
	return h.wordPart(text)
}

func (h *Hooks) wordPart(text string) string {
	// No argument or variable can hold a NUL, so it can mark the places.
	text = replacePaths(strings.ReplaceAll(text, "\x00", ""), h.dirs, "\x00")
	parts := strings.Split(text, "\x00")
	for i, part := range parts {
		if part != "" {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, `"$`+topVariable+`"`)
}

func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// replacePaths replaces each of the paths, except where it is the start of a longer name, as /a/w1 is of /a/w10.
func replacePaths(text string, paths []string, replacement string) string {
	for _, path := range paths {
		if !strings.Contains(text, path) {
			continue
		}
		var b strings.Builder
		for {
			before, after, found := strings.Cut(text, path)
			b.WriteString(before)
			if !found {
				break
			}
			if after != "" && continuesName(after[0]) {
				b.WriteString(path)
			} else {
				b.WriteString(replacement)
			}
			text = after
		}
		text = b.String()
	}
	return text
}

func continuesName(c byte) bool {
	return c == '-' || c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

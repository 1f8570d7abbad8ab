package sandbox

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"landfall/internal/proc/confine"
	"landfall/internal/proxy"
)

// maxAdvised bounds the refusals that a run remembers, and the paths that advice names.
const maxAdvised = 8

func (r *Run) refuse(refusal proxy.Refusal) {
	// The command chooses the names that it asks for, and they go into the log.
	refusal.Host = r.sandbox.masker.String(refusal.Host)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.refusals) < maxAdvised && !slices.Contains(r.refusals, refusal) {
		r.refusals = append(r.refusals, refusal)
	}
}

// additions are entries for the lists of [sandbox], as TOML, by key.
type additions map[string][]string

func (a additions) add(key, entry string) {
	if !slices.Contains(a[key], entry) {
		a[key] = append(a[key], entry)
	}
}

func (a additions) lines() (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(a)) {
		lines = append(lines, fmt.Sprintf("%s = [%s]", key, strings.Join(a[key], ", ")))
	}
	return lines
}

// sentence tells the operator to make the additions.
func (a additions) sentence() string {
	return "If that is needed, add " + strings.Join(a.lines(), " and ") + " under [sandbox] in landfall.toml."
}

// refused returns the refusals so far. A nil Run, which is that of a command outside this sandbox, has none.
func (r *Run) refused() []proxy.Refusal {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.refusals)
}

func (r *Run) forRefusals() additions {
	all := additions{}
	for _, refusal := range r.refused() {
		all.add(refusal.Setting())
	}
	return all
}

// RefusedAddresses returns the addresses that the command was kept from.
func (r *Run) RefusedAddresses() (addresses []string) {
	for _, refusal := range r.refused() {
		addresses = append(addresses, refusal.String())
	}
	return addresses
}

// Refused returns a sentence that names those addresses, or "" if there are none.
func (r *Run) Refused() string {
	addresses := r.RefusedAddresses()
	if len(addresses) == 0 {
		return ""
	}
	return "The sandbox refused " + strings.Join(addresses, ", ") + ". " + r.forRefusals().sentence()
}

// Hidden returns a sentence about the hidden paths that an error message names, or "" if there are none.
func (r *Run) Hidden(message string) string {
	needed := additions{}
	if r.Rules != nil {
		r.advisePaths(needed, message)
	}
	if len(needed) == 0 {
		return ""
	}
	return "The sandbox kept it from a path. " + needed.sentence()
}

// Advise returns the lines for [sandbox] that may make a command pass, given its command line and its output. Each is
// a whole list, with what the config has already.
func (r *Run) Advise(command, output string) []string {
	if r.Rules == nil {
		return nil
	}
	needed := r.forRefusals()
	r.advisePaths(needed, output)
	// A refusal of the proxy's is a 403 too, and pip reports both as a missing package.
	if r.access.Setup && (noLogin().MatchString(output) || len(r.refused()) == 0 && turnedAway().MatchString(output)) {
		r.sandbox.adviseTokens(needed, command, output)
		r.sandbox.adviseVariables(needed)
	}
	p, whole := r.sandbox.policy, additions{}
	have := map[string][]string{"hosts": p.Hosts, "readable": p.Readable, "setup_readable": p.SetupReadable, "setup_env": p.SetupEnv, "writable": p.Writable}
	for _, port := range p.Ports {
		have["ports"] = append(have["ports"], string(port))
	}
	for key, entries := range needed {
		for _, entry := range have[key] {
			if _, err := strconv.Atoi(entry); err != nil {
				entry = strconv.Quote(entry)
			}
			whole.add(key, entry)
		}
		for _, entry := range entries {
			whole.add(key, entry)
		}
	}
	return whole.lines()
}

var (
	printedPath = lazyRegexp("['\"`‘](~?/[^'\"`’]+)|(?:^|[\\s(=])(~?/[^\\s'\"`’:;,()<>]+)")
	readOnly    = lazyRegexp(`(?i)read-only file|EROFS`)
	noLogin     = lazyRegexp(`(?i)\b(E?401|ENEEDAUTH|unauthori[sz]ed|authenticat\w+|no token|replace env|variable not found)\b`)
	turnedAway  = lazyRegexp(`(?i)\b(E?40[34]|forbidden|no matching distribution)\b`)
	variableUse = lazyRegexp(`\$\{(\w+)`)
)

// advisePaths looks in a command's output for paths that the operator has, and that the command could not use.
func (r *Run) advisePaths(needed additions, output string) {
	s, private, seen := r.sandbox, filepath.Join(r.access.Temp, homeFolder), map[string]bool{}
	onPath := s.openable(pathsInValue(s.env["PATH"]))
	for line := range strings.Lines(output) {
		for _, match := range printedPath().FindAllStringSubmatch(line, -1) {
			path := filepath.Clean(s.user.expand(strings.TrimSuffix(match[1]+match[2], ".")))
			if confine.Within(path, private) {
				path = s.user.home + strings.TrimPrefix(path, private)
			}
			if !exists(path) && readOnly().MatchString(line) {
				path = filepath.Dir(path)
			}
			if seen[path] || len(needed["readable"])+len(needed["writable"]) >= maxAdvised {
				continue
			}
			seen[path] = true
			info, err := os.Stat(path)
			switch {
			case err != nil || len(s.openable([]string{path})) == 0 || withinAny(path, s.credentials) || withinAny(path, r.Rules.Write):
			case info.Mode().Type() == os.ModeSocket || readOnly().MatchString(line) && !isProgram(path):
				needed.add("writable", s.user.quote(path))
			case !r.Rules.Allows(path):
				needed.add("readable", s.user.quote(path))
			case slices.Contains(onPath, filepath.Dir(path)) && !r.Rules.Allows(filepath.Dir(path)):
				// A project's program may need the files beside it.
				needed.add("readable", s.user.quote(filepath.Dir(path)))
			}
		}
	}
}

// adviseTokens names the files with tokens for the tools of a set-up that a registry has turned away.
func (s *Sandbox) adviseTokens(needed additions, command, output string) {
	words := strings.FieldsFunc(strings.ToLower(command+" "+output), func(c rune) bool { return c < 'a' || c > 'z' })
	add := func(path, tools string) {
		if !s.opens(slices.Concat(s.read, s.setupRead), path) && slices.ContainsFunc(strings.Fields(tools), func(tool string) bool { return slices.Contains(words, tool) }) {
			needed.add("setup_readable", s.user.quote(path))
		}
	}
	for _, file := range settingsFiles {
		path := s.user.path(file.variable, file.name)
		if text, err := os.ReadFile(path); err == nil && file.hasTokens(string(text)) {
			add(path, file.tools)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tokenFiles)) {
		if path := s.user.path("", name); exists(path) {
			add(path, tokenFiles[name])
		}
	}
}

// adviseVariables names the operator's variables with tokens that the set-up lacks: those that the settings of Node's
// tools use, and those whose addresses have lost a password.
func (s *Sandbox) adviseVariables(needed additions) {
	var names []string
	for _, folder := range append([]string{s.user.home}, s.checkouts...) {
		for _, path := range under(folder, []string{".npmrc", ".yarnrc.yml"}) {
			text, _ := os.ReadFile(path)
			for _, use := range variableUse().FindAllStringSubmatch(string(text), -1) {
				names = append(names, use[1])
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.user.env)) {
		value := s.user.env[name]
		wanted := slices.Contains(names, name) || listed(neededVariables, name) && !listed(proxyVariables, name) && withoutPasswords(value) != value
		if wanted && s.env[name] != value && !slices.Contains(s.policy.SetupEnv, name) {
			needed.add("setup_env", strconv.Quote(name))
		}
	}
}

// quote returns a path as a config has it.
func (u *user) quote(path string) string {
	if name, ok := u.belowHome(path); ok {
		path = "~/" + name
	}
	return strconv.Quote(path)
}

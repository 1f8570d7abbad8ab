package runner

import (
	"bytes"
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"landfall/events"
)

// goAdapter puts a shim in front of go. The shim adds -json to `go test`, and prints the text that was asked for.
type goAdapter struct{}

func (goAdapter) runner() events.Runner       { return events.RunnerGo }
func (goAdapter) install(h *Hooks) error      { return h.installShim(events.RunnerGo) }
func (goAdapter) read(h *Hooks, c *collector) { readRecords(h, c, events.RunnerGo) }

var (
	goSwitches = strings.Fields(`a artifacts asan benchmem buildvcs c cover failfast fullpath h help i json linkshared modcacherw
		msan n race short trimpath v work x`)
	goValueFlags = strings.Fields(`C asmflags bench benchtime blockprofile blockprofilerate buildmode compiler count covermode coverpkg
		coverprofile cpu cpuprofile exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags installsuffix ldflags list memprofile
		memprofilerate mod modfile mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo pkgdir run shuffle skip
		tags timeout toolexec trace vet`)
	// goListFlags decide which packages and files there are.
	goListFlags = strings.Fields("asan compiler mod modfile msan overlay race tags")
)

// A flag is one option of a command line, with the one or two words that gave it.
type flag struct {
	name, value string
	words       []string
}

// A goCommand is a parsed `go test`.
type goCommand struct {
	// chdir is the -C flag, which must come first.
	chdir    flag
	flags    []flag
	packages []string
	// rest is for the test binary. It starts at the first flag that go does not know, or at -args.
	rest []string
	// values holds each flag's last value, including those of GOFLAGS and those in rest.
	values map[string]string
}

// parseGoCommand returns false for a command that runs no tests.
func parseGoCommand(args []string, goflags string) (*goCommand, bool) {
	c := &goCommand{values: map[string]string{}}
	if len(args) > 0 {
		if f, _ := parseGoFlag(args); f.name == "C" {
			c.chdir, args = f, args[len(f.words):]
		}
	}
	if len(args) == 0 || args[0] != "test" {
		return nil, false
	}
	for word := range strings.FieldsSeq(goflags) {
		f, _ := parseGoFlag([]string{strings.Trim(word, `'"`)})
		c.values[f.name] = f.value
	}
	c.parse(args[1:])
	return c, !slices.ContainsFunc([]string{"c", "h", "help", "i", "n"}, c.isOn) && c.values["list"] == ""
}

// parse follows go's rules: there is one list of packages, and flags that go knows can follow those that it does not.
func (c *goCommand) parse(args []string) {
	listEnded, mayBeValue := false, false
	for len(args) > 0 {
		f, known := parseGoFlag(args)
		isFlag := f.name != ""
		switch {
		case args[0] == "--" || f.name == "args" || !isFlag && listEnded && !mayBeValue:
			c.rest = append(c.rest, args...)
			return
		case !isFlag && !listEnded:
			c.packages = append(c.packages, args[0])
		case !known:
			c.rest, listEnded = append(c.rest, args[0]), true
		case f.name == "C":
			c.chdir = f
		default:
			c.flags, c.values[f.name] = append(c.flags, f), f.value
			listEnded = listEnded || len(c.packages) > 0
		}
		mayBeValue = isFlag && !known && !strings.Contains(args[0], "=")
		args = args[len(f.words):]
	}
}

// parseGoFlag parses the first of args. The name is empty if that is not a flag.
func parseGoFlag(args []string) (f flag, known bool) {
	f.words = args[:1]
	if !strings.HasPrefix(args[0], "-") {
		return f, false
	}
	name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
	f.name, f.value = strings.TrimPrefix(name, "test."), value
	switch {
	case slices.Contains(goSwitches, f.name):
		if !hasValue {
			f.value = "true"
		}
	case !slices.Contains(goValueFlags, f.name):
		return f, false
	case !hasValue && len(args) > 1:
		f.value, f.words = args[1], args[:2]
	}
	return f, true
}

func (c *goCommand) isOn(name string) bool {
	on, _ := strconv.ParseBool(c.values[name])
	return on || c.values[name] == "test2json"
}

// arguments returns the command line for some packages. The extra flags override the user's.
func (c *goCommand) arguments(packages []string, extra ...string) []string {
	// With -v, tests would not mark the lines that report on them, and anything that they print could pass for one.
	return slices.Concat(c.chdir.words, []string{"test"}, wordsExcept(c.flags, "v"), extra, packages, []string{"-json"}, c.rest)
}

func (c *goCommand) run(s *shim) (int, error) {
	if s.noVet {
		c.flags = append(c.flags, flag{name: "vet", words: []string{"-vet=off"}})
	}
	if s.uncached && c.values["count"] == "" {
		c.flags = append(c.flags, flag{name: "count", words: []string{"-count=1"}})
	}
	packages := c.list(s)
	if s.selected == nil || len(packages) == 0 {
		return c.test(s, packages, c.arguments(c.packages))
	}
	status := 0
	for _, batch := range selectGoTests(packages, s.selected, s.only, c.values["run"]) {
		paths := batch.packages
		if len(c.packages) == 0 || strings.HasSuffix(c.packages[0], ".go") {
			paths = c.packages
		}
		code, err := c.test(s, packages, c.arguments(paths, "-run="+batch.pattern, "-failfast=false", "-bench=", "-fuzz="))
		if err != nil {
			return 0, err
		}
		status = max(status, code)
	}
	return status, nil
}

// list returns the packages that the command names. If go cannot list them, it will say why when it is asked to test.
func (c *goCommand) list(s *shim) []*goPackage {
	args := slices.Concat(c.chdir.words, []string{"list", "-e", "-find", "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles"})
	for _, f := range c.flags {
		if slices.Contains(goListFlags, f.name) {
			args = append(args, f.words...)
		}
	}
	output, _ := s.command(append(args, c.packages...)...).Output()
	var packages []*goPackage
	for decoder := json.NewDecoder(bytes.NewReader(output)); ; {
		p := &goPackage{}
		if decoder.Decode(p) != nil {
			return packages
		}
		if p.Dir != "" {
			p.Dir = resolve(p.Dir)
			packages = append(packages, p)
		}
	}
}

func (c *goCommand) test(s *shim, packages []*goPackage, args []string) (int, error) {
	stream := newGoStream(s, c, packages)
	status, err := s.stream(args, io.MultiWriter(s.stderr, &stream.stderr), stream.line)
	if err != nil {
		return 0, err
	}
	dir := c.chdir.value
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.dir, dir)
	}
	stream.finish(status, dir)
	return status, nil
}

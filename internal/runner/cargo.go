package runner

import (
	"slices"
	"strings"

	"landfall/events"
)

// cargoAdapter puts a shim in front of cargo. Stable Rust gives results only as text, so the shim reads the output of
// `cargo test`, and checks it against the counts that it holds.
type cargoAdapter struct{}

func (cargoAdapter) runner() events.Runner       { return events.RunnerCargo }
func (cargoAdapter) install(h *Hooks) error      { return h.installShim(events.RunnerCargo) }
func (cargoAdapter) read(h *Hooks, c *collector) { readRecords(h, c, events.RunnerCargo) }

var (
	cargoValueFlags = strings.Fields(`-p --package --exclude --bin --example --test --bench -F --features -j --jobs --profile --target
		--target-dir --manifest-path --lockfile-path --message-format --color --config -Z -C`)
	cargoTargetFlags = strings.Fields("--lib --bins --bin --examples --example --tests --test --benches --bench --all-targets --doc")
	// libtestValueFlags are flags of the test binaries.
	libtestValueFlags = strings.Fields("--test-threads --skip --color --format --logfile --shuffle-seed -Z")
)

// A cargoCommand is a parsed `cargo test`, without the flags that choose the form of its output.
type cargoCommand struct {
	// global comes before "test", as +stable does.
	global []flag
	flags  []flag
	// testFlags come after "--". In both lists, a filter is a flag without a name.
	testFlags []flag

	quiet         bool
	messageFormat string
}

// parseCargoCommand returns false for a command that runs no tests, or asks for results in another format.
func parseCargoCommand(args []string) (*cargoCommand, bool) {
	c := &cargoCommand{}
	own, forTests := args, []string(nil)
	if i := slices.Index(args, "--"); i >= 0 {
		own, forTests = args[:i], args[i+1:]
	}
	isTest := false
	for _, f := range parseFlags(own, cargoValueFlags) {
		switch {
		case f.name == "--no-run" || f.name == "--help" || f.name == "-h":
			return nil, false
		case f.name == "-q" || f.name == "--quiet":
			c.quiet = true
		case f.name == "--message-format":
			c.messageFormat = f.value
		case isTest:
			c.flags = append(c.flags, f)
		case f.name != "" || strings.HasPrefix(f.value, "+"):
			c.global = append(c.global, f)
		case f.value == "test" || f.value == "t":
			isTest = true
		default:
			return nil, false
		}
	}
	for _, f := range parseFlags(forTests, libtestValueFlags) {
		switch {
		case f.name == "--list" || f.name == "--help" || f.name == "-h" || f.name == "--format" && f.value != "terse" && f.value != "pretty":
			return nil, false
		case f.name != "-q" && f.name != "--quiet" && f.name != "--format":
			c.testFlags = append(c.testFlags, f)
		}
	}
	return c, isTest
}

// parseFlags splits arguments of the forms --name, --name=value, --name value, -n value, -nvalue and value.
func parseFlags(args, valueFlags []string) []flag {
	var flags []flag
	for len(args) > 0 {
		word := args[0]
		f := flag{words: args[:1]}
		switch {
		case !strings.HasPrefix(word, "-"):
			f.value = word
		case slices.Contains(valueFlags, word) && len(args) > 1:
			f = flag{name: word, value: args[1], words: args[:2]}
		case len(word) > 2 && slices.Contains(valueFlags, word[:2]):
			f.name, f.value = word[:2], strings.TrimPrefix(word[2:], "=")
		default:
			f.name, f.value, _ = strings.Cut(word, "=")
		}
		flags, args = append(flags, f), args[len(f.words):]
	}
	return flags
}

// wordsExcept returns the words of the flags that have none of the names.
func wordsExcept(flags []flag, names ...string) []string {
	var words []string
	for _, f := range flags {
		if !slices.Contains(names, f.name) {
			words = append(words, f.words...)
		}
	}
	return words
}

// valuesOf returns the value of each flag that has one of the names.
func valuesOf(flags []flag, names ...string) []string {
	var values []string
	for _, f := range flags {
		if slices.Contains(names, f.name) {
			values = append(values, f.value)
		}
	}
	return values
}

// arguments returns a command line on which cargo describes what it builds as JSON, and names each target that it runs.
func (c *cargoCommand) arguments(flags, testFlags []string) []string {
	format := "json"
	if strings.Contains(c.messageFormat, "json") {
		format = c.messageFormat
	} else if c.messageFormat == "short" {
		format = "json-diagnostic-short"
	}
	args := slices.Concat(wordsExcept(c.global), []string{"test", "--config", "term.quiet=false", "--message-format=" + format}, flags)
	if len(testFlags) > 0 {
		args = slices.Concat(args, []string{"--"}, testFlags)
	}
	return args
}

func (c *cargoCommand) run(s *shim) (int, error) {
	if s.selected != nil {
		// If cargo cannot describe the workspace, it will say why when it is asked to test.
		if workspace, ok := c.workspace(s); ok {
			return c.runSelection(s, workspace)
		}
	}
	stream := newCargoStream(s, c)
	status, err := stream.run(c.arguments(wordsExcept(c.flags), wordsExcept(c.testFlags)))
	if err == nil {
		stream.reportBuildFailure(status)
	}
	return status, err
}

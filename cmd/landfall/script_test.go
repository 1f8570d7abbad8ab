package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/rogpeppe/go-internal/testscript"

	"landfall/internal/fleettest"
	"landfall/internal/proc"
	"landfall/internal/sandbox/sandboxtest"
	"landfall/projections"
)

// waitTimeout limits the wait for something that should happen at once. It is long, because a test machine may be very
// busy.
const waitTimeout = 90 * time.Second

// binary is the path of the landfall binary, which is built once for all tests.
var binary string

func TestMain(m *testing.M) {
	proc.Main()
	if len(os.Args) > 2 && os.Args[1] == peakMemoryArg {
		os.Exit(printPeakMemory(os.Args[2:]))
	}
	dir, err := os.MkdirTemp("", "landfall-bin")
	if err == nil {
		binary, err = fleettest.Build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// TestScripts runs the files in testdata/script, each of which starts in the
// repository of a fresh fleettest.Site, and ends with that site's Check.
func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

type commands = map[string]func(*testscript.TestScript, bool, []string)

func runScripts(t *testing.T, dir string, more ...commands) {
	t.Parallel()
	params := testscript.Params{
		Dir: dir,
		Condition: func(name string) (bool, error) {
			if name != "namespaces" {
				return false, errors.Newf("unknown condition %q", name)
			}
			return sandboxtest.Support().NoNamespaces == nil, nil
		},
		Setup: func(env *testscript.Env) error {
			site := fleettest.Site{Dir: env.WorkDir, Binary: binary}
			env.Vars = append(env.Vars, append(site.Env(), "OUT="+site.Out(""))...)
			// A script may look into a bare repository. Landfall does not pass this variable to the git that it runs.
			env.Setenv("GIT_CONFIG_PARAMETERS", "'safe.bareRepository=all'")
			env.Cd = site.Repo()
			env.Defer(func() {
				_, _ = site.Run("landfall", "daemon", "stop")
				if _, err := os.Stat(site.Out("unchecked")); err != nil && !env.T().(testing.TB).Failed() {
					if err := site.Check(); err != nil {
						env.T().(testing.TB).Error(err)
					}
				}
			})
			return site.Create()
		},
		Cmds: scriptCommands(),
	}
	for _, added := range more {
		maps.Copy(params.Cmds, added)
	}
	testscript.Run(t, params)
}

// scriptCommands returns the commands that every script has. CONTRIBUTING.md lists them.
func scriptCommands() commands {
	return commands{
		"landfall": cmdLandfall, "exits": cmdExits, "story": cmdStory, "config": cmdConfig, "commit": cmdCommit,
		"state": cmdState, "count": cmdCount, "await": cmdAwait, "touch": cmdTouch, "opensandbox": cmdOpenSandbox, "capture": cmdCapture, "clock": cmdClock,
	}
}

func siteOf(ts *testscript.TestScript) fleettest.Site {
	return fleettest.Site{Dir: ts.Getenv("WORK"), Binary: binary}
}

// landfall ARGS: run the binary.
func cmdLandfall(ts *testscript.TestScript, neg bool, args []string) {
	if err := ts.Exec(binary, args...); (err != nil) != neg {
		ts.Fatalf("landfall ended with %v", err)
	}
}

// exits CODE PROGRAM ARGS: run a program, which must end with that code.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// story ID... 'KEY: VALUE'...: write ready stories, with that front matter.
func cmdStory(ts *testscript.TestScript, _ bool, args []string) {
	isField := func(arg string) bool { return strings.Contains(arg, ":") }
	fields := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !isField(arg) })
	for _, id := range slices.DeleteFunc(args, isField) {
		ts.Check(siteOf(ts).Story(id, fields...))
	}
}

// config 'KEY = VALUE'...: change landfall.toml. $WORK in a value is the site.
func cmdConfig(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(siteOf(ts).Configure(strings.ReplaceAll(strings.Join(args, "\n"), "$WORK", ts.Getenv("WORK"))))
}

// opensandbox: let the site's scripts run under a config that init has written.
func cmdOpenSandbox(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(siteOf(ts).OpenSandbox())
}

// commit [MESSAGE]: commit everything in the checkout.
func cmdCommit(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(siteOf(ts).Commit(cmp.Or(strings.Join(args, "\n\n"), "Change")))
}

// touch FILE...: make empty files.
func cmdTouch(ts *testscript.TestScript, _ bool, args []string) {
	for _, path := range args {
		ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(path)), 0o755))
		ts.Check(os.WriteFile(ts.MkAbs(path), nil, 0o644))
	}
}

// capture NAME PROGRAM ARGS: set a variable to a program's output.
func cmdCapture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec(args[1], args[2:]...))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// clock TIME: make it that time, such as 2030-01-01T12:00:00Z, for every landfall process that starts from now on. The clock keeps running.
func cmdClock(ts *testscript.TestScript, _ bool, args []string) {
	now, err := time.Parse(time.RFC3339, args[0])
	ts.Check(err)
	offset := time.Until(now).String()
	ts.Setenv("LANDFALL_TEST_CLOCK_OFFSET", offset)
	ts.Check(siteOf(ts).Setenv("LANDFALL_TEST_CLOCK_OFFSET", offset))
}

// state ID STATE [attempts=N] [reason=CODE] [wave=STATE]: check a story in status --json.
func cmdState(ts *testscript.TestScript, _ bool, args []string) { ts.Check(hasState(ts, args)) }

func hasState(ts *testscript.TestScript, args []string) error {
	text, err := siteOf(ts).Run("landfall", "status", "--json")
	var status projections.Status
	if err = errors.Join(err, json.Unmarshal([]byte(text), &status)); err != nil {
		return err
	}
	i := slices.IndexFunc(status.Stories, func(st projections.StoryView) bool { return string(st.ID) == args[0] })
	if i < 0 {
		return errors.Newf("no story %s in %s", args[0], text)
	}
	st := status.Stories[i]
	facts := []string{string(st.State), fmt.Sprint("attempts=", st.Attempts)}
	if st.Reason != nil {
		facts = append(facts, "reason="+string(st.Reason.Code))
	}
	for _, wave := range status.Waves {
		if wave.ID == st.Wave {
			facts = append(facts, "wave="+string(wave.State))
		}
	}
	for _, want := range args[1:] {
		if !slices.Contains(facts, want) {
			return errors.Newf("%s is %v, want %s: %+v", st.ID, facts, want, st.Reason)
		}
	}
	return nil
}

// count N TYPE [STORY]: check how many events of a type there are, or how many whose envelope names a story.
func cmdCount(ts *testscript.TestScript, _ bool, args []string) {
	if got, text := countEvents(ts, args[1:]); strconv.Itoa(got) != args[0] {
		ts.Fatalf("%d events, want %s:\n%s", got, args[0], text)
	}
}

func countEvents(ts *testscript.TestScript, args []string) (n int, text string) {
	text, err := siteOf(ts).Run("landfall", "events", "--json", "--type", args[0])
	ts.Check(err)
	for line := range strings.Lines(text) {
		var e struct{ Story string }
		ts.Check(json.Unmarshal([]byte(line), &e))
		if len(args) == 1 || e.Story == args[1] {
			n++
		}
	}
	return n, text
}

// await FILE | await state ... | await count N TYPE [STORY]: wait until a file
// exists, a story is in a state, or there are at least N events.
func cmdAwait(ts *testscript.TestScript, _ bool, args []string) {
	pause := 200 * time.Millisecond // Each check starts the binary.
	holds := func() error {
		switch args[0] {
		case "state":
			return hasState(ts, args[1:])
		case "count":
			want, err := strconv.Atoi(args[1])
			if got, _ := countEvents(ts, args[2:]); got < want {
				return errors.Newf("only %d events", got)
			}
			return err
		default:
			pause = 10 * time.Millisecond
			_, err := os.Stat(ts.MkAbs(args[0]))
			return err
		}
	}
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(pause) {
		err := holds()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			log, _ := siteOf(ts).Run("landfall", "events")
			ts.Fatalf("still not so after %s: %v\n%s", waitTimeout, err, log)
		}
	}
}

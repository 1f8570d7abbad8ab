package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/boards"
	"landfall/lanes/candidate"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/wording"
)

const maxLeftoversShown = 5

// runOn runs a trial on the tip as a drive would, and records nothing. If it passes and inspect is not nil, inspect is given the copy.
func (d *doctor) runOn(ctx context.Context, t machine.Trial, inspect func(*gitexec.Copy)) (exit machine.Exit, err error) {
	where := "in a fresh copy"
	switch {
	case t.Tree != "":
		where = "in a copy that is broken on purpose"
	case len(t.Select) > 0:
		where = "on " + wording.List(t.Select)
	case d.noHooks:
		where = "without the test runners' hooks"
	}
	defer d.progress("running `" + cmp.Or(t.Command, d.policy.Gate.Command) + "` " + where)()
	t.Commit, t.NoHooks, t.Judged = d.tip, d.noHooks, true
	err = d.machine.InTrialCopy(ctx, t, func(sh machine.Shell) (err error) {
		exit, err = sh.SetUpForGate(ctx, cmp.Or(t.Tree, d.tip))
		if err != nil || !exit.Green() {
			return err
		}
		if inspect != nil {
			if _, err := sh.ExcludeSetup(ctx); err != nil {
				return err
			}
		}
		exit, err = sh.RunTests(ctx, t, time.Duration(d.policy.Gate.Timeout))
		if err == nil && exit.Green() && inspect != nil {
			inspect(sh.Copy)
		}
		return err
	})
	return exit, err
}

func (d *doctor) checkGate(ctx context.Context) (string, error) {
	command := d.policy.Gate.Command
	var leftovers error
	inspect := func(c *gitexec.Copy) { leftovers = d.checkLeftovers(ctx, c) }
	exit, err := d.runOn(ctx, machine.Trial{}, inspect)
	if err == nil && exit.Result == events.Red && !exit.Process.CouldNotStart() && d.policy.Gate.Runner != events.RunnerNone {
		d.noHooks, d.hookFailure = true, exit.Excerpt()
		exit, err = d.runOn(ctx, machine.Trial{}, inspect)
	}
	d.report = exit.Report
	if err != nil || exit.Green() {
		return "`" + command + "` is green in a fresh copy, in " + exit.Process.Wall.Round(time.Millisecond).String(), cmp.Or(err, checkSkips(exit), leftovers)
	}
	what := "is red"
	if exit.Cause == events.CauseSetup {
		command, what = d.policy.Gate.Setup, "fails"
	} else if exit.Cause != "" {
		what = "could not run (" + string(exit.Cause) + ")"
	}
	return "", errors.WithHint(errors.Newf("`%s` %s in a fresh copy of %s\n%s", command, what, d.policy.Base, exit.Excerpt()), d.hintFor(command, exit))
}

// checkSkips warns about a green gate that the sandbox kept from an address, unless no test skipped. Many tests skip
// themselves when they cannot reach their database.
func checkSkips(exit machine.Exit) error {
	if exit.Refused() == "" || exit.Report.Reported() && exit.Report.Counts().Skipped == 0 {
		return nil
	}
	return warning(errors.Newf("the gate is green, but tests may have skipped themselves for want of a service\n%s", exit.Refused()),
		"allow the address if tests need it, or else they do not run before a landing")
}

// checkLeftovers looks for files that the gate leaves behind. A worker runs it too, so those would be part of its work.
func (d *doctor) checkLeftovers(ctx context.Context, c *gitexec.Copy) error {
	const fix = "add them to .gitignore, or commit them"
	left, err := c.CollectWork(ctx, gitexec.CollectOptions{})
	if err != nil {
		return warning(errors.Wrap(err, "the gate is green, but the files that it leaves cannot be read"), fix)
	}
	changes, err := d.repo.Changes(ctx, d.tip, left.Tree)
	paths := gitexec.Paths(changes)
	for _, stray := range left.Strays {
		paths = append(paths, stray.Path)
	}
	if err != nil || len(paths) == 0 {
		return err
	}
	return warning(errors.Newf("the gate is green, but it changes files that git does not ignore, so they would be mistaken for a story's work (%d in all)\n%s",
		len(paths), strings.Join(paths[:min(len(paths), maxLeftoversShown)], "\n")), fix)
}

// checkBuild runs gate.build on the base, where the tests pass. If it fails even there its result means nothing, and verification ignores it.
func (d *doctor) checkBuild(ctx context.Context) (string, error) {
	command := d.policy.Gate.Build
	if command == "" {
		return "", nil
	}
	exit, err := d.runOn(ctx, machine.Trial{Purpose: events.ForBuild, Command: command}, nil)
	if err != nil || exit.Green() {
		return "`" + command + "` passes", err
	}
	return "", warning(errors.Newf("`%s` fails in a fresh copy of %s, so tests that do not build cannot be told from tests that fail\n%s",
		command, d.policy.Base, exit.Excerpt()), d.hintFor(command, exit))
}

// checkDone runs the commands of the definition of done. A failure is only a warning, since a command may check for something that each story must add.
func (d *doctor) checkDone(ctx context.Context) (found string, warned error) {
	for _, item := range d.policy.Done {
		if item.Command == "" {
			continue
		}
		exit, err := d.runOn(ctx, machine.Trial{Purpose: events.ForDone, Command: item.Command}, nil)
		if err != nil {
			return "", err
		}
		found = "its commands pass on " + d.policy.Base
		if exit.Green() {
			continue
		}
		err = errors.Newf("`%s` fails in a fresh copy of %s\n%s", item.Command, d.policy.Base, exit.Excerpt())
		if exit.Process.NotFound() {
			return "", errors.WithHint(err, d.hintFor(item.Command, exit))
		}
		warned = cmp.Or(warned, warning(err, "make it pass there, unless every story is meant to have to"))
	}
	return found, warned
}

// hintFor returns the most likely fix for a command that failed in a copy.
func (d *doctor) hintFor(command string, exit machine.Exit) string {
	switch lines, output := exit.SandboxAdvice(command), exit.Excerpt(); {
	case len(lines) > 0:
		return sandboxFix(lines)
	case exit.Cause == events.CauseTimeout:
		return "raise gate.timeout, or make the command end by itself"
	case exit.Process.NotFound():
		return "install the missing program, or have gate.setup install it in the copy"
	case d.policy.Sandbox.Mode == events.SandboxOff:
		return copyHint
	case d.machine.Support.NoNamespaces != nil && strings.Contains(output, "/tmp/") && strings.Contains(strings.ToLower(output), "permission denied"):
		return "without user namespaces, the gate cannot write to /tmp: have tests use $TMPDIR"
	case strings.Contains(output, "EXDEV") || strings.Contains(output, "cross-device"):
		return "the copy and the temporary folder are separate mounts: copy files between them, or set TMPDIR in gate.command to an ignored folder of the copy"
	default:
		return copyHint + "\nthe gate is also confined, and cannot see your checkout, your home folder or other machines: " +
			"list what it needs in sandbox.readable, sandbox.writable, sandbox.hosts or sandbox.ports"
	}
}

const copyHint = "a copy holds only what is committed: commit what is missing, install dependencies with gate.setup, " +
	"list ignored files in gate.copy and variables in sandbox.env"

func sandboxFix(lines []string) string {
	return "if it needs what the sandbox kept from it, put this under [sandbox] in " + config.FileName + ":\n" + strings.Join(lines, "\n")
}

// checkGateSeesCopy replaces the copy's code, and then its tests, with garbage. A gate that still passes is not testing the copy.
func (d *doctor) checkGateSeesCopy(ctx context.Context) (string, error) {
	gate := d.policy.Gate
	// The files that start the gate are not garbled, since a gate that cannot start shows nothing about which tree it tests.
	keptIntact := slices.Concat(config.ProtectedGlobs(d.policy), config.DependencyFiles(), gate.Untested, []string{"**/.*", "**/*.{toml,ini,cfg}", "**/*.config.*"})
	var code, tests []gitexec.Change
	for _, file := range d.files {
		switch {
		case file.New.Mode == gitexec.ModeSubmodule || file.New.Mode == gitexec.ModeSymlink:
		case boards.Scope(d.policy).Contains(file.Path) || projections.MatchesAny(keptIntact, file.Path):
		case projections.MatchesAny(gate.Tests, file.Path):
			tests = append(tests, file)
		default:
			code = append(code, file)
		}
	}
	if failed, err := d.failsWhenGarbled(ctx, code); failed || err != nil {
		return "the gate turns red when the copy's code is broken", err
	}
	const fix = "make gate.command test the folder that it runs in, and install the project there with gate.setup"
	failed, err := d.failsWhenGarbled(ctx, tests)
	switch {
	case err != nil || failed && len(code) == 0:
		return "the gate turns red when the copy's tests are broken", err
	case failed:
		return "", warning(errors.New("the gate runs the copy's tests, but stays green with all its other code broken: they test code from elsewhere, or none"), fix)
	case len(code)+len(tests) == 0:
		return "", warning(errors.New("the repository has no code yet, so doctor cannot check that the gate tests its own working copy"), "run `landfall doctor` again when it has some")
	default:
		return "", errors.WithHint(errors.New("the gate stays green when the copy's code and tests are broken, so it would pass anything"), fix)
	}
}

func (d *doctor) failsWhenGarbled(ctx context.Context, files []gitexec.Change) (bool, error) {
	if len(files) == 0 {
		return false, nil
	}
	garbled, err := d.repo.WriteBlob(ctx, []byte(candidate.Garbled))
	if err != nil {
		return false, err
	}
	edits := make(map[string]gitexec.Entry, len(files))
	for _, file := range files {
		edits[file.Path] = gitexec.Entry{Mode: file.New.Mode, SHA: garbled}
	}
	tree, err := d.repo.EditTree(ctx, d.tip, edits)
	if err != nil {
		return false, err
	}
	exit, err := d.runOn(ctx, machine.Trial{Tree: tree}, nil)
	return !exit.Green(), err
}

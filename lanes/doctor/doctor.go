// Package doctor checks that a repository, its config and this machine are ready for a drive, and says how to fix what is not.
// It starts no agent and appends no event.
package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
)

// Health is how a check came out.
type Health string

// A warning does not stop a run. A check is skipped when one that it builds on has failed.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Failed  Health = "failed"
	Skipped Health = "skipped"
)

// A Diagnosis is the result of one check.
type Diagnosis struct {
	Check   string `json:"check"`
	Health  Health `json:"health"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// A check is one line of the doctor's output. Its run returns the message for a pass, or "" if the check does
// not apply. An error is a failure or, if it is marked errWarning, a warning. The error's hints are the fix.
type check struct {
	name string
	// needs names the earlier checks that must not have failed.
	needs []string
	run   func(*doctor, context.Context) (string, error)
}

// checks run in this order.
var checks = []check{
	{"git", nil, (*doctor).checkGit},
	{"config", nil, (*doctor).checkConfig},
	{"remote", []string{"config"}, (*doctor).checkRemote},
	{"base", []string{"remote"}, (*doctor).checkBase},
	{"upstream", []string{"base"}, (*doctor).checkUpstream},
	{"forge", []string{"base"}, (*doctor).checkForge},
	{"protection", []string{"forge"}, (*doctor).checkProtection},
	{"workflows", []string{"forge"}, (*doctor).checkWorkflows},
	{"log", []string{"base"}, (*doctor).checkLog},
	{"nats", []string{"log"}, (*doctor).checkServer},
	{"pushes", []string{"log"}, (*doctor).checkPushes},
	{"board", []string{"forge"}, (*doctor).checkBoard},
	{"lfs", []string{"base"}, (*doctor).checkLFS},
	{"filters", []string{"base"}, (*doctor).checkFilters},
	{"submodules", []string{"base"}, (*doctor).checkSubmodules},
	{"signing", []string{"base"}, (*doctor).checkSigning},
	{"confinement", []string{"base"}, (*doctor).checkConfinement},
	{"network", []string{"confinement"}, (*doctor).checkNetwork},
	{"disk", []string{"confinement"}, (*doctor).checkDisk},
	{"agents", []string{"confinement"}, (*doctor).checkAgents},
	{"preflight", []string{"confinement"}, (*doctor).checkPreflight},
	{"gate", []string{"preflight"}, (*doctor).checkGate},
	{"results", []string{"gate"}, (*doctor).checkResults},
	{"selection", []string{"results"}, (*doctor).checkSelection},
	{"build", []string{"gate"}, (*doctor).checkBuild},
	{"done", []string{"gate"}, (*doctor).checkDone},
	{"commit-msg", []string{"gate"}, (*doctor).checkCommitHook},
	{"copy", []string{"gate"}, (*doctor).checkGateSeesCopy},
}

var errWarning = errors.New("only a warning")

func warning(err error, fix string) error { return errors.Mark(errors.WithHint(err, fix), errWarning) }

// A doctor holds what its checks have found so far. It checks the config in the checkout, which the next drive will use.
type doctor struct {
	repo  *gitexec.Repo
	clock clock.Clock
	// fleet has the config in the checkout. It has no log, so it can append nothing.
	fleet  *fleet.Fleet
	policy *events.Policy
	tip    events.SHA
	// files are the entries of the tip's tree.
	files []gitexec.Change
	// report is what the test runners said in the gate's green run.
	report events.TestReport
	// noHooks is set if the gate was red with the runners' hooks, and hookFailure is how it failed.
	noHooks     bool
	hookFailure string
	// withLog is the fleet with its real log, for the checks that read it.
	withLog  *fleet.Fleet
	machine  *machine.Machine
	progress Progress
}

// A Progress is called when a slow step begins. The function that it returns is called when the step has ended.
type Progress func(doing string) (end func())

// Check checks everything that a run needs, and calls report as each check ends. It returns the first failure.
func Check(ctx context.Context, repo *gitexec.Repo, clk clock.Clock, progress Progress, report func(Diagnosis)) (first error) {
	d := &doctor{repo: repo, clock: clk, progress: progress}
	defer d.close()
	// blockedBy maps each check that failed or was skipped to the check whose failure caused that.
	blockedBy := map[string]string{}
	for _, c := range checks {
		if i := slices.IndexFunc(c.needs, func(name string) bool { return blockedBy[name] != "" }); i >= 0 {
			blockedBy[c.name] = blockedBy[c.needs[i]]
			// An invalid config skips nearly every check, and listing them would hide the one message that matters.
			if !errors.Is(first, config.ErrInvalid) {
				report(Diagnosis{Check: c.name, Health: Skipped, Message: "the check of " + blockedBy[c.name] + " must pass first"})
			}
			continue
		}
		found, err := c.run(d, ctx)
		switch fix := strings.Join(faults.Hints(err), "; "); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errWarning):
			report(Diagnosis{c.name, Warning, err.Error(), fix})
		case err != nil:
			report(Diagnosis{c.name, Failed, err.Error(), fix})
			blockedBy[c.name], first = c.name, errors.CombineErrors(first, err)
		case found != "":
			report(Diagnosis{Check: c.name, Health: Healthy, Message: found})
		}
	}
	return first
}

func (d *doctor) close() {
	if d.machine != nil {
		_ = d.machine.DeleteGateCopies() // `landfall gc` removes whatever stays.
		d.machine.Close()
	}
	if d.withLog != nil {
		d.withLog.Close()
	}
}

package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/dustin/go-humanize"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/wording"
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

// A checkup is one of the doctor's checks. It returns what it found in order, or "" if it does not
// apply. An error is a failure or, if marked errWarning, a warning; its hints are the fix.
type checkup struct {
	name string
	// needs names the earlier checks that must not have failed.
	needs []string
	run   func(*doctor, context.Context) (string, error)
}

// checkups run in this order.
var checkups = []checkup{
	{"git", nil, (*doctor).checkGit},
	{"config", nil, (*doctor).checkConfig},
	{"remote", []string{"config"}, (*doctor).checkRemote},
	{"base", []string{"remote"}, (*doctor).checkBase},
	{"upstream", []string{"base"}, (*doctor).checkUpstream},
	{"forge", []string{"base"}, (*doctor).checkForge},
	{"protection", []string{"forge"}, (*doctor).checkProtection},
	{"log", []string{"base"}, (*doctor).checkLog},
	{"nats", []string{"log"}, (*doctor).checkServer},
	{"pushes", []string{"log"}, (*doctor).checkPushes},
	{"board", []string{"forge"}, (*doctor).checkBoard},
	{"lfs", []string{"base"}, (*doctor).checkLFS},
	{"filters", []string{"base"}, (*doctor).checkFilters},
	{"submodules", []string{"base"}, (*doctor).checkSubmodules},
	{"confinement", []string{"base"}, (*doctor).checkConfinement},
	{"disk", []string{"confinement"}, (*doctor).checkSpace},
	{"agents", []string{"confinement"}, (*doctor).checkAgents},
	{"preflight", []string{"confinement"}, (*doctor).checkPreflight},
	{"gate", []string{"preflight"}, (*doctor).checkGate},
	{"build", []string{"gate"}, (*doctor).checkBuild},
	{"done", []string{"gate"}, (*doctor).checkDone},
	{"copy", []string{"gate"}, (*doctor).checkGateSeesCopy},
}

var errWarning = errors.New("only a warning")

func warning(err error, fix string) error { return errors.Mark(errors.WithHint(err, fix), errWarning) }

// A doctor holds what its checks have found so far. It judges the configuration in the checkout,
// which the next drive will use. Its Fleet has no log, so it can append nothing.
type doctor struct {
	repo  *gitexec.Repo
	clock clock.Clock
	// fleet has the config in the checkout, and no log.
	fleet  *fleet.Fleet
	policy *events.Policy
	tip    events.SHA
	// files are the entries of the tip's tree.
	files []gitexec.Change
	// stored is the fleet with its log.
	stored  *fleet.Fleet
	machine *machine.Machine
	begin   Meanwhile
}

// Meanwhile is told of something slow that begins, and returns what to call when it has ended.
type Meanwhile func(doing string) (end func())

// Check checks everything that a run needs, and tells of each check as it ends. It returns the first failure.
func Check(ctx context.Context, repo *gitexec.Repo, c clock.Clock, begin Meanwhile, tell func(Diagnosis)) (first error) {
	d := &doctor{repo: repo, clock: c, begin: begin}
	defer d.leave()
	// blocked holds, for each check that did not pass, the one that failed.
	blocked := map[string]string{}
	for _, c := range checkups {
		if i := slices.IndexFunc(c.needs, func(name string) bool { return blocked[name] != "" }); i >= 0 {
			// After a failure of the configuration, a list of all that was skipped would only bury it.
			if blocked[c.name] = blocked[c.needs[i]]; !errors.Is(first, config.ErrInvalid) {
				tell(Diagnosis{Check: c.name, Health: Skipped, Message: "the check of " + blocked[c.name] + " must pass first"})
			}
			continue
		}
		found, err := c.run(d, ctx)
		switch fix := strings.Join(faults.Hints(err), "; "); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errWarning):
			tell(Diagnosis{c.name, Warning, err.Error(), fix})
		case err != nil:
			tell(Diagnosis{c.name, Failed, err.Error(), fix})
			blocked[c.name], first = c.name, errors.CombineErrors(first, err)
		case found != "":
			tell(Diagnosis{Check: c.name, Health: Healthy, Message: found})
		}
	}
	return first
}

func (d *doctor) leave() {
	if d.machine != nil {
		_ = d.machine.DeleteGateCopies() // what stays, gc frees
		d.machine.Close()
	}
	if d.stored != nil {
		d.stored.Close()
	}
}

func (d *doctor) checkGit(ctx context.Context) (string, error) {
	version, err := d.repo.Version(ctx)
	return "version " + version + ", in " + d.repo.Root, err
}

func (d *doctor) checkConfig(context.Context) (string, error) {
	file, err := config.Load(d.repo.Root)
	if err != nil {
		return "", err
	}
	d.policy, d.fleet = &file.Policy, fleet.WithoutLog(d.repo, file, d.clock)
	return config.FileName + " is valid", nil
}

func (d *doctor) checkBase(ctx context.Context) (string, error) {
	tip, err := d.fleet.Refs.ResolveBase(ctx, d.policy)
	if err != nil {
		return "", err
	}
	d.tip = tip
	if d.files, err = d.repo.Changes(ctx, "", d.tip); err != nil {
		return "", err
	}
	checkouts, err := d.repo.CheckoutStatus(ctx, d.policy.Base)
	switch {
	case checkouts.Rebasing != "":
		err = warning(errors.Newf("%s is being rebased in %s, which holds every landing", d.policy.Base, checkouts.Rebasing), "finish or abort the rebase")
	case len(checkouts.Behind) > 0:
		err = warning(errors.Newf("%s is behind %s", checkouts.Behind[0].Path, d.policy.Base), "run `landfall sync`")
	}
	return d.policy.Base + " is at " + tip.Short(), err
}

func (d *doctor) checkUpstream(ctx context.Context) (string, error) {
	if stale := fleet.FindStaleBase(ctx, d.repo, d.policy); stale != nil {
		return "", warning(errors.Newf("%s", stale.Message), stale.Fix())
	}
	return "", nil
}

func (d *doctor) checkLog(ctx context.Context) (_ string, err error) {
	if d.stored, err = fleet.Open(ctx, d.repo, d.clock); err != nil {
		return "", err
	}
	count := 0
	err = d.stored.Log.Read(ctx, events.Head{}, func(events.Event) error {
		count++
		return nil
	})
	if err == nil {
		err = d.stored.CheckAgainstBase(ctx, d.policy)
	}
	if count == 0 {
		return "empty so far", err
	}
	return wording.Count(count, "event") + ", in an unbroken chain", err
}

func (d *doctor) checkServer(ctx context.Context) (string, error) {
	if d.fleet.Embedded() {
		return "", nil
	}
	replicas, lagging, err := d.stored.Log.Replication(ctx)
	found := fmt.Sprintf("nats-server %s keeps the log on %s", d.stored.ServerVersion(), wording.Count(replicas, "server"))
	switch {
	case err != nil:
		return "", err
	case len(lagging) > 0:
		return "", warning(errors.Newf("%s, but %s is down or behind", found, wording.List(lagging)), "bring it back before another fails")
	case replicas != d.stored.NATS.Replicas:
		return "", warning(errors.Newf("%s, but nats.replicas is %d", found, d.stored.NATS.Replicas),
			"nats.replicas counts only when the log is made: change the streams with `nats stream edit --replicas`")
	default:
		return "", warning(errors.Newf("%s. A client cannot see whether it syncs each write; by default a power cut loses up to two minutes", found),
			"make sure that each server's jetstream block has `sync_interval: always`")
	}
}

func (d *doctor) checkBoard(ctx context.Context) (string, error) {
	state, err := d.fleet.PreviewNewLog(ctx, *d.policy)
	if err != nil {
		return "", errors.WithHint(err, "fix the board, or board.path, and commit")
	}
	stories := state.Status(d.clock.Now()).Stories
	var defects []string
	for _, st := range stories {
		if st.Reason != nil && st.Reason.Code == projections.WaitDefect {
			defects = append(defects, st.Reason.Message)
		}
	}
	const shown = 10
	where := d.fleet.Board(d.policy).Location()
	switch {
	case len(stories) == 0:
		err = warning(errors.Newf("%s has no story in %s", d.policy.Base, where), "write one with `landfall story new`, and queue it with `landfall story ready`")
	case len(defects) > 0:
		err = warning(errors.Newf("a defect holds %d of %s\n%s", len(defects), wording.Count(len(stories), "story"),
			strings.Join(defects[:min(len(defects), shown)], "\n")), "mend those files and commit them; the other stories go on meanwhile")
	}
	return wording.Count(len(stories), "story") + " in " + where + ", none with a defect", err
}

func (d *doctor) checkLFS(ctx context.Context) (string, error) {
	if used, err := d.repo.CheckLFS(ctx, d.files); !used || err != nil {
		return "", err
	}
	return "git-lfs is installed and set up", nil
}

func (d *doctor) checkSubmodules(ctx context.Context) (string, error) {
	if !slices.ContainsFunc(d.files, func(c gitexec.Change) bool { return c.New.Mode == gitexec.ModeSubmodule }) {
		return "", nil
	}
	absent, err := d.repo.AbsentSubmodules(ctx, d.files)
	if len(absent) > 0 {
		err = warning(errors.Newf("%s is not initialised, so it is empty in every working copy", wording.List(absent)),
			"run `git submodule update --init --recursive`")
	}
	return "all are initialised", err
}

func (d *doctor) checkConfinement(ctx context.Context) (_ string, err error) {
	if err := os.MkdirAll(fleet.Dir(d.repo), 0o700); err != nil {
		return "", errors.WithStack(err)
	}
	if d.machine, err = machine.New(ctx, d.fleet, *d.policy, "doctor"); err != nil {
		return "", err
	}
	// A doctor that was killed has left its copy, and the gate is to be tried in a fresh one.
	if err = d.machine.DeleteGateCopies(); err == nil && d.policy.Sandbox.Mode == events.SandboxOff {
		err = warning(errors.New("it is off: an agent can change any file of yours, move the base and give approvals"),
			"remove sandbox.mode from "+config.FileName)
	}
	return "a forbidden write and a hidden read were both refused", err
}

func (d *doctor) checkSpace(context.Context) (string, error) {
	if fault := d.machine.CheckDisk(); fault != nil {
		return "", errors.WithHint(errors.Newf("%s", fault.Message), "free some space, or move fleet.worktree_root to a larger disk")
	}
	free, err := proc.FreeBytes(d.machine.Folders().Copies)
	return humanize.Bytes(free) + " free for working copies, in " + d.machine.Folders().Copies, err
}

func (d *doctor) checkAgents(ctx context.Context) (string, error) {
	p := d.policy
	var seen []events.Agent
	var names []string
	for i, agent := range slices.Concat([]events.Agent{p.Worker, p.Judge, p.Planner.Agent}, p.Planner.Voters) {
		if agent = (events.Agent{Bridge: agent.Bridge, Command: agent.Command, Model: agent.Model}); slices.Contains(seen, agent) {
			continue
		}
		role := []string{"worker", "judge", "planner", "planner.voters"}[min(i, 3)]
		err := d.machine.Agents.CheckLogin(ctx, agent)
		if err != nil && len(faults.Hints(err)) == 0 {
			err = errors.WithHintf(err, "install the program, or name another under [%s] in %s", role, config.FileName)
		}
		if err != nil {
			return "", errors.Wrap(err, role)
		}
		found := string(agent.Bridge) + " has a key or a login"
		if agent.Bridge == events.BridgeCommand {
			found = "its command can be started"
		}
		seen, names = append(seen, agent), append(names, role+": "+found)
	}
	return strings.Join(names, "; "), nil
}

func (d *doctor) checkPreflight(ctx context.Context) (string, error) {
	if d.policy.Gate.Preflight == "" {
		return "", nil
	}
	defer d.begin("running `" + d.policy.Gate.Preflight + "`")()
	if fault := d.machine.RunPreflightCommand(ctx, d.tip); fault != nil {
		return "", errors.WithHint(errors.Newf("%s", fault.Message), "start what it looks for; if it needs a variable, add that to sandbox.env")
	}
	return "`" + d.policy.Gate.Preflight + "` passes", nil
}

// checkFilters says what becomes of the files that the repository's filters cover.
func (d *doctor) checkFilters(ctx context.Context) (string, error) {
	filters, err := d.repo.Filters(ctx, d.tip)
	var running []string
	for _, filter := range filters {
		if filter.Configured {
			running = append(running, filter.Name)
		} else if filter.Required {
			return "", warning(errors.Newf("git's config has no command for the filter %s, so a story that writes one of its files is paused", filter.Name),
				"set the filter up in this clone, as `git-crypt unlock` does")
		}
	}
	if len(running) == 0 {
		return "", err
	}
	return wording.List(running) + " runs on the host, on what a story writes; agents and gates see filtered files as git stores them", err
}

package doctor

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/dustin/go-humanize"

	"landfall/events"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/internal/proc/confine"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/machine"
)

func (d *doctor) checkConfinement(ctx context.Context) (_ string, err error) {
	if err := os.MkdirAll(fleet.Dir(d.repo), 0o700); err != nil {
		return "", errors.WithStack(err)
	}
	if d.machine, err = machine.New(ctx, d.fleet, *d.policy, "doctor"); err != nil {
		return "", err
	}
	// A doctor that was killed may have left a copy, and the gate must be tried in a fresh one.
	err = d.machine.DeleteGateCopies()
	if err == nil && d.policy.Sandbox.Mode == events.SandboxOff {
		err = warning(errors.New("it is off: an agent can change any file of yours, move the base and give approvals"),
			"remove sandbox.mode from "+config.FileName)
	}
	if missing := d.machine.MissingPaths(); err == nil && len(missing) > 0 {
		err = warning(errors.Newf("[sandbox] lists what does not exist: %s", strings.Join(missing, ", ")), "correct the path, create it, or take it off the list")
	}
	return "a forbidden write and a hidden read were both refused", err
}

// checkNetwork says what commands can reach. A machine that cannot close the network as the config asks has failed checkConfinement.
func (d *doctor) checkNetwork(context.Context) (string, error) {
	const open = "it is open: agents and tests can send what they read anywhere, and reach this machine's services"
	switch s := d.policy.Sandbox; {
	case s.Mode == events.SandboxOff:
		return "", nil
	case s.Network == events.NetworkOpen && d.machine.Support.NoNamespaces != nil:
		return "", warning(errors.Newf("%s\nit cannot be closed on this machine: %v", open, d.machine.Support.NoNamespaces),
			confine.HowToAllowNamespaces()+"; then remove sandbox.network from "+config.FileName)
	case s.Network == events.NetworkOpen:
		return "", warning(errors.New(open), "remove sandbox.network from "+config.FileName+", and list what is needed in sandbox.hosts and sandbox.ports")
	default:
		allowed := slices.Concat([]string{"your package registries", "each agent's model"}, s.Hosts)
		for _, port := range s.Ports {
			allowed = append(allowed, "port "+string(port))
		}
		return "closed, but for " + strings.Join(allowed, ", "), nil
	}
}

func (d *doctor) checkDisk(context.Context) (string, error) {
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
		agent = events.Agent{Bridge: agent.Bridge, Command: agent.Command, Model: agent.Model}
		if slices.Contains(seen, agent) {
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
	defer d.progress("running `" + d.policy.Gate.Preflight + "`")()
	if fault := d.machine.RunPreflightCommand(ctx, d.tip); fault != nil {
		return "", errors.WithHint(errors.Newf("%s", fault.Message), "start the service that gate.preflight checks; if the command needs a variable, add that to sandbox.env")
	}
	return "`" + d.policy.Gate.Preflight + "` passes", nil
}

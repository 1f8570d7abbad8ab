package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/lanes/faults"
)

const preflightTimeout = time.Minute

// Preflight frees disk space if that is due, and returns why this machine should start no work, or nil.
func (m *Machine) Preflight(ctx context.Context) *events.Fault {
	cachesInUse := m.cleanUp(ctx)
	if fault := cmp.Or(m.CheckDisk(), cachesInUse); fault != nil {
		return fault
	}
	for _, agent := range []events.Agent{m.Policy.Worker, m.Policy.Judge} {
		if fault := bridge.CheckInstalled(agent, os.Environ()); fault != nil {
			return fault
		}
	}
	tip := m.fleet.Ledger.BaseCommit()
	if err := m.fleet.Refs.On(m.Policy.Remote).Fetch(ctx, tip); err != nil {
		return new(faults.OfHost(err, m.Masker))
	}
	return m.RunPreflightCommand(ctx, tip)
}

// CheckDisk returns a fault if the repository or the working copies have less room than fleet.min_free_mb.
func (m *Machine) CheckDisk() *events.Fault {
	for _, dir := range []string{m.repo.CommonDir, m.folders.Copies} {
		if free, err := proc.FreeBytes(dir); err == nil && free>>20 < uint64(m.Policy.Fleet.MinFreeMB) {
			return &events.Fault{Kind: events.FaultDiskFull, Message: fmt.Sprintf(
				"the disk of %s has less than %d MB free (fleet.min_free_mb): free some, for instance with `landfall gc`", dir, m.Policy.Fleet.MinFreeMB)}
		}
	}
	return nil
}

// RunPreflightCommand runs gate.preflight, if it is set, in a copy of a commit. It returns a fault if that fails.
func (m *Machine) RunPreflightCommand(ctx context.Context, tip events.SHA) *events.Fault {
	command := m.Policy.Gate.Preflight
	if command == "" {
		return nil
	}
	var x Exit
	err := m.InGateCopy(ctx, sandbox.Train, gitexec.Checkout{Head: tip}, func(sh Shell) (err error) {
		x, err = sh.runWithin(ctx, command, preflightTimeout, nil)
		return err
	})
	if err != nil {
		return new(faults.OfHost(err, m.Masker))
	}
	if !x.Green() {
		return &events.Fault{Kind: events.FaultPreflight, Message: strings.TrimSpace("gate.preflight fails: `" + command + "`\n" + x.Excerpt())}
	}
	return nil
}

package lanes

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
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/wording"
)

const preflightTimeout = time.Minute

// preflight records whether this machine is fit to start work, if that has changed.
func (m *Machine) preflight(ctx context.Context) error {
	wasUnfit := ledger.Read(m.Ledger, func(s *projections.State) *projections.Notice { return s.PreflightFailure })
	fault := m.fitness(ctx)
	// Output and free space differ from one check to the next, and an idle fleet must append nothing.
	same := fault == nil && wasUnfit == nil ||
		fault != nil && wasUnfit != nil && wording.FirstLine(fault.Message) == wording.FirstLine(wasUnfit.Message)
	if !same && ctx.Err() == nil {
		return m.Append(ctx, events.New(events.Preflight{Fault: fault}))
	}
	return nil
}

// fitness frees what is due, and returns why this machine should start no work, if there is a reason.
func (m *Machine) fitness(ctx context.Context) *events.Fault {
	cachesInUse := m.tidy(ctx)
	fault := cmp.Or(m.checkDisk(), cachesInUse)
	for _, agent := range []events.Agent{m.policy.Worker, m.policy.Judge} {
		if fault == nil {
			fault = bridge.CheckInstalled(agent, os.Environ())
		}
	}
	if fault == nil {
		tip := m.BaseCommit()
		if err := m.Home(&m.policy).obtain(ctx, tip); err != nil {
			return new(m.hostFault(err))
		}
		fault = m.checkCommand(ctx, tip)
	}
	return fault
}

func (m *Machine) checkDisk() *events.Fault {
	for _, dir := range []string{m.Repo.CommonDir, m.workRoot} {
		if free, err := proc.FreeBytes(dir); err == nil && free>>20 < uint64(m.policy.Fleet.MinFreeMB) {
			return &events.Fault{Kind: events.FaultDiskFull, Message: fmt.Sprintf(
				"the disk of %s has less than %d MB free (fleet.min_free_mb): free some, for instance with `landfall gc`", dir, m.policy.Fleet.MinFreeMB)}
		}
	}
	return nil
}

func (m *Machine) checkCommand(ctx context.Context, tip events.SHA) *events.Fault {
	command := m.policy.Gate.Preflight
	if command == "" {
		return nil
	}
	var x exit
	err := m.inGateCopy(ctx, gitexec.Checkout{Head: tip}, func(sh shell) (err error) {
		x, err = sh.run(ctx, command, preflightTimeout)
		return err
	})
	if err != nil {
		fault := m.hostFault(err)
		return &fault
	}
	if !x.green() {
		return &events.Fault{Kind: events.FaultPreflight, Message: strings.TrimSpace("gate.preflight fails: `" + command + "`\n" + x.excerpt())}
	}
	return nil
}

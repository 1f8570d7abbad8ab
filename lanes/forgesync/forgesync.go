// Package forgesync makes the forge show what the state says, in pull requests and comments, and records
// what people have decided there. It runs beside the lanes, so a slow forge blocks none of them.
package forgesync

import (
	"context"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/forge"
	"landfall/lanes/faults"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

// A Syncer keeps one fleet and its forge in step. It is safe for concurrent use.
type Syncer struct {
	fleet  *fleet.Fleet
	policy *events.Policy

	// pulls makes the events about pull requests go into the log in the order in which the forge was read. It also
	// guards workflows, which are those of the commit workflowsAt.
	pulls       sync.Mutex
	workflows   Workflows
	workflowsAt events.SHA
	// round lets one Sync run at a time, and guards summary.
	round   sync.Mutex
	summary trunkSummary
}

// New returns the syncer for a policy's forge.
func New(f *fleet.Fleet, p *events.Policy) *Syncer { return &Syncer{fleet: f, policy: p} }

// Sync does once each task that the state has for the forge. A task that the forge refuses does not stop the others.
func (s *Syncer) Sync(ctx context.Context) error {
	if !s.policy.UsesForge() {
		return nil
	}
	defer waits.ForForge(ctx)()
	s.round.Lock()
	defer s.round.Unlock()
	due := ledger.Read(s.fleet.Ledger, (*projections.State).ForgeTasks)
	client, err := s.fleet.Forge(ctx, s.policy)
	if err != nil {
		return err
	}
	var tasks []func() error
	for _, pull := range due.Pulls {
		tasks = append(tasks, func() error { return s.syncPull(ctx, client, pull.Branch) })
	}
	for _, stop := range due.Stops {
		tasks = append(tasks, func() error { return s.syncStop(ctx, client, stop) })
	}
	tasks = append(tasks, func() error { return s.fleet.Board(s.policy).MarkPaused(ctx, due.Paused) })
	if due.Base != "" {
		tasks = append(tasks, func() error { return s.syncTrunk(ctx, client, due.Base) })
	}
	for _, task := range tasks {
		failure := task()
		err = errors.CombineErrors(err, failure)
		if faults.Kind(failure) == events.FaultUnreachable || ctx.Err() != nil {
			break
		}
	}
	return s.fleet.Ledger.RecordOutage(ctx, events.ServiceForge, err)
}

// appendDecision appends what a person has decided on the forge. The log refuses a decision that comes too late, which is no error.
func (s *Syncer) appendDecision(ctx context.Context, person events.Actor, story events.StoryID, decision events.Data) error {
	return ledger.IgnoreRefusal(s.fleet.Ledger.Append(ctx, events.Event{Story: story, Actor: person, Data: decision}))
}

// IsProtected asks a remote's forge whether a branch is closed to pushes. With no forge to ask, it gives forge.ErrNoForge.
func IsProtected(ctx context.Context, repo *gitexec.Repo, remote string, settings events.Forge, branch string) (bool, error) {
	address, err := repo.Remote(remote).URL(ctx)
	if err != nil {
		return false, errors.Mark(err, forge.ErrNoForge)
	}
	client, err := forge.New(settings, address)
	if err != nil {
		return false, err
	}
	return client.IsProtected(ctx, branch)
}

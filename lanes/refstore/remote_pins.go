package refstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/faults"
	"landfall/lanes/ledger"
	"landfall/lanes/waits"
	"landfall/projections"
)

// A pin on a remote is first set locally, with a marker under unsentPrefix. The marker is deleted once the push has succeeded.

// Pin implements Store. It does not fail when the push does: an agent's finished work is recorded, and is pushed when the remote
// accepts it. But other machines could never go on with a turn whose content the remote refuses, so with several that is gitexec.ErrBadWork.
func (r Remote) Pin(ctx context.Context, ref gitexec.Ref, commit events.SHA) error {
	s := r.stores
	s.pinning.RLock()
	defer s.pinning.RUnlock()
	refs := pinRefs(ref, commit)
	refs[unsentPrefix+ref] = commit
	if err := s.repo.SetRefs(ctx, refs); err != nil {
		return err
	}
	if s.ledger.RemoteIsDown() || s.pushTimedOut.Load() {
		return nil
	}
	defer waits.ForRemote(ctx, r.name, "take the push of its work")()
	r = r.WithShortTimeout()
	markers := map[gitexec.Ref]events.SHA{unsentPrefix + ref: commit}
	err := r.pushPins(ctx, markers)
	var refused *refusedWork
	if errors.As(err, &refused) && s.manyMachines {
		// A transient failure on the remote looks like a refusal, so try once more.
		if err = r.pushPins(ctx, markers); errors.As(err, &refused) {
			return r.keepDeclined(ctx, ref, commit, refused.cause)
		}
	}
	if err != nil {
		_ = s.ledger.RecordOutage(ctx, events.ServiceAttempts, err)
	}
	return nil
}

// keepDeclined gives up pushing a turn's work, keeps it in this clone, and returns the gitexec.ErrBadWork that says so.
func (r Remote) keepDeclined(ctx context.Context, ref gitexec.Ref, commit events.SHA, cause error) error {
	// The commit is part of the name, since the remote may go on to refuse the commit that the turn started from.
	declined := gitexec.Ref(fmt.Sprintf("%s%s-%.12s", declinedPrefix, strings.TrimPrefix(string(mirrorOf(ref)), MirrorPrefix), commit))
	if err := r.stores.repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{declined: commit, unsentPrefix + ref: ""}); err != nil {
		return err
	}
	return errors.Mark(errors.Newf("%v; the turn's commits are set aside as %s, on the machine that ran it", cause, declined), gitexec.ErrBadWork)
}

// refusedWork is the fault of a live story's work whose content the remote does not accept.
type refusedWork struct {
	story  events.StoryID
	branch string
	cause  error
}

func (w *refusedWork) Error() string {
	return fmt.Sprintf("the work on %s is only in this clone, as %s: %v", w.story, w.branch, w.cause)
}

func (w *refusedWork) Unwrap() error {
	return &events.Fault{Kind: events.FaultForbidden, Message: w.Error()}
}

// pushPins pushes the pins that the markers stand for. A pin whose content the remote refuses does not
// block the others. Once no story depends on that pin, it stays local and is not tried again.
func (r Remote) pushPins(ctx context.Context, markers map[gitexec.Ref]events.SHA) error {
	refusal := r.pushTogether(ctx, markers)
	if faults.Kind(refusal) != events.FaultForbidden || !r.acceptsPins(ctx) {
		return refusal
	}
	var refused error
	for marker, commit := range markers {
		err := refusal
		if len(markers) > 1 {
			err = r.pushTogether(ctx, map[gitexec.Ref]events.SHA{marker: commit})
		}
		if faults.Kind(err) == events.FaultForbidden {
			branch := strings.TrimPrefix(string(marker), unsentPrefix+string(gitexec.Branch("")))
			story := ledger.Read(r.stores.ledger, func(s *projections.State) events.StoryID { return s.StoryWorkingOn(branch, commit) })
			if story != "" {
				refused = &refusedWork{story, branch, err}
				continue
			}
			err = r.stores.repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{marker: ""})
		}
		if err != nil {
			return err
		}
	}
	return refused
}

// acceptsPins reports whether the remote accepts a pin that brings it no new commit. If so, a refusal is about content.
func (r Remote) acceptsPins(ctx context.Context) bool {
	const probe = MirrorPrefix + "probe"
	base := r.stores.ledger.BaseCommit()
	if base == "" || r.Git.SetRefs(ctx, map[gitexec.Ref]events.SHA{probe: base}) != nil {
		return false
	}
	_ = r.Git.SetRefs(ctx, map[gitexec.Ref]events.SHA{probe: ""})
	return true
}

// pushTogether pushes the pins that the markers stand for in one push, and deletes the markers.
func (r Remote) pushTogether(ctx context.Context, markers map[gitexec.Ref]events.SHA) error {
	if len(markers) == 0 {
		return nil
	}
	mirrors, deletions := map[gitexec.Ref]events.SHA{}, map[gitexec.Ref]events.SHA{}
	for marker, commit := range markers {
		mirrors[mirrorOf(marker[len(unsentPrefix):])], deletions[marker] = commit, ""
	}
	err := r.Git.SetRefs(ctx, mirrors)
	r.stores.pushTimedOut.Store(errors.Is(err, gitexec.ErrIdleTimeout))
	if err != nil {
		return faults.FromRemote(err)
	}
	return r.stores.repo.SetRefs(ctx, deletions)
}

// PushUnsent pushes the pins that could not be pushed when they were made, and records whether the remote accepts them.
func (r Remote) PushUnsent(ctx context.Context) error {
	s := r.stores
	if s.ledger.RemoteIsDown() {
		return nil
	}
	defer waits.ForRemote(ctx, r.name, "accept the commits that are not pushed yet")()
	s.pushing.Lock()
	defer s.pushing.Unlock()
	if done, err := r.drainUnsent(ctx); done {
		return s.ledger.RecordOutage(ctx, events.ServiceAttempts, err)
	}
	return nil
}

// CheckPush returns why this clone's pins would not reach the remote, or nil. It appends no event.
func (r Remote) CheckPush(ctx context.Context) error {
	if err := r.Git.TryPush(ctx, r.stores.ledger.BaseCommit()); err != nil {
		return err
	}
	// A dry run does not run the remote's hooks, so also push whatever is waiting.
	r.stores.pushing.Lock()
	defer r.stores.pushing.Unlock()
	_, err := r.drainUnsent(ctx)
	return err
}

// drainUnsent pushes until no marker is left. It never blocks a job: if one is pushing its own pin, it returns false. The caller holds pushing.
func (r Remote) drainUnsent(ctx context.Context) (done bool, err error) {
	s := r.stores
	// Jobs may add markers while a push is under way.
	for s.pinning.TryLock() {
		markers, err := s.repo.Refs(ctx, unsentPrefix)
		s.pinning.Unlock()
		if err != nil || len(markers) == 0 {
			return true, err
		}
		if err := r.pushPins(ctx, markers); err != nil {
			return true, err
		}
	}
	return false, nil
}

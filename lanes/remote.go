package lanes

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/ledger"
	"landfall/projections"
)

const (
	// sentPrefix stands for refs/heads/ in the name that a kept branch has on the remote. A forge
	// starts CI for a branch or a tag, with the team's secrets, and nobody has read what is kept.
	sentPrefix = "refs/landfall/"
	// unsentPrefix marks each kept ref until the remote has it too.
	unsentPrefix = "refs/landfall/unsent/"
	// declinedPrefix keeps, in the clone that made it, a turn's work that no other machine can get.
	declinedPrefix = "refs/landfall/declined/"
)

// slotPatience is how long a remote may be silent while a job holds a slot for it and could do without.
const slotPatience = 20 * time.Second

// sentAs returns the name that a kept ref has on the remote.
func sentAs(ref gitexec.Ref) gitexec.Ref {
	if name, isBranch := strings.CutPrefix(string(ref), string(gitexec.Branch(""))); isBranch {
		return gitexec.Ref(sentPrefix + name)
	}
	return ref
}

// remoteHome keeps the branches on a git remote. Its failures are faults of the kinds that are Outside.
type remoteHome struct {
	fleet  *Fleet
	name   string
	remote gitexec.Remote
}

func (f *Fleet) remoteHome(p *events.Policy) remoteHome {
	return remoteHome{f, p.Remote, f.remote(p)}
}

// remote returns the policy's remote, which cannot hold up a stop.
func (f *Fleet) remote(p *events.Policy) gitexec.Remote {
	return f.Repo.Remote(p.Remote).WithShutdown(&f.shutdown)
}

// impatient returns the home with no more than slotPatience.
func (h remoteHome) impatient() remoteHome {
	h.remote = h.remote.WithIdleTimeout(slotPatience)
	return h
}

func (h remoteHome) beginWait(ctx context.Context, to string) (end func()) {
	return beginWait(ctx, events.AwaitsRemote, "waits for "+h.name+" to "+to)
}

func (h remoteHome) Tip(ctx context.Context, branch string) (events.SHA, error) {
	defer h.beginWait(ctx, "answer a fetch")()
	commit, err := h.remote.Fetch(ctx, branch)
	return commit, remoteFault(err)
}

func (h remoteHome) last(ctx context.Context, branch string) (events.SHA, error) {
	if commit, err := h.remote.LastKnown(ctx, branch); err == nil {
		return commit, nil
	}
	return h.Tip(ctx, branch)
}

func (h remoteHome) Move(ctx context.Context, branch string, from, to events.SHA) error {
	defer h.beginWait(ctx, "take the push to "+branch)()
	if err := h.remote.SwapBranch(ctx, branch, from, to); err != nil {
		return remoteFault(err)
	}
	h.bringAlong(ctx, branch, to)
	return nil
}

// moved pushes again if the branch is still where it was: the first push may yet
// arrive, and only the remote's answer to the same one rules that out.
func (h remoteHome) moved(ctx context.Context, branch string, from, to events.SHA) (bool, error) {
	tip, err := h.Tip(ctx, branch)
	if err != nil {
		return false, err
	}
	if tip != from {
		// The tip came with all its ancestors, so a commit that is not here is none of them.
		landed, err := h.fleet.Repo.IsAncestor(ctx, to, tip)
		if errors.Is(err, gitexec.ErrNotFound) {
			return false, nil
		}
		return landed, err
	}
	if err = h.obtain(ctx, to); err == nil {
		err = h.Move(ctx, branch, from, to)
	}
	switch {
	case errors.Is(err, gitexec.ErrRefMoved):
		return h.moved(ctx, branch, from, to)
	case faultKind(err) == events.FaultForbidden:
		return false, nil
	}
	return err == nil, err
}

// bringAlong leaves alone a branch that has commits of its own, or is being rebased.
func (h remoteHome) bringAlong(ctx context.Context, branch string, tip events.SHA) {
	local := localHome{h.fleet.Repo}
	at, err := local.Tip(ctx, branch)
	if err != nil || at == tip {
		return
	}
	if behind, _ := h.fleet.Follows(ctx, at, tip); behind { // after an error, the next observation tries again
		_ = local.Move(ctx, branch, at, tip)
	}
}

// keep does not fail with the push: work that has been paid for is recorded, and follows when the remote takes it.
// But other machines could never go on with a turn whose content the remote turns down, so among several that is ErrBadWork.
func (h remoteHome) keep(ctx context.Context, ref gitexec.Ref, commit events.SHA) error {
	h.fleet.keeping.RLock()
	defer h.fleet.keeping.RUnlock()
	refs := holders(ref, commit)
	refs[unsentPrefix+ref] = commit
	if err := h.fleet.Repo.SetRefs(ctx, refs); err != nil {
		return err
	}
	if h.fleet.RemoteIsOut() || h.fleet.pushesStall.Load() {
		return nil
	}
	defer h.beginWait(ctx, "take the push of its work")()
	h = h.impatient()
	marks := map[gitexec.Ref]events.SHA{unsentPrefix + ref: commit}
	err := h.send(ctx, marks)
	var refused *turnedDown
	if errors.As(err, &refused) && !h.fleet.embedded() {
		// A passing failure of the remote's own looks like a refusal.
		if err = h.send(ctx, marks); errors.As(err, &refused) {
			return h.setAside(ctx, ref, commit, refused.why)
		}
	}
	if err != nil {
		_ = h.fleet.noteOutage(ctx, events.ServiceAttempts, err)
	}
	return nil
}

// setAside gives up pushing a turn's work, keeps it in this clone, and returns the ErrBadWork that says so.
func (h remoteHome) setAside(ctx context.Context, ref gitexec.Ref, commit events.SHA, why error) error {
	// The commit is in the name, since the remote may go on to turn down what the turn started from.
	aside := gitexec.Ref(fmt.Sprintf("%s%s-%.12s", declinedPrefix, strings.TrimPrefix(string(sentAs(ref)), sentPrefix), commit))
	if err := h.fleet.Repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{aside: commit, unsentPrefix + ref: ""}); err != nil {
		return err
	}
	return errors.Mark(errors.Newf("%v; the turn's commits are set aside as %s, on the machine that ran it", why, aside), gitexec.ErrBadWork)
}

// turnedDown is the fault of a live story's work whose content the remote does not take.
type turnedDown struct {
	story  events.StoryID
	branch string
	why    error
}

func (t *turnedDown) Error() string {
	return fmt.Sprintf("the work on %s is only in this clone, as %s: %v", t.story, t.branch, t.why)
}

func (t *turnedDown) Unwrap() error {
	return &events.Fault{Kind: events.FaultForbidden, Message: t.Error()}
}

// send pushes the refs that the marks stand for. One whose content the remote turns down
// holds no other, and is given up once no story stands on it: it stays in this clone.
func (h remoteHome) send(ctx context.Context, marks map[gitexec.Ref]events.SHA) error {
	refusal := h.put(ctx, marks)
	if faultKind(refusal) != events.FaultForbidden || !h.takesKept(ctx) {
		return refusal
	}
	var held error
	for mark, commit := range marks {
		err := refusal
		if len(marks) > 1 {
			err = h.put(ctx, map[gitexec.Ref]events.SHA{mark: commit})
		}
		if faultKind(err) == events.FaultForbidden {
			branch := strings.TrimPrefix(string(mark), unsentPrefix+string(gitexec.Branch("")))
			story := ledger.Read(h.fleet.Ledger, func(s *projections.State) events.StoryID { return s.StoryWorkingOn(branch, commit) })
			if story != "" {
				held = &turnedDown{story, branch, err}
				continue
			}
			err = h.fleet.Repo.SetRefs(ctx, map[gitexec.Ref]events.SHA{mark: ""})
		}
		if err != nil {
			return err
		}
	}
	return held
}

// takesKept reports whether the remote takes a ref of Landfall's that brings it no new commit.
func (h remoteHome) takesKept(ctx context.Context) bool {
	const probe = sentPrefix + "probe"
	base := ledger.Read(h.fleet.Ledger, func(s *projections.State) events.SHA { return s.Base.Commit })
	if base == "" || h.remote.SetRefs(ctx, map[gitexec.Ref]events.SHA{probe: base}) != nil {
		return false
	}
	_ = h.remote.SetRefs(ctx, map[gitexec.Ref]events.SHA{probe: ""})
	return true
}

// put pushes the refs that the marks stand for, and takes the marks away.
func (h remoteHome) put(ctx context.Context, marks map[gitexec.Ref]events.SHA) error {
	if len(marks) == 0 {
		return nil
	}
	refs, none := map[gitexec.Ref]events.SHA{}, map[gitexec.Ref]events.SHA{}
	for mark, commit := range marks {
		refs[sentAs(mark[len(unsentPrefix):])], none[mark] = commit, ""
	}
	err := h.remote.SetRefs(ctx, refs)
	if h.fleet.pushesStall.Store(errors.Is(err, gitexec.ErrIdleTimeout)); err != nil {
		return remoteFault(err)
	}
	return h.fleet.Repo.SetRefs(ctx, none)
}

// pushKept sends the remote whatever this machine has kept and could not push at the time.
func (m *Machine) pushKept(ctx context.Context) error {
	if m.RemoteIsOut() {
		return nil
	}
	defer m.remoteHome(&m.policy).beginWait(ctx, "take the work that it lacks")()
	m.pushing.Lock()
	defer m.pushing.Unlock()
	if done, err := m.sendUnsent(ctx); done {
		return m.noteOutage(ctx, events.ServiceAttempts, err)
	}
	return nil
}

// sendUnsent pushes the refs that are marked as unsent, unless a job is pushing its own. It holds up no job. The caller holds pushing.
func (m *Machine) sendUnsent(ctx context.Context) (done bool, err error) {
	// Jobs may leave more while a push is under way.
	for m.keeping.TryLock() {
		marks, err := m.Repo.Refs(ctx, unsentPrefix)
		if m.keeping.Unlock(); err != nil || len(marks) == 0 {
			return true, err
		}
		if err := m.remoteHome(&m.policy).send(ctx, marks); err != nil {
			return true, err
		}
	}
	return false, nil
}

func (h remoteHome) obtain(ctx context.Context, commits ...events.SHA) error {
	defer h.beginWait(ctx, "answer a fetch")()
	wanted := make([]events.SHA, len(commits))
	for i, commit := range commits {
		wanted[i] = commit
	}
	return remoteFault(h.remote.FetchCommits(ctx, wanted...))
}

// remoteFault makes a fault of an error for which the remote is to blame.
func remoteFault(err error) error {
	switch {
	case errors.Is(err, gitexec.ErrForbidden):
		return &events.Fault{Kind: events.FaultForbidden, Message: err.Error()}
	case errors.Is(err, gitexec.ErrDenied):
		return &events.Fault{Kind: events.FaultDenied, Message: err.Error()}
	case errors.Is(err, gitexec.ErrUnreachable):
		return &events.Fault{Kind: events.FaultUnreachable, Message: err.Error()}
	default:
		return err
	}
}

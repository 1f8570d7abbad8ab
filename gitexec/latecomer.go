package gitexec

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// switchTime is the longest that a `git switch` is taken to last.
const switchTime = time.Minute

// A bypass is a swap that found a checkout on another branch.
//
// `git switch` reads its branch, writes the index and only then turns HEAD, and no lock covers all
// three. A swap in between leaves a latecomer: a checkout on the branch, with the index of the commit
// before. That cannot be prevented, so each such swap is noted, and the checkout is looked at when it arrives.
type bypass struct {
	GitDir string
	From   events.SHA
	At     time.Time
}

func (r *Repo) bypasses() (noted []bypass) {
	_ = json.Unmarshal([]byte(readOptional(r.state("bypassed"))), &noted) // if torn, the swap never began
	return noted
}

func (l landing) writeBypasses(noted []bypass) error {
	data, err := json.Marshal(noted)
	if err == nil {
		err = os.WriteFile(l.state("bypassed"), data, 0o600)
	}
	return errors.WithStack(err)
}

// noteBypasses is called just before the branch leaves a commit.
func (l landing) noteBypasses(from events.SHA) error {
	earlier := l.bypasses()
	noted := earlier
	for _, w := range l.worktrees() {
		if _, aside := w.asideFrom(l.branch); !aside {
			noted = append(noted, bypass{w.gitDir, from, time.Now()})
		}
	}
	if len(noted) == len(earlier) {
		return nil
	}
	return l.writeBypasses(noted)
}

// anyArrived reports whether a checkout that a swap passed by is now on the branch.
func (r *Repo) anyArrived(branch string) bool {
	return slices.ContainsFunc(r.bypasses(), func(b bypass) bool { return worktree{gitDir: b.GitDir}.head() == Branch(branch) })
}

// catchLatecomers steps each latecomer aside, at the commit that it really holds, from where it follows like any other checkout.
func (l landing) catchLatecomers(ctx context.Context) error {
	noted := l.bypasses()
	if len(noted) == 0 {
		return nil
	}
	tip, err := l.tip(ctx)
	if err != nil {
		return err
	}
	var waiting []bypass
	for _, w := range l.worktrees() {
		arrived := w.head() == Branch(l.branch)
		for _, b := range noted {
			switch {
			case b.GitDir != w.gitDir:
			case !arrived && time.Since(b.At) < switchTime:
				waiting = append(waiting, b)
			case arrived && l.cameLate(ctx, w, b, tip):
				if err := l.stepAside(ctx, w, b.From, tip); err != nil {
					return err
				}
			}
		}
	}
	return l.writeBypasses(waiting)
}

// cameLate reports whether the checkout's index lacks all that has landed since the bypass. An operator who
// has staged just that, to undo the landing, has touched those files after HEAD was turned.
func (l landing) cameLate(ctx context.Context, w worktree, b bypass, tip events.SHA) bool {
	turned := l.headWritten(ctx, w)
	landed, err := l.Changes(ctx, b.From, tip)
	if err != nil || len(landed) == 0 || unfinishedOperation(w.has) != "" || turned.Sub(b.At) > switchTime {
		return false
	}
	out, err := l.run(ctx, call{dir: w.root}.with("GIT_DIR="+w.gitDir),
		"diff-index", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", string(b.From), "--")
	differing := records(out)
	return err == nil && !slices.ContainsFunc(landed, func(c Change) bool {
		_, differs := slices.BinarySearch(differing, c.Path)
		return differs || w.lastTouched(c.Path) > turned.UnixNano()
	})
}

// lastTouched returns when a file was last written or, if it is not there, when it can last have been removed.
func (w worktree) lastTouched(name string) int64 {
	for name != "." && stampAt(path.Join(w.root, name)) == (stamp{}) {
		name = path.Dir(name)
	}
	return stampAt(path.Join(w.root, name)).Modified
}

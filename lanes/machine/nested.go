package machine

import (
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/lanes/fleet"
)

// NewNested returns a machine that runs trials inside a worker's turn, on the repository of the worker's own copy. It has
// only what the worker has: its sandbox, its caches and its slot. So it runs one trial at a time.
func NewNested(f *fleet.Fleet, p events.Policy) (_ *Machine, err error) {
	// The copies are kept with the worker's caches, so that their builds are warm in its next turn.
	dir := filepath.Join(os.Getenv("XDG_CACHE_HOME"), "landfall-check", events.DigestOf([]byte(f.Repo.Root)).Short())
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(fleet.Dir(f.Repo), "check")
	}
	m := &Machine{
		Policy: &p, Masker: proc.NewMasker(nil), Parallel: 1, fleet: f, repo: f.Repo, trials: &prioritySemaphore{free: 1},
		sandbox: sandbox.Inherited(os.Environ()), gateCopies: map[sandbox.Kind]*gitexec.Pool{},
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, errors.WithStack(err)
	}
	if m.procs, err = newProcessRunner(dir + workspaceLockSuffix); err != nil {
		return nil, err
	}
	if m.temp, err = os.MkdirTemp("", ""); err == nil {
		m.gateCopies[sandbox.Gate], err = f.Repo.OpenPool(dir, gitexec.PoolOptions{Keep: p.Gate.Keep, CopyIn: p.Gate.Copy, Temp: m.temp})
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

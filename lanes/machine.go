package lanes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

// A Machine is what jobs run on: working copies, confined processes and agent programs.
type Machine struct {
	*Fleet
	name   string
	policy events.Policy

	procs   *proc.Runner
	sandbox *sandbox.Sandbox
	secrets *secrets
	masker  *proc.Masker
	agents  *bridge.Runner
	// The pools are separate, so that nothing a worker leaves behind can sway a gate.
	turnCopies, gateCopies *gitexec.Pool
	workRoot               string
	stateDir               string
	// temp holds the copies' temporary folders, unless they are beside the copies.
	temp string
	// freedForLowDisk is set from when the machine has freed all that it can until there is enough room again.
	freedForLowDisk bool
	// plansOnly is set if it delivers no story. It then leaves the forge alone, which another clone may be tending.
	plansOnly bool
	// waitsDenied is set once the cluster has refused a waiting event, as it does under an older accounts.conf.
	waitsDenied atomic.Bool

	slots     *slots
	turnstile *turnstile
	parallel  int
	meter     meter
}

// stateHome returns the user's folder for Landfall's working copies and caches.
func stateHome() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "landfall"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "landfall"), errors.WithHint(err, "set HOME or XDG_STATE_HOME")
}

// tempHome returns a private folder of this user's with a short path, or nothing if there can be none.
// Tests listen on sockets in $TMPDIR, and the path of a socket is limited to about 100 bytes.
func tempHome() string {
	const longest = 32
	parent := proc.RealPath(os.TempDir())
	if len(parent) > longest {
		parent = proc.RealPath("/tmp")
	}
	dir := filepath.Join(parent, fmt.Sprint("lf-", os.Getuid()))
	_ = os.Mkdir(dir, 0o700)
	var info unix.Stat_t
	if unix.Lstat(dir, &info) != nil || info.Mode != unix.S_IFDIR|0o700 || int(info.Uid) != os.Getuid() {
		return ""
	}
	return dir
}

// Folders returns this repository's folder for caches, and that for its working copies.
func (f *Fleet) Folders(p *events.Policy) (state, copies string, err error) {
	home, err := stateHome()
	name := projectName(f.Repo.CommonDir) + "-" + events.DigestOf([]byte(f.Repo.CommonDir)).Short()
	state = filepath.Join(home, name)
	if root := p.Fleet.WorktreeRoot; root != "" {
		return state, filepath.Join(f.absolute(root), name), err
	}
	return state, filepath.Join(state, "copies"), err
}

// newMachine readies this machine to run commands under a policy. Its working
// copies are in the folder shop, which no other live process may use.
func (f *Fleet) newMachine(ctx context.Context, p events.Policy, shop string) (*Machine, error) {
	state, copies, err := f.Folders(&p)
	if err != nil {
		return nil, err
	}
	m := &Machine{Fleet: f, policy: p, workRoot: copies, stateDir: state, parallel: cmp.Or(p.Gate.Parallel, max(2, runtime.NumCPU()))}
	m.name, _ = os.Hostname()
	m.turnstile = &turnstile{free: m.parallel}
	m.slots = &slots{dir: filepath.Join(filepath.Dir(state), "slots"), cachesLock: f.cachesLock(), taken: map[int]bool{}}
	if m.procs, err = ownProcesses(f.shopLock(shop)); err != nil {
		return nil, err
	}
	place := shopPlace{GitDir: f.Repo.CommonDir, State: state, Copies: filepath.Join(copies, shop)}
	moved := f.followMove(shop, place)
	if err := m.equip(ctx, state, place.Copies); err != nil {
		m.Close()
		return nil, err
	}
	if moved {
		m.drainCopies() // What gate.setup left in them names the old place.
	}
	return m, nil
}

// machineFor is newMachine for a process whose runs go into the log.
func (f *Fleet) machineFor(ctx context.Context, p events.Policy, shop string) (*Machine, error) {
	m, err := f.newMachine(ctx, p, shop)
	if err == nil {
		m.name = f.machineName(shop)
	}
	return m, err
}

const shopLockSuffix = ".processes"

// shopLock returns the file that is locked for as long as any process works in a shop.
func (f *Fleet) shopLock(shop string) string { return filepath.Join(Dir(f.Repo), shop+shopLockSuffix) }

// ownProcesses returns a runner once every process of the last one that used this lock is dead.
func ownProcesses(lockPath string) (*proc.Runner, error) {
	lock, err := os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	runner := proc.NewRunner()
	runner.LockFile = lock
	if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX); err == nil {
		err = runner.KillLeftovers()
	}
	if err != nil {
		_ = lock.Close()
		return nil, errors.Wrap(err, "wait for the last run's processes to end")
	}
	return runner, nil
}

func (m *Machine) equip(ctx context.Context, state, shop string) (err error) {
	environ := os.Environ()
	m.secrets = m.knownSecrets(ctx, environ)
	m.masker = m.secrets.masker
	temps := tempHome()
	if temps != "" {
		m.temp = filepath.Join(temps, events.DigestOf([]byte(shop)).Short()[:8])
	}
	pool := func(name string) (*gitexec.Pool, error) {
		options := gitexec.PoolOptions{Keep: m.policy.Gate.Keep, CopyIn: m.policy.Gate.Copy, OnCopyIn: m.learnCopiedSecrets}
		if m.temp != "" {
			options.Temp = filepath.Join(m.temp, name[:1])
		}
		return m.Repo.OpenPool(filepath.Join(shop, name), options)
	}
	if m.turnCopies, err = pool("workers"); err != nil {
		return err
	}
	if m.gateCopies, err = pool("gates"); err != nil {
		return err
	}
	if m.policy.Sandbox.Mode != events.SandboxOff {
		if err := m.procs.ProbeConfinement(ctx); err != nil {
			return err
		}
	}
	m.sandbox, err = sandbox.New(sandbox.Options{
		Policy: m.policy.Sandbox, Checkouts: m.Repo.Worktrees(), GitDir: m.Repo.CommonDir, Readable: m.Repo.ReadableDirs(),
		StateDir: state, WorkRoot: m.workRoot, Environ: environ,
		Hide: slices.DeleteFunc([]string{temps, m.nats.Creds, m.nats.Key}, func(path string) bool { return path == "" }),
	}, bridge.Logins())
	m.agents = &bridge.Runner{Proc: m.procs, Sandbox: m.sandbox, Masker: m.masker, Environ: environ}
	return err
}

// Close ends every process that the machine started.
func (m *Machine) Close() {
	m.procs.Close()
	if m.temp != "" {
		_, _ = gitexec.RemoveAll(m.temp)
	}
	_ = m.procs.LockFile.Close()
}

// machineName tells apart the processes that run jobs, and stays the same when one is started again.
func (f *Fleet) machineName(shop string) string {
	host, _ := os.Hostname()
	if f.embedded() {
		return host
	}
	return host + "/" + f.cloneID()[:6] + "/" + shop
}

// cloneID tells this clone from every other. Machines of one image share their host name and paths, and
// each would end the others' runs as its own dead ones, so the id is random.
func (f *Fleet) cloneID() string {
	// A link is made whole or not at all, and only the first one counts.
	path := filepath.Join(Dir(f.Repo), "clone.id")
	_ = os.Symlink(uuid.NewString(), path)
	random, _ := os.Readlink(path)
	return string(events.DigestOf([]byte(f.Repo.CommonDir + random)))
}

// Package machine is what jobs run on: working copies, confined processes, agent programs, and the secrets to mask.
// It runs commands and reports what happened. It appends no event.
package machine

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/lanes/fleet"
)

// A Machine runs commands on this computer under one policy.
type Machine struct {
	Policy *events.Policy
	// Masker hides every secret that the machine knows of.
	Masker *proc.Masker
	Agents *bridge.Runner
	// TurnCopies are the workers' copies. They are separate from the gates', so that nothing a worker leaves behind can affect a gate.
	TurnCopies *gitexec.Pool
	// Parallel is how many trials may run at once.
	Parallel int
	// Support is how far the machine can confine commands, if the sandbox is on.
	Support proc.Support

	fleet   *fleet.Fleet
	repo    *gitexec.Repo
	folders Folders
	procs   *proc.Runner
	sandbox *sandbox.Sandbox
	secrets *secrets
	// gateCopies are separate for sandbox.Gate and sandbox.Train, as are the folders that gate.keep keeps in them. A build
	// starts cold in each copy, so the agents that only read, which hold theirs for minutes, have their own too.
	gateCopies map[sandbox.Kind]*gitexec.Pool
	slots      *slots
	trials     *prioritySemaphore
	suites     *suiteLimit
	shared     *sharedRuns
	ahead      ahead
	// temp holds the copies' temporary folders. It is empty if they are beside the copies.
	temp string
	// freedForLowDisk is set from when the machine has freed all that it can until there is enough disk space again.
	freedForLowDisk bool
}

// New prepares this computer to run commands under a policy. A workspace is a named set of working copies.
// Only one machine uses it at a time: New waits until every process of the last one has ended.
func New(ctx context.Context, f *fleet.Fleet, p events.Policy, workspace string) (*Machine, error) {
	folders, err := FoldersOf(f.Repo, &p)
	if err != nil {
		return nil, err
	}
	m := &Machine{Policy: &p, Parallel: cmp.Or(p.Gate.Parallel, max(2, runtime.NumCPU())), fleet: f, repo: f.Repo, folders: folders}
	m.trials = &prioritySemaphore{free: m.Parallel}
	if p.Gate.Parallel == 0 {
		m.suites = newSuiteLimit(m.Parallel, time.Duration(p.Gate.Quick))
	}
	m.slots = &slots{dir: filepath.Join(filepath.Dir(folders.State), "slots"), cachesLock: cachesLock(f.Repo), taken: map[int]bool{}}
	if m.procs, err = newProcessRunner(workspaceLock(f.Repo, workspace)); err != nil {
		return nil, err
	}
	location := workspaceLocation{GitDir: f.Repo.CommonDir, State: folders.State, Copies: filepath.Join(folders.Copies, workspace)}
	moved := relocateWorkspace(f.Repo, workspace, location)
	if err := m.open(ctx, location.Copies); err != nil {
		m.Close()
		return nil, err
	}
	if moved {
		m.deleteIdleCopies() // What gate.setup left in them names the old location.
	}
	return m, nil
}

// newProcessRunner returns a runner once every process of the last one that used this lock is dead.
func newProcessRunner(lockPath string) (*proc.Runner, error) {
	// The lock is a plain descriptor, since every supervisor inherits it and so holds the lock for as long as it lives.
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

// open sets up the secrets, the pools of working copies under dir, and the sandbox.
func (m *Machine) open(ctx context.Context, dir string) (err error) {
	environ := os.Environ()
	m.secrets = gatherSecrets(ctx, m.fleet, m.Policy, environ)
	m.Masker = m.secrets.masker
	temps := shortTempDir()
	if temps != "" {
		m.temp = filepath.Join(temps, events.DigestOf([]byte(dir)).Short()[:8])
	}
	openPool := func(name string) (*gitexec.Pool, error) {
		options := gitexec.PoolOptions{Keep: m.Policy.Gate.Keep, CopyIn: m.Policy.Gate.Copy, OnCopyIn: m.readCopiedSecrets}
		if m.temp != "" {
			options.Temp = filepath.Join(m.temp, name[:1])
		}
		return m.repo.OpenPool(filepath.Join(dir, name), options)
	}
	if m.TurnCopies, err = openPool("workers"); err != nil {
		return err
	}
	m.gateCopies = map[sandbox.Kind]*gitexec.Pool{}
	for _, kind := range []sandbox.Kind{sandbox.Gate, sandbox.Train, sandbox.Reviewer} {
		if m.gateCopies[kind], err = openPool(string(kind) + "s"); err != nil {
			return err
		}
	}
	if err := m.openSandbox(ctx, environ, temps); err != nil {
		return err
	}
	m.Agents = &bridge.Runner{Proc: m.procs, Sandbox: m.sandbox, Masker: m.Masker, Environ: environ}
	return nil
}

func (m *Machine) openSandbox(ctx context.Context, environ []string, temps string) (err error) {
	if m.Policy.Sandbox.Mode != events.SandboxOff {
		if m.Support, err = m.procs.ProbeConfinement(ctx); err != nil {
			return err
		}
	}
	git, err := m.repo.SettingsForCopies(ctx)
	if err != nil {
		return err
	}
	m.sandbox, err = sandbox.New(sandbox.Options{
		Policy: m.Policy.Sandbox, Checkouts: m.repo.Worktrees(), GitDir: m.repo.CommonDir, Readable: m.repo.ReadableDirs(),
		StateDir: m.folders.State, WorkRoot: m.folders.Copies, Hide: []string{temps, m.fleet.NATS.Creds, m.fleet.NATS.Key}, Environ: environ,
		Commands: slices.Concat(m.Policy.TestCommands(), git.MergeDrivers), Setup: m.Policy.Gate.Setup, GitConfig: git.Global,
		Runner: m.procs, Masker: m.Masker, Support: m.Support,
	}, bridge.Logins())
	if err != nil {
		return err
	}
	if m.sandbox.RunsShare() {
		m.shared = newSharedRuns()
	}
	m.readSetupSecrets()
	return nil
}

// MissingPaths returns the paths that the config lists for the sandbox, and that this machine lacks.
func (m *Machine) MissingPaths() []string { return m.sandbox.Missing() }

// Close ends every process that the machine started.
func (m *Machine) Close() {
	m.ahead.close()
	m.procs.Close()
	if m.temp != "" {
		_, _ = gitexec.RemoveAll(m.temp)
	}
	// Closing alone would leave the lock with any child that has just been forked, until that starts its program.
	_ = unix.Flock(int(m.procs.LockFile.Fd()), unix.LOCK_UN)
	_ = m.procs.LockFile.Close()
}

package fleet

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/gitexec"
	"landfall/lanes/atomicfile"
	"landfall/lanes/queue"
)

const (
	// lockTimeout is longer than a command holds the lock when it only checks whether a daemon is running.
	lockTimeout = 200 * time.Millisecond
	lockRetry   = 10 * time.Millisecond
)

// A Driver is the process that drives a repository: the daemon, or a command that acts as one.
type Driver struct {
	PID     int       `json:"pid"`
	Machine string    `json:"machine"`
	Since   time.Time `json:"since"`
	// Ready is set once it has recovered from the last run and its lanes are open.
	Ready bool `json:"ready"`
	// Planning is set if it is a command that runs only the turns of one plan or retro.
	Planning bool `json:"planning,omitempty"`
	// StandsByFor names the daemon on another clone that this one waits for, if there is one.
	StandsByFor string `json:"stands_by_for,omitempty"`
}

func driverPath(repo *gitexec.Repo) string { return filepath.Join(Dir(repo), "driver.json") }

func driveFlock(repo *gitexec.Repo) *flock.Flock {
	return flock.New(filepath.Join(Dir(repo), "drive.lock"))
}

// RunningDriver returns the process that drives this clone, if one does.
func RunningDriver(repo *gitexec.Repo) (Driver, bool) {
	lock := driveFlock(repo)
	defer func() { _ = lock.Close() }()
	if free, err := lock.TryRLock(); free || err != nil {
		return Driver{}, false
	}
	driver, _ := atomicfile.ReadJSON[Driver](driverPath(repo))
	return driver, true
}

// Driven reports whether a process drives this log, from this clone or any other.
func (f *Fleet) Driven() bool {
	_, here := RunningDriver(f.Repo)
	return here || f.DrivenOnCluster()
}

// DrivenOnCluster reports whether a daemon that is connected to the outside server answers.
func (f *Fleet) DrivenOnCluster() bool {
	return !f.Embedded() && queue.PingDriver(f.conn.NATS(), f.NATS.Project)
}

// AwaitNoDriver returns when no process drives this clone.
func AwaitNoDriver(ctx context.Context, repo *gitexec.Repo) error {
	lock := driveFlock(repo)
	defer func() { _ = lock.Close() }()
	_, err := lock.TryRLockContext(ctx, lockRetry)
	return errors.WithStack(err)
}

// A DriveLock is the right to move a repository's base and its checkouts. One process holds it at a time.
type DriveLock struct {
	repo *gitexec.Repo
	file *flock.Flock

	mu     sync.Mutex
	driver Driver
}

// TakeDriveLock takes the lock, or returns an error that says who has it.
func TakeDriveLock(ctx context.Context, repo *gitexec.Repo) (*DriveLock, error) {
	host, _ := os.Hostname()
	l := &DriveLock{repo: repo, file: driveFlock(repo), driver: Driver{PID: os.Getpid(), Machine: host, Since: time.Now().UTC()}}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	_, err := l.file.TryLockContext(ctx, lockRetry)
	if errors.Is(err, context.DeadlineExceeded) {
		other, _ := atomicfile.ReadJSON[Driver](driverPath(repo))
		if other.Planning {
			return nil, errors.WithHint(errors.Newf("process %d on %s is waiting for the planner, and delivers no story", other.PID, other.Machine),
				"run this again once that command has ended, or has asked you something")
		}
		return nil, errors.WithHint(
			errors.Newf("process %d on %s is already driving this repository, since %s", other.PID, other.Machine, other.Since.Local().Format(time.DateTime)),
			"watch it with `landfall status`, or end it with `landfall daemon stop`")
	}
	if err == nil {
		err = atomicfile.WriteJSON(driverPath(repo), l.driver)
	}
	if err != nil {
		_ = l.file.Close()
		return nil, errors.Wrap(err, "take the lock on the repository")
	}
	return l, nil
}

// Update changes what other commands are told about the lock's holder.
func (l *DriveLock) Update(change func(*Driver)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.driver)
	return atomicfile.WriteJSON(driverPath(l.repo), l.driver)
}

// Release gives up the lock.
func (l *DriveLock) Release() {
	_ = os.Remove(driverPath(l.repo))
	_ = l.file.Close()
}

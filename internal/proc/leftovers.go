package proc

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

// ownerVariable marks each command, as LOCK/RUNNER/RUN, so that its descendants
// can still be found when their supervisor has been killed.
const ownerVariable = "LANDFALL_OWNER"

// KillLeftovers kills any processes that are left from earlier Runners with the same LockFile. There are some only if a
// daemon and its supervisors were killed together. The caller must hold the file's lock, which proves that those
// Runners are dead.
func (r *Runner) KillLeftovers() error {
	lock := r.lockID()
	if lock == "" {
		return nil
	}
	stale := func(owner string) bool {
		return strings.HasPrefix(owner, lock+"/") && !strings.HasPrefix(owner, lock+"/"+r.id+"/")
	}
	if !killUntil(func() bool { return killOwned(stale) }) {
		return errors.WithHintf(errors.New("a process that an earlier Landfall started cannot be killed"),
			"end the processes that have %s=%s/... in their environment", ownerVariable, lock)
	}
	return nil
}

func (r *Runner) newOwner() string {
	return fmt.Sprintf("%s/%s/%d", r.lockID(), r.id, r.runs.Add(1))
}

func (r *Runner) lockID() string {
	var stat syscall.Stat_t
	if r.LockFile == nil || syscall.Fstat(int(r.LockFile.Fd()), &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d.%d", stat.Dev, stat.Ino)
}

func ownedBy(owner string) func(string) bool {
	return func(other string) bool { return other == owner }
}

// killOwned kills the processes whose owner variable matches.
func killOwned(matches func(owner string) bool) (noneLeft bool) {
	noneLeft = true
	for _, pid := range processIDs() {
		for pair := range bytes.SplitSeq(environOf(pid), []byte{0}) {
			owner, marked := bytes.CutPrefix(pair, []byte(ownerVariable+"="))
			if marked && pid != os.Getpid() && matches(string(owner)) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				noneLeft = false
			}
		}
	}
	return noneLeft
}

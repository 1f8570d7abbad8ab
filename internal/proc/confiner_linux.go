package proc

import (
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

const (
	// rulesetLife is how long a ruleset is cached. A rule refers to an inode, so until then it follows a file that has
	// been moved, and keeps a deleted one on the disk.
	rulesetLife = 5 * time.Second
	maxRulesets = 128
)

// systemRules apply to every confined command. Devices are hidden, apart from those that programs expect, because root
// could read the disk through them. The sockets are those through which the C library looks up hosts and users.
var systemRules = sync.OnceValue(func() []rule {
	rules := []rule{{"/dev", hidden}}
	for _, path := range []string{
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom",
		"/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm",
		"/var/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/var/lib/sss/pipes/nss",
	} {
		if unix.Access(path, unix.F_OK) == nil {
			rules = append(rules, rule{RealPath(path), writable})
		}
	}
	return rules
})

// A confiner builds Landlock rulesets and caches them briefly. Building one costs a few system calls for each sibling
// of a hidden path, and /tmp can have thousands.
type confiner struct {
	mu   sync.Mutex
	kept map[string]*keptRuleset
}

type keptRuleset struct {
	*ruleset
	expiry *time.Timer
}

// prepare marks a command as confined, and returns the descriptors to send with it and then close.
func (f *confiner) prepare(cmd *command, c *Confinement) ([]int, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	allowRules := c.allowRules()
	key := rulesetKey(allowRules, c.Hide)

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kept[key] == nil {
		r, err := newRuleset(newPathTree(append(allowRules, systemRules()...), c.Hide))
		if err != nil {
			return nil, err
		}
		f.keep(key, r)
	}
	r := f.kept[key]
	if err := r.refresh(); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(r.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Wrap(err, "copy the Landlock ruleset")
	}
	cmd.Ruleset = true
	return []int{fd}, nil
}

// rulesetKey returns the cache key of a ruleset. It includes the inode of each hidden path, because a file that already
// has a rule may since have been renamed to that path, or linked from it.
func rulesetKey(allowRules []rule, hide []string) string {
	var key []byte
	for _, r := range allowRules {
		key = append(append(key, r.path...), 0, byte(r.access))
	}
	for _, path := range hide {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat) // a missing file is inode 0
		key = strconv.AppendUint(append(append(key, path...), 0), stat.Ino, 10)
	}
	return string(key)
}

func (f *confiner) keep(key string, r *ruleset) {
	if f.kept == nil {
		f.kept = map[string]*keptRuleset{}
	}
	for other := range f.kept {
		if len(f.kept) < maxRulesets {
			break
		}
		f.drop(other)
	}
	f.kept[key] = &keptRuleset{r, time.AfterFunc(rulesetLife, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.drop(key)
	})}
}

func (f *confiner) drop(key string) {
	if r := f.kept[key]; r != nil {
		r.expiry.Stop()
		closeDescriptors(r.fd)
		delete(f.kept, key)
	}
}

func (f *confiner) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range f.kept {
		f.drop(key)
	}
}

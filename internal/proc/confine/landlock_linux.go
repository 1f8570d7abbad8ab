package confine

import (
	"sync"
	"unsafe"

	"github.com/cockroachdb/errors"
	"golang.org/x/sys/unix"
)

// The system calls are made directly: go-landlock confines every thread of a
// process, and here just one thread is to be confined.

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE
	// fileRights are the rights that a rule on something other than a folder may carry.
	fileRights = readRights | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_IOCTL_DEV | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// writeRights leave out making devices, through which root could reach the disk.
	writeRights = ^uint64(unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)

	// minLandlock is the first version that lets files move between folders, as git and compilers need.
	minLandlock = 2

	// keptCapabilities is what a command keeps when the daemon is root: enough to unpack archives and run servers, and
	// nothing that can bypass Landlock.
	keptCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | setIDCapabilities | 1<<unix.CAP_SETFCAP | 1<<unix.CAP_NET_BIND_SERVICE
	setIDCapabilities = 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID
)

// restrictions returns all that this kernel can restrict, the network aside.
var restrictions = sync.OnceValues(func() (attr unix.LandlockRulesetAttr, err error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return attr, errors.Wrap(errno, "this kernel does not offer Landlock")
	}
	if version < minLandlock {
		return attr, errors.New("this kernel's Landlock is too old: Linux 5.19 or later is needed")
	}
	attr.Handled_access_fs = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
	if version >= 3 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 5 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if version >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if version >= 9 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	// Listing is not restricted. Denying it in a hidden folder would deny it in all of that folder's parents too, and
	// bundlers and runtimes list those while they search upwards.
	attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_READ_DIR
	return attr, nil
})

func createRuleset(attr unix.LandlockRulesetAttr) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return 0, errors.Wrap(errno, "create a Landlock ruleset")
	}
	return int(fd), nil
}

func addRule(ruleset, file int, rights uint64) unix.Errno {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(file)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset),
		unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return errno
}

// enforce confines this thread.
func (r *ruleset) enforce() error {
	// Without new privileges, exec cannot give root its capabilities back.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return errors.Wrap(err, "give up new privileges")
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r.fd), 0, 0); errno != 0 {
		return errors.Wrap(errno, "apply the Landlock ruleset")
	}
	held, err := capabilities()
	if err != nil {
		return err
	}
	kept := [2]unix.CapUserData{{Effective: held.Effective & keptCapabilities, Permitted: held.Permitted & keptCapabilities}}
	return errors.Wrap(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &kept[0]), "drop capabilities")
}

// capabilities returns the first 32 capabilities of this thread.
func capabilities() (unix.CapUserData, error) {
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return held[0], errors.Wrap(err, "read the capabilities")
}

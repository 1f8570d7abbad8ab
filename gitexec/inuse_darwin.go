package gitexec

import "os/exec"

// inUse reports whether a process is known to have the file open.
func inUse(path string) bool { return exec.Command("/usr/sbin/lsof", "-t", "--", path).Run() == nil }

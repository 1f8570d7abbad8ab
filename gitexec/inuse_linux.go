package gitexec

import "golang.org/x/sys/unix"

// inUse reports whether another process is known to have the file open. Linux refuses a write lease with EAGAIN only in
// that case.
func inUse(path string) bool {
	file, err := openRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	return err == unix.EAGAIN //nolint:errorlint // a bare errno
}

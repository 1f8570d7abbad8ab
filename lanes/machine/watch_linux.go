package machine

import (
	"encoding/binary"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// watchOpens watches some files of a folder. The function that it returns ends that, and lists those that a process has
// opened meanwhile, or that could not be watched.
func watchOpens(dir string, names []string) (opened func() []string) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return func() []string { return names }
	}
	var found []string
	watched := map[int32]string{}
	for _, name := range names {
		if id, err := unix.InotifyAddWatch(fd, filepath.Join(dir, name), unix.IN_OPEN|unix.IN_ONESHOT|unix.IN_DONT_FOLLOW); err == nil {
			watched[int32(id)] = name
		} else {
			found = append(found, name)
		}
	}
	return func() []string {
		defer func() { _ = unix.Close(fd) }()
		// An event of a watched file has no name, so all have one size. It starts with the watch's id.
		buffer := make([]byte, 256*unix.SizeofInotifyEvent)
		for {
			n, _ := unix.Read(fd, buffer)
			if n <= 0 {
				return found
			}
			for event := range slices.Chunk(buffer[:n], unix.SizeofInotifyEvent) {
				name, known := watched[int32(binary.NativeEndian.Uint32(event))]
				if !known {
					return names // The queue has overflowed.
				}
				found = append(found, name)
			}
		}
	}
}

package proc

import (
	"encoding/gob"
	"io"
	"os"
	"syscall"
	"time"
)

// maxWill bounds the output in a will. Half is from its start, and half from its end.
const maxWill = 8 << 20

// A Will is what a command that exited by itself leaves behind. Its supervisor
// writes it before telling the daemon, so it is there however the daemon ends.
type Will struct {
	Result
	// Stdout is not masked.
	Stdout []byte
}

// ReadWill returns the will at a path, if there is a whole one.
func ReadWill(path string) (will Will, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return will, false
	}
	defer closeFiles(file)
	ok = gob.NewDecoder(file).Decode(&will) == nil
	return will, ok
}

// A witness stands between a command's standard output and the daemon, and keeps what passes.
type witness struct {
	streams
	kept *Capture
}

// newWitness returns the descriptors for a command whose output is to reach the daemon through it.
func newWitness(fds []int) (*witness, []int, error) {
	w := &witness{streams: streams{opened: time.Now()}, kept: NewCapture(maxWill, nil, nil)}
	far, err := w.collect(io.MultiWriter(w.kept, relay(fds[1])))
	if err != nil {
		return nil, nil, err
	}
	w.far[1] = far
	return w, append([]int{fds[0], int(far.Fd())}, fds[2:]...), nil
}

// write keeps the will of a command that has ended. Without one, only a recovery is the poorer.
func (w *witness) write(path string, status syscall.WaitStatus) {
	if !status.Exited() || status.ExitStatus() > codeBySignal {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return
	}
	defer closeFiles(file)
	_ = gob.NewEncoder(file).Encode(Will{Result{End: Exited, Code: status.ExitStatus(), Wall: time.Since(w.opened)}, w.kept.Bytes()})
}

// A relay writes to the daemon's pipe. It never fails: the output of a dead daemon's command is what a will is for.
type relay int

func (r relay) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n, err := syscall.Write(int(r), rest)
		if err != nil && err != syscall.EINTR {
			break
		}
		rest = rest[max(n, 0):]
	}
	return len(p), nil
}

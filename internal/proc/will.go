package proc

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"
)

// maxWill bounds the output in a will. Half is from its start, and half from its end.
const maxWill = 8 << 20

// A ExitRecord is what a command that exited by itself leaves behind. Its supervisor
// writes it before telling the daemon, so it is there however the daemon ends.
type ExitRecord struct {
	Result
	// Stdout is not masked.
	Stdout []byte
}

// ReadExitRecord returns the will at a path, if there is a whole one.
func ReadExitRecord(path string) (will ExitRecord, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return will, false
	}
	defer closeFiles(file)
	ok = gob.NewDecoder(file).Decode(&will) == nil
	return will, ok
}

// writeWill keeps the will of a command that has ended. Without one, only a recovery is the poorer.
func writeWill(path string, status syscall.WaitStatus, wall time.Duration, stdout []byte) {
	if !status.Exited() || status.ExitStatus() > codeBySignal {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return
	}
	defer closeFiles(file)
	_ = gob.NewEncoder(file).Encode(ExitRecord{Result{End: Exited, Code: status.ExitStatus(), Wall: wall}, stdout})
}

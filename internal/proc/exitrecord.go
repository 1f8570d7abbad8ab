package proc

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"
)

// maxRecordedOutput bounds the output in an exit record. Half is from its start, and half from its end.
const maxRecordedOutput = 8 << 20

// An ExitRecord holds the result and the output of a command that exited by itself. The supervisor writes it to a file
// before it reports to the daemon, so it survives the daemon's death.
type ExitRecord struct {
	Result
	// Stdout is not masked.
	Stdout []byte
}

// ReadExitRecord reads the exit record at path. It reports false if the file is missing or incomplete.
func ReadExitRecord(path string) (record ExitRecord, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return record, false
	}
	defer closeFiles(file)
	ok = gob.NewDecoder(file).Decode(&record) == nil
	return record, ok
}

// writeExitRecord records the exit of a command that was not killed by a signal. Errors are ignored: without the
// record, a recovery only has to run the command again.
func writeExitRecord(path string, status syscall.WaitStatus, wall time.Duration, stdout []byte) {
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

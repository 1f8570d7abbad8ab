package log

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"

	"landfall/events"
)

// A witness is the path of the file that holds the last acknowledged head, or "".
//
// The file is one line of fixed width, overwritten in place under a lock, so it
// needs no space on a full disk. It is written after the store has synced and is
// not synced itself: it may lag after a power cut, but never leads.
type witness string

const (
	witnessLine = "%020d %64s\n"
	witnessSize = 20 + 1 + 64 + 1
	// alarmSuffix names the file, beside the witness, that says that damage has been
	// noticed. The broker then keeps for good the copies of the store that it has.
	alarmSuffix = ".damaged"
)

func (w witness) read() (head events.Head, err error) {
	err = w.locked(os.O_RDONLY, (*flock.Flock).RLock, func(file *os.File) error {
		head, err = w.parse(file)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return events.Head{}, nil
	}
	return head, err
}

// advance records head, unless the witness has seen as much already.
func (w witness) advance(head events.Head) error {
	return w.locked(os.O_RDWR|os.O_CREATE, (*flock.Flock).Lock, func(file *os.File) error {
		if known, err := w.parse(file); err != nil || known.Seq >= head.Seq {
			return err
		}
		_, err := file.WriteAt(fmt.Appendf(nil, witnessLine, head.Seq, head.Hash), 0)
		return err
	})
}

// replace forgets the log that was witnessed so far, and expects head instead.
func (w witness) replace(head events.Head) error {
	if w == "" {
		return nil
	}
	for _, path := range []string{string(w), string(w) + alarmSuffix} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.Wrap(err, "replace the log's witness")
		}
	}
	return w.advance(head)
}

// alarm leaves a mark if err is damage, and returns err.
func (w witness) alarm(err error) error {
	if w != "" && AsDamage(err) != nil {
		// The damage matters more than any failure to mark it.
		_ = os.WriteFile(string(w)+alarmSuffix, []byte(err.Error()+"\n"), 0o600)
	}
	return err
}

// locked opens the file with flag, and calls use while it holds the lock that acquire takes.
func (w witness) locked(flag int, acquire func(*flock.Flock) error, use func(*os.File) error) error {
	if w == "" {
		return nil
	}
	lock := flock.New(string(w), flock.SetFlag(flag))
	if err := acquire(lock); err != nil {
		return errors.Wrap(err, "lock the file that records the log's last event")
	}
	defer func() { _ = lock.Unlock() }()
	file, err := os.OpenFile(string(w), flag, 0o600)
	if err != nil {
		return errors.Wrap(err, "open the file that records the log's last event")
	}
	defer func() { _ = file.Close() }()
	return use(file)
}

func (w witness) parse(file *os.File) (head events.Head, err error) {
	line := make([]byte, witnessSize)
	n, err := file.ReadAt(line, 0)
	if n == 0 && errors.Is(err, io.EOF) {
		return head, nil
	}
	if err == nil {
		_, err = fmt.Sscanf(string(line), "%d %s\n", &head.Seq, &head.Hash)
	}
	if err != nil {
		return events.Head{}, errors.WithHint(errors.Newf("cannot read the log's last head from %s: %v", w, err),
			"delete that file, then run `landfall audit --verify`")
	}
	return head, nil
}

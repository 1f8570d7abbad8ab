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

// A headFile is the path of the file that holds the last acknowledged head, or "" if there is none. It lies outside the
// store, so it reveals events that the store has lost from its end.
//
// The file is one line of fixed width, overwritten in place under a lock, so it needs no new space on a full disk. It
// is written after the store has synced, and is not synced itself: after a power cut it may be behind the store, but
// never ahead of it.
type headFile string

const (
	headLine     = "%020d %64s\n"
	headLineSize = 20 + 1 + 64 + 1
	// damagedSuffix names the marker file, beside the head file, that says that damage has been found. While it exists,
	// the broker keeps its earlier copies of the store.
	damagedSuffix = ".damaged"
)

func (f headFile) read() (head events.Head, err error) {
	err = f.locked(os.O_RDONLY, (*flock.Flock).RLock, func(file *os.File) error {
		head, err = f.parse(file)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return events.Head{}, nil
	}
	return head, err
}

// advance records head, unless the file already holds that sequence or a later one.
func (f headFile) advance(head events.Head) error {
	return f.locked(os.O_RDWR|os.O_CREATE, (*flock.Flock).Lock, func(file *os.File) error {
		if known, err := f.parse(file); err != nil || known.Seq >= head.Seq {
			return err
		}
		_, err := file.WriteAt(fmt.Appendf(nil, headLine, head.Seq, head.Hash), 0)
		return err
	})
}

// replace discards the recorded head and the damage marker, and records head instead.
func (f headFile) replace(head events.Head) error {
	if f == "" {
		return nil
	}
	for _, path := range []string{string(f), string(f) + damagedSuffix} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.Wrap(err, "replace the file that records the log's last event")
		}
	}
	return f.advance(head)
}

// markIfDamaged writes the damage marker if err is a DamageError, and returns err.
func (f headFile) markIfDamaged(err error) error {
	if f != "" && AsDamage(err) != nil {
		// A failure to write the marker must not hide the damage itself.
		_ = os.WriteFile(string(f)+damagedSuffix, []byte(err.Error()+"\n"), 0o600)
	}
	return err
}

// locked opens the file with flag, and calls use while it holds the lock that acquire takes.
func (f headFile) locked(flag int, acquire func(*flock.Flock) error, use func(*os.File) error) error {
	if f == "" {
		return nil
	}
	lock := flock.New(string(f), flock.SetFlag(flag))
	if err := acquire(lock); err != nil {
		return errors.Wrap(err, "lock the file that records the log's last event")
	}
	defer func() { _ = lock.Unlock() }()
	file, err := os.OpenFile(string(f), flag, 0o600)
	if err != nil {
		return errors.Wrap(err, "open the file that records the log's last event")
	}
	defer func() { _ = file.Close() }()
	return use(file)
}

func (f headFile) parse(file *os.File) (head events.Head, err error) {
	line := make([]byte, headLineSize)
	n, err := file.ReadAt(line, 0)
	if n == 0 && errors.Is(err, io.EOF) {
		return head, nil
	}
	if err == nil {
		_, err = fmt.Sscanf(string(line), "%d %s\n", &head.Seq, &head.Hash)
	}
	if err != nil {
		return events.Head{}, errors.WithHint(errors.Newf("cannot read the log's last head from %s: %v", f, err),
			"delete that file, then run `landfall audit --verify`")
	}
	return head, nil
}

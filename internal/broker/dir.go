package broker

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
)

// What the broker keeps in its folder.
const (
	storeName  = "store"
	lockName   = "store.lock"
	socketName = "store.sock"
	secretName = "store.secret"
	// holderName has the holder's process id. Only an unclean stop leaves it behind.
	holderName  = "store.pid"
	copiesName  = "store.copies"
	witnessName = "witness"
	// These hold the server's TCP address: nats.listen, and the one that was picked for want of it.
	fixedDoorName  = "listen"
	pickedDoorName = "listen.picked"
	// alarmName is made by the log when it first notices damage.
	alarmName = witnessName + ".damaged"

	// stampLayout sorts as text.
	stampLayout = "20060102T150405.000000Z"
)

// HeadFile returns the file in which the log keeps its last head, outside the store.
func HeadFile(dir string) string { return filepath.Join(dir, witnessName) }

// MoveStoreAside moves the store, its copies and its witness to a new folder in dir, so
// that the next Connect starts with an empty one. It refuses a store that is in use.
func MoveStoreAside(dir string) (keptAt string, err error) {
	lock := flock.New(filepath.Join(dir, lockName))
	if locked, err := lock.TryLock(); err != nil {
		return "", errors.Wrap(err, "lock the store")
	} else if !locked {
		return "", errors.WithHint(errors.Newf("the store is in use by %s", holderOf(dir)),
			"run `landfall daemon stop`, and end any other landfall command in this repository")
	}
	defer func() { _ = lock.Close() }()
	keptAt = filepath.Join(dir, "kept-"+stamp())
	if err := os.Mkdir(keptAt, 0o700); err != nil {
		return "", errors.Wrap(err, "set the store aside")
	}
	// The witness goes after the store: if this is cut short, the loss still shows.
	for _, name := range []string{storeName, copiesName, holderName, alarmName, witnessName} {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(keptAt, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", errors.Wrap(err, "set the store aside")
		}
	}
	return keptAt, nil
}

func stamp() string { return time.Now().UTC().Format(stampLayout) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func holderOf(dir string) string {
	if pid, err := os.ReadFile(filepath.Join(dir, holderName)); err == nil && len(pid) > 0 {
		return "process " + string(pid)
	}
	return "another process"
}

func makePrivate(dir string) error {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = os.Chmod(dir, 0o700)
	}
	return errors.Wrap(err, "make a folder for the store")
}

// secretIn returns the password of the embedded server, and makes one up the first time.
func secretIn(dir string) (string, error) {
	path := filepath.Join(dir, secretName)
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Of several processes that start at once, one links its draft and all read that.
		draft := path + "." + rand.Text()
		defer func() { _ = os.Remove(draft) }()
		err = writeSynced(draft, rand.Text())
		if err == nil {
			err = os.Link(draft, path)
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			secret, err = os.ReadFile(path)
		}
	}
	if err == nil && len(secret) == 0 {
		return "", errors.WithHint(errors.Newf("%s is empty", path), "delete it, and a new secret will be made")
	}
	return string(secret), errors.Wrap(err, "get the store's secret")
}

func writeSynced(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	return file.Sync()
}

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
	// pidName holds the owner's process id. Only an unclean stop leaves it behind.
	pidName    = "store.pid"
	copiesName = "store.copies"
	// headFileName is the log's head file.
	headFileName = "witness"
	// These hold the server's TCP address: the one in nats.listen, and the one that was picked because nats.listen is not set.
	configuredAddressName = "listen"
	pickedAddressName     = "listen.picked"
	// damagedName is created by the log when it first finds damage.
	damagedName = headFileName + ".damaged"

	// timestampLayout gives names that sort in time order.
	timestampLayout = "20060102T150405.000000Z"
)

// HeadFile returns the file in which the log keeps its last head, outside the store.
func HeadFile(dir string) string { return filepath.Join(dir, headFileName) }

// MoveStoreAside moves the store, its copies and the head file to a new folder in dir, so that the next Connect starts
// with an empty store. It refuses a store that is in use.
func MoveStoreAside(dir string) (keptAt string, err error) {
	lock := flock.New(filepath.Join(dir, lockName))
	if locked, err := lock.TryLock(); err != nil {
		return "", errors.Wrap(err, "lock the store")
	} else if !locked {
		return "", errors.WithHint(errors.Newf("the store is in use by %s", describeOwner(dir)),
			"run `landfall daemon stop`, and end any other landfall command in this repository")
	}
	defer func() { _ = lock.Close() }()
	keptAt = filepath.Join(dir, "kept-"+timestamp())
	if err := os.Mkdir(keptAt, 0o700); err != nil {
		return "", errors.Wrap(err, "set the store aside")
	}
	// The head file is moved last, so that the loss of the store is still detected if this is interrupted.
	for _, name := range []string{storeName, copiesName, pidName, damagedName, headFileName} {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(keptAt, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", errors.Wrap(err, "set the store aside")
		}
	}
	return keptAt, nil
}

func timestamp() string { return time.Now().UTC().Format(timestampLayout) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func describeOwner(dir string) string {
	if pid, err := os.ReadFile(filepath.Join(dir, pidName)); err == nil && len(pid) > 0 {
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

// secretIn returns the password of the embedded server, and generates it the first time.
func secretIn(dir string) (string, error) {
	path := filepath.Join(dir, secretName)
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Creating a hard link is atomic. If several processes start at once, one of them succeeds, and all read its secret.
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

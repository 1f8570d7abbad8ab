// Package wholefile writes Landfall's private files so that a reader, even after
// a kill, finds the old content or the new, and never a part.
package wholefile

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// Write replaces a file, and makes its folder. It does not wait for the disk.
func Write(path string, content []byte) error {
	defer crashpoint.AroundCall("write")()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return errors.WithStack(err)
	}
	return replace(path, func(temp *os.File) error {
		_, err := temp.Write(content)
		return errors.WithStack(err)
	})
}

// Stream replaces a file with what write gives, which is on disk before it has the name.
func Stream(path string, write func(io.Writer) error) error {
	return replace(path, func(temp *os.File) error {
		buffered := bufio.NewWriter(temp)
		if err := write(buffered); err != nil {
			return err
		}
		return errors.Wrapf(errors.CombineErrors(buffered.Flush(), temp.Sync()), "write %s", path)
	})
}

func replace(path string, fill func(*os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return errors.Wrapf(err, "write %s", path)
	}
	if err = errors.CombineErrors(fill(temp), temp.Close()); err == nil {
		err = errors.Wrapf(os.Rename(temp.Name(), path), "write %s", path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// WriteJSON is Write for a value.
func WriteJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return errors.WithStack(err)
	}
	return Write(path, text)
}

// ReadJSON returns the value in a file, if there is a whole one.
func ReadJSON[T any](path string) (value T, ok bool) {
	text, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(text, &value) == nil
	return value, ok
}

// Create writes a new file of the user's, and never replaces one.
func Create(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return errors.WithStack(err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = file.Write(content)
	return errors.CombineErrors(err, file.Close())
}

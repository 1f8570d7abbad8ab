// Package atomicfile reads and writes small files in one step. It replaces a file atomically, so that
// a reader finds the old content or the new, and never a part, even if the writer is killed.
package atomicfile

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// Write replaces a private file, and creates its folder if need be. It does not sync, so a power cut may lose the content.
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

// Stream replaces a file with what write produces, and syncs it before the rename. If write fails, the old file stays.
func Stream(path string, write func(io.Writer) error) error {
	return replace(path, func(temp *os.File) error {
		buffered := bufio.NewWriter(temp)
		if err := write(buffered); err != nil {
			return err
		}
		return errors.Wrapf(errors.CombineErrors(buffered.Flush(), temp.Sync()), "write %s", path)
	})
}

// replace fills a temporary file beside path, and renames it to path.
func replace(path string, fill func(*os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return errors.Wrapf(err, "write %s", path)
	}
	err = errors.CombineErrors(fill(temp), temp.Close())
	if err == nil {
		err = errors.Wrapf(os.Rename(temp.Name(), path), "write %s", path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// WriteJSON is Write for a value that is encoded as JSON.
func WriteJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return errors.WithStack(err)
	}
	return Write(path, text)
}

// ReadJSON decodes a file. It reports false if the file is missing or is not valid JSON.
func ReadJSON[T any](path string) (value T, ok bool) {
	text, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(text, &value) == nil
	return value, ok
}

// Create writes a new file that belongs to the user, with the usual permissions. It fails if the file exists, and is not atomic.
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

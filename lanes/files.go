package lanes

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/internal/board"
	"landfall/internal/crashpoint"
)

// replaceFile writes a private file so that a reader, even after a kill, finds the old content or the new.
func replaceFile(path string, content []byte) error {
	defer crashpoint.AroundCall("write")()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return errors.WithStack(err)
	}
	temp, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = temp.Write(content)
	if err = errors.CombineErrors(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return errors.WithStack(err)
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return errors.WithStack(err)
	}
	return replaceFile(path, text)
}

// readJSON returns the value in a file, if there is a whole one.
func readJSON[T any](path string) (value T, ok bool) {
	text, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(text, &value) == nil
	return value, ok
}

// readStoryFile stops just past the largest story, which is enough for the board to refuse it.
func readStoryFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, board.MaxStorySize+1))
}

// CreateFile writes a new file of the user's, and never replaces one.
func CreateFile(path string, content []byte) error {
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

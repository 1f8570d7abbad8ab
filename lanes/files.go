package lanes

import (
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/internal/board"
)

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

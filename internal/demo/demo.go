// Package demo creates the repository for `landfall demo`: a small project, a board of stories, and a scripted agent
// that the ordinary command bridge runs.
package demo

import (
	"context"
	_ "embed"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"
	"golang.org/x/tools/txtar"

	"landfall/gitexec"
	"landfall/internal/config"
)

//go:embed tally.txtar
var project []byte

// Create makes the repository in dir, which must be empty or not there yet.
// Sandbox has any settings for [sandbox] that this machine needs, as TOML.
func Create(ctx context.Context, dir, sandbox string) error {
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.WithHint(errors.Newf("%s already exists, and is not an empty folder", dir), "name a new folder, or none for a temporary one")
	}
	repo, err := gitexec.Init(ctx, dir, "main")
	if err != nil {
		return err
	}
	defer repo.Close()
	for _, file := range txtar.Parse(project).Files {
		if file.Name == config.FileName && sandbox != "" {
			file.Data = append(file.Data[:len(file.Data):len(file.Data)], "\n[sandbox]\n"+sandbox+"\n"...)
		}
		if err := write(filepath.Join(dir, file.Name), file.Data); err != nil {
			return err
		}
	}
	_, err = repo.CommitAll(ctx, "Begin tally, with a board of stories")
	return err
}

func write(path string, content []byte) error {
	mode := fs.FileMode(0o666)
	if strings.HasPrefix(string(content), "#!") {
		mode = 0o777
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(os.WriteFile(path, content, mode))
}

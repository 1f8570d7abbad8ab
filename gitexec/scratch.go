package gitexec

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
)

// scratchLife is the age at which scratch space can only be the leaving of a killed process.
const scratchLife = time.Hour

// gitFolder returns the files of a minimal git folder for this repository's objects.
func (r *Repo) gitFolder(head string, config settings) map[string]string {
	format := settings{{"core.repositoryformatversion", "0"}}
	if r.format != "sha1" {
		format = settings{{"core.repositoryformatversion", "1"}, {"extensions.objectformat", string(r.format)}}
	}
	files := map[string]string{"refs/": "", "HEAD": head + "\n", "config": slices.Concat(format, config).file()}
	if shallow := readOptional(filepath.Join(r.CommonDir, "shallow")); shallow != "" {
		files["shallow"] = shallow
	}
	return files
}

// isolated aims git at the repository's objects through a git folder of our own, with no config but
// that given. Whatever a tree's attributes name, there is no such program to run.
func (r *Repo) isolated(gitDir, workTree string, config settings) call {
	config = append(settings{{"core.attributesFile", os.DevNull}}, config...)
	return call{dir: workTree, env: configEnv(config)}.
		with("GIT_DIR="+gitDir, "GIT_WORK_TREE="+workTree, "GIT_OBJECT_DIRECTORY="+r.objectDir())
}

// inScratch calls use with a throw-away checkout that has just the given files, its .git included.
func (r *Repo) inScratch(ctx context.Context, config settings, files map[string]string, use func(call) error) error {
	operator, err := r.settings(ctx)
	if err != nil {
		return err
	}
	dir, err := r.takeScratch()
	if err != nil {
		return err
	}
	defer r.putScratch(dir)
	all := map[string]string{}
	for name, content := range r.gitFolder(unbornHead, nil) {
		all[".git/"+name] = content
	}
	maps.Copy(all, files)
	if err := lay(dir, all); err != nil {
		return err
	}
	return use(r.isolated(filepath.Join(dir, ".git"), dir, slices.Concat(operator.remoteAccess(), config)))
}

func (r *Repo) takeScratch() (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.scratches) > 0 {
		dir, now := r.scratches[len(r.scratches)-1], time.Now()
		// The new time keeps other processes from sweeping it.
		if r.scratches = r.scratches[:len(r.scratches)-1]; os.Chtimes(dir, now, now) == nil {
			return dir, nil
		}
	}
	if err := os.MkdirAll(r.state("scratch"), 0o777); err != nil {
		return "", errors.WithStack(err)
	}
	dir, err := os.MkdirTemp(r.state("scratch"), "")
	return dir, errors.WithStack(err)
}

func (r *Repo) putScratch(dir string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scratches = append(r.scratches, dir)
}

func (r *Repo) dropScratches() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, dir := range r.scratches {
		_ = os.RemoveAll(dir)
	}
	r.scratches = nil
}

const unbornHead = "ref: refs/heads/unborn"

// namelessFile returns a file that vanishes when it is closed.
func (r *Repo) namelessFile() (*os.File, error) {
	if err := os.MkdirAll(r.state("scratch"), 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	file, err := os.CreateTemp(r.state("scratch"), "")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return file, errors.WithStack(os.Remove(file.Name()))
}

func (r *Repo) sweepScratch() {
	entries, _ := os.ReadDir(r.state("scratch"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > scratchLife {
			_ = os.RemoveAll(filepath.Join(r.state("scratch"), entry.Name()))
		}
	}
}

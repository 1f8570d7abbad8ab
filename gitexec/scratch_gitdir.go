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

// maxScratchAge is the age after which a scratch folder must have been left by a killed process.
const maxScratchAge = time.Hour

// gitDirFiles returns the files of a minimal git folder that can use this repository's objects.
func (r *Repo) gitDirFiles(head string, config settings) map[string]string {
	format := settings{{"core.repositoryformatversion", "0"}}
	if r.format != "sha1" {
		format = settings{{"core.repositoryformatversion", "1"}, {"extensions.objectformat", string(r.format)}}
	}
	files := map[string]string{"refs/": "", "HEAD": head + "\n", "config": slices.Concat(format, config).file()}
	if shallow := r.shallowFile(); shallow != "" {
		files["shallow"] = shallow
	}
	return files
}

// isolated returns an invocation that uses the repository's objects through a git folder that the host owns, with no
// config but the given one. A filter or driver that the work tree's attributes name is not defined there, so it cannot
// run.
func (r *Repo) isolated(gitDir, workTree string, config settings) invocation {
	config = append(settings{{"core.attributesFile", os.DevNull}}, config...)
	return invocation{dir: workTree, env: configEnv(config)}.
		withEnv("GIT_DIR="+gitDir, "GIT_WORK_TREE="+workTree, "GIT_OBJECT_DIRECTORY="+r.objectDir())
}

// inScratch calls use with a temporary checkout that has only the given files. Names under .git/ go into its git
// folder.
func (r *Repo) inScratch(ctx context.Context, config settings, files map[string]string, use func(invocation) error) error {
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
	for name, content := range r.gitDirFiles(unbornHead, nil) {
		all[".git/"+name] = content
	}
	maps.Copy(all, files)
	if err := syncDir(dir, all); err != nil {
		return err
	}
	return use(r.isolated(filepath.Join(dir, ".git"), dir, slices.Concat(operator.remoteAccess(), config)))
}

func (r *Repo) takeScratch() (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.scratches) > 0 {
		dir, now := r.scratches[len(r.scratches)-1], time.Now()
		// Touch the folder, so that removeOldScratch in another process leaves it alone.
		r.scratches = r.scratches[:len(r.scratches)-1]
		if os.Chtimes(dir, now, now) == nil {
			return dir, nil
		}
	}
	if err := os.MkdirAll(r.statePath("scratch"), 0o777); err != nil {
		return "", errors.WithStack(err)
	}
	dir, err := os.MkdirTemp(r.statePath("scratch"), "")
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

// unlinkedTempFile returns an open temporary file that has no name, so its space is freed when it is closed.
func (r *Repo) unlinkedTempFile() (*os.File, error) {
	if err := os.MkdirAll(r.statePath("scratch"), 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	file, err := os.CreateTemp(r.statePath("scratch"), "")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return file, errors.WithStack(os.Remove(file.Name()))
}

func (r *Repo) removeOldScratch() {
	entries, _ := os.ReadDir(r.statePath("scratch"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxScratchAge {
			_ = os.RemoveAll(filepath.Join(r.statePath("scratch"), entry.Name()))
		}
	}
}

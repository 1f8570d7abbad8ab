package candidate

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
)

// maxManifest bounds a file that is read for its scripts or settings, such as a package.json.
const maxManifest = 4 << 20

// Protected returns the changed files that make the landing wait for a person's approval. Tip is the base as it is now.
func (c *Candidate) Protected(ctx context.Context, tip events.SHA) ([]string, error) {
	paths := config.NewPathSet(config.ProtectedGlobs(c.policy))
	if err := addGitPrograms(ctx, c.repo, paths, tip); err != nil {
		return nil, err
	}
	links, err := symlinks(ctx, c.repo, c.Base, tip)
	if err != nil {
		return nil, err
	}
	paths.FollowSymlinks(links)
	// Each kind of file has its own set, since the target of a link is read as the kind that the link's name says.
	settings := map[string]*config.PathSet{}
	for _, glob := range config.SettingsFiles() {
		settings[glob] = config.NewPathSet([]string{glob})
		settings[glob].FollowSymlinks(links)
	}
	read := func(entry gitexec.Entry) ([]byte, error) {
		if entry.SHA == "" {
			return nil, nil
		}
		return c.repo.ReadBlob(ctx, entry.SHA, maxManifest)
	}
	settingsChanged := func(glob string, change gitexec.Change) bool {
		before, errBefore := read(change.Old)
		after, errAfter := read(change.New)
		return errBefore != nil || errAfter != nil || config.SettingsChanged(glob, before, after)
	}
	redirects := func(entry gitexec.Entry) bool {
		return entry.Mode == gitexec.ModeSymlink || entry.Mode == gitexec.ModeSubmodule
	}
	return pathsWhere(c.Changes, func(change gitexec.Change) bool {
		redirected := redirects(change.Old) || redirects(change.New)
		for glob, files := range settings {
			if files.Has(change.Path, redirected) && (redirected || settingsChanged(glob, change)) {
				return true
			}
		}
		return paths.Has(change.Path, redirected)
	}), nil
}

// symlinks returns the symbolic links in some commits.
func symlinks(ctx context.Context, repo *gitexec.Repo, commits ...events.SHA) (all []config.Symlink, _ error) {
	for _, commit := range slices.Compact(commits) {
		links, err := repo.Links(ctx, commit)
		if err != nil {
			return nil, err
		}
		for _, link := range links {
			all = append(all, config.Symlink(link))
		}
	}
	return all, nil
}

// addGitPrograms adds the files that the operator's git runs, unconfined, or takes its config from.
func addGitPrograms(ctx context.Context, repo *gitexec.Repo, paths *config.PathSet, tip events.SHA) error {
	programs, err := repo.Programs(ctx, tip)
	if err != nil {
		return err
	}
	for _, name := range config.HookManagerFiles() {
		content, err := repo.ReadFile(ctx, tip, name, maxManifest)
		if err != nil && !errors.IsAny(err, gitexec.ErrNotFound, gitexec.ErrTooLarge) {
			return err
		}
		for _, command := range config.HookManagerCommands(content) {
			programs.Scripts = append(programs.Scripts, gitexec.Script{Text: command})
		}
	}
	for _, script := range programs.Scripts {
		for _, name := range config.HookScripts(script.Text, script.Dirs) {
			if folder, isPackage := strings.CutSuffix(name, config.GoPackageSuffix); isPackage {
				programs.Folders = append(programs.Folders, folder)
			} else {
				programs.Files = append(programs.Files, name)
			}
		}
	}
	view := repo.CheckoutView()
	for _, name := range programs.Files {
		for _, resolved := range view.Follow(name) {
			paths.AddFile(config.Symlink(resolved))
		}
	}
	for _, name := range programs.Folders {
		for _, resolved := range view.Follow(name) {
			paths.AddFolder(config.Symlink(resolved))
		}
	}
	return nil
}

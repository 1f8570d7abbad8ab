package lanes

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
)

// maxManifest bounds a file that is read for its scripts, such as a package.json.
const maxManifest = 4 << 20

// protected returns the writes that make the landing wait for a person.
func (c *candidate) protected(ctx context.Context, tip events.SHA) ([]string, error) {
	paths := config.NewPathSet(config.ProtectedGlobs(&c.policy))
	if err := c.addGitPrograms(ctx, paths, tip); err != nil {
		return nil, err
	}
	links, err := c.links(ctx, c.base, tip)
	if err != nil {
		return nil, err
	}
	manifests := config.NewPathSet([]string{"**/" + config.NPMManifest})
	paths.FollowSymlinks(links)
	manifests.FollowSymlinks(links)
	read := func(entry gitexec.Entry) []byte {
		if entry.SHA == "" {
			return nil
		}
		content, err := c.Repo.ReadBlob(ctx, entry.SHA, maxManifest)
		if err != nil {
			return []byte(err.Error()) // What cannot be read counts as changed.
		}
		return content
	}
	redirects := func(entry gitexec.Entry) bool {
		return entry.Mode == gitexec.ModeSymlink || entry.Mode == gitexec.ModeSubmodule
	}
	return pathsOf(c.changes, func(change gitexec.Change) bool {
		redirected := redirects(change.Old) || redirects(change.New)
		return paths.Has(change.Path, redirected) ||
			manifests.Has(change.Path, redirected) && config.ScriptsChanged(config.NPMManifest, read(change.Old), read(change.New))
	}), nil
}

// links returns the symbolic links of some commits.
func (c *candidate) links(ctx context.Context, commits ...events.SHA) (all []config.Symlink, _ error) {
	for _, commit := range slices.Compact(commits) {
		links, err := c.Repo.Links(ctx, commit)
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
func (c *candidate) addGitPrograms(ctx context.Context, paths *config.PathSet, tip events.SHA) error {
	programs, err := c.Repo.Programs(ctx, tip)
	if err != nil {
		return err
	}
	for _, name := range config.HookManagerFiles() {
		content, err := c.Repo.ReadFile(ctx, tip, name, maxManifest)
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
	view := c.Repo.CheckoutView()
	for _, name := range programs.Files {
		for _, way := range view.Follow(name) {
			paths.AddFile(config.Symlink(way))
		}
	}
	for _, name := range programs.Folders {
		for _, way := range view.Follow(name) {
			paths.AddFolder(config.Symlink(way))
		}
	}
	return nil
}

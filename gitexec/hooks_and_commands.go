package gitexec

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxHook is how much of a hook's text is read.
const maxHook = 256 << 10

// Programs lists the files and commands that decide what the operator's own git runs. Resolve its paths with
// CheckoutView.Follow.
type Programs struct {
	// Files are config files and hooks, and Folders the folders of hooks. They need not exist.
	Files, Folders []string
	Scripts        []Script
}

// A Script is a hook, or a command in git's config. Git starts it at the top of a checkout.
type Script struct {
	Text string
	Dirs []string // the folders in which it may find other files relative to its own path
}

// commandKeys are the config keys whose values git runs as commands during ordinary use. A star stands for any name.
var commandKeys = []string{
	"hook.*.command", "filter.*.clean", "filter.*.smudge", "filter.*.process", "merge.*.driver", "diff.*.command", "diff.*.textconv",
	"diff.external", "core.fsmonitor", "core.sshcommand", "core.askpass", "core.editor", "core.pager", "sequence.editor",
	"credential.helper", "credential.*.helper", "gpg.program", "gpg.*.program", "trailer.*.cmd", "trailer.*.command", "interactive.difffilter",
}

func (s setting) isCommand() bool {
	return slices.ContainsFunc(commandKeys, func(key string) bool {
		section, name, named := strings.Cut(key, ".*.")
		return key == s.key || named && s.is(section, name)
	})
}

// Programs returns what git would run in any of the operator's checkouts, either now or once they are at commit.
func (r *Repo) Programs(ctx context.Context, commit events.SHA) (Programs, error) {
	scan, err := r.scanConfig(ctx)
	if err != nil {
		return Programs{}, err
	}
	found := Programs{Files: slices.Sorted(maps.Keys(scan.files))}
	folders := []string{filepath.Join(r.CommonDir, "hooks")}
	for _, entry := range scan.settings {
		switch {
		case entry.isCommand():
			found.Scripts = append(found.Scripts, Script{Text: strings.TrimPrefix(entry.value, "!")})
		case entry.key == "core.hookspath" && entry.value != "" && entry.value != os.DevNull:
			folders = appendOnce(folders, entry.value)
			// Husky's layout: the hooks in _ run those in its parent.
			if dir, last := path.Split(path.Clean(entry.value)); last == "_" && dir != "" {
				folders = appendOnce(folders, dir)
			}
		}
	}
	view := r.CheckoutView()
	for _, folder := range folders {
		for _, dir := range view.absolutePaths(folder) {
			if err := r.addHooks(ctx, &found, view, dir, commit); err != nil {
				return Programs{}, err
			}
		}
	}
	return found, nil
}

// addHooks adds a folder of hooks to found. Files in it that are not named after a hook event are added too, since a
// hook may run everything in a folder such as pre-commit.d.
func (r *Repo) addHooks(ctx context.Context, found *Programs, view CheckoutView, dir string, commit events.SHA) error {
	var hooks []string
	for _, event := range hookEvents {
		hooks = append(hooks, dir+"/"+event)
	}
	if real, link := view.follow(dir); real != "" && link.Target != "." {
		found.Folders = append(found.Folders, dir)
		const mostLevels = 2
		_ = fs.WalkDir(os.DirFS(real), ".", func(name string, entry fs.DirEntry, _ error) error {
			switch {
			case entry == nil: // there is no such folder
			case entry.IsDir() && strings.Count(name, "/")+1 >= mostLevels:
				return fs.SkipDir
			case entry.Type() == fs.ModeSymlink:
				found.Folders = append(found.Folders, dir+"/"+name)
				fallthrough
			case !entry.IsDir() && !strings.HasSuffix(name, ".sample"):
				hooks = appendOnce(hooks, dir+"/"+name)
			}
			return nil
		})
	}
	found.Files = append(found.Files, hooks...)
	for _, hook := range hooks {
		real, link := view.follow(hook)
		texts := []string{readRegular(real, maxHook)}
		if link.Target != "" {
			committed, err := r.ReadFile(ctx, commit, link.Target, maxHook)
			if err != nil && !errors.IsAny(err, ErrNotFound, ErrTooLarge) {
				return err
			}
			texts = appendOnce(texts, string(committed))
		}
		for _, text := range texts {
			if text != "" {
				found.Scripts = append(found.Scripts, Script{text, appendOnce([]string{path.Dir(hook)}, path.Dir(real))})
			}
		}
	}
	return nil
}

package gitexec

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	commitMsg = "commit-msg"
	// MessageFile is where, in a copy, a hook finds the message to check.
	MessageFile = ".git/COMMIT_EDITMSG"
	// maxHookFiles bounds the files that are taken from a folder of hooks.
	maxHookFiles = 200
)

// A CommitHook is what checks the repository's commit messages, in a form that can be run in a copy. The zero value is
// no hook.
type CommitHook struct {
	// Name says where it is, for a message.
	Name string
	// Commands are lines for a shell, each of which takes the message's file as one more argument.
	Commands []string
	// Files are the operator's that those need, and that a copy may lack.
	Files []HookFile
}

// A HookFile is a file or a link to put into a copy, at a path from its top.
type HookFile struct {
	Path    string
	Content []byte
	// Link, if set, is its target: a file of the copy, from the top, or an absolute path.
	Link string
}

// Exists reports whether there is a hook.
func (h CommitHook) Exists() bool { return len(h.Commands) > 0 }

// Command returns the line for a shell that runs the hook on MessageFile.
func (h CommitHook) Command() string {
	return strings.Join(h.Commands, " "+MessageFile+" && ") + " " + MessageFile
}

// CommitHook returns the commit-msg hook that `git commit` would run in the operator's checkout. If none is installed
// there, it returns the one that commit holds for a team to install.
func (r *Repo) CommitHook(ctx context.Context, commit events.SHA) (hook CommitHook, err error) {
	scan, err := r.scanConfig(ctx)
	if err != nil {
		return hook, err
	}
	// The scan has values that are not in force, but saves a process where hooks are not mentioned.
	config := scan.withoutHostHooksPath()
	if len(config.only("core.hookspath", "hook.")) > 0 {
		if config, err = r.readSettings(ctx); err != nil {
			return hook, err
		}
		config = config.withoutHostHooksPath()
	}
	for _, entry := range config {
		name := strings.TrimSuffix(entry.key, "event")
		if command := config.get(name + "command"); entry.is("hook", "event") && entry.value == commitMsg && command != "" && config.get(name+"enabled") != "false" {
			hook.Name, hook.Commands = name+"command", append(hook.Commands, command)
		}
	}
	folder := config.get("core.hookspath")
	if folder == os.DevNull {
		return hook, nil
	}
	if r.addInstalledHook(&hook, absolute(r.Root, cmp.Or(expandPath(folder), filepath.Join(r.CommonDir, "hooks")))); hook.Exists() {
		return hook, nil
	}
	return r.committedHook(ctx, commit, folder)
}

// addInstalledHook adds the hook in a folder, if there is one, with the files beside it that it needs.
func (r *Repo) addInstalledHook(hook *CommitHook, folder string) {
	info, err := os.Stat(filepath.Join(folder, commitMsg))
	// Husky's _ has a script for every event, which does nothing unless the folder above has one too.
	if err != nil || info.Mode()&0o111 == 0 || filepath.Base(folder) == "_" && !exists(filepath.Join(folder, "..", commitMsg)) {
		return
	}
	inCopy, inCheckout := r.pathInCheckout(folder)
	if hook.Name = path.Join(inCopy, commitMsg); !inCheckout {
		inCopy, hook.Name = ".git/hooks", strings.TrimPrefix(filepath.Join(folder, commitMsg), r.Root+"/")
	}
	hook.Commands = append(hook.Commands, shellQuote("./"+path.Join(inCopy, commitMsg)))
	// The folder's other files may hold secrets, so only those are taken that one which is taken mentions.
	var taken, others []string
	for _, pattern := range []string{"*", "*/*"} {
		names, _ := fs.Glob(os.DirFS(folder), pattern)
		for _, name := range names[:min(len(names), maxHookFiles)] {
			if event, _, _ := strings.Cut(name, "."); event == commitMsg && !strings.HasSuffix(name, ".sample") {
				taken = append(taken, name)
			} else if !slices.Contains(hookEvents, event) {
				others = append(others, name)
			}
		}
	}
	for i := 0; i < len(taken); i++ {
		file, ok := r.readHookFile(filepath.Join(folder, taken[i]))
		if !ok {
			continue
		}
		file.Path = path.Join(inCopy, taken[i])
		hook.Files = append(hook.Files, file)
		words := strings.FieldsFunc(string(file.Content), func(r rune) bool { return strings.ContainsRune("/\"'`;()= \t\r\n", r) })
		for _, name := range others {
			if slices.Contains(words, path.Base(name)) {
				taken = appendOnce(taken, name)
			}
		}
	}
}

// readHookFile reads a regular file. One that is a link into the checkout, or is too large, stays a link.
func (r *Repo) readHookFile(name string) (file HookFile, ok bool) {
	real, err := filepath.EvalSymlinks(name)
	if err != nil {
		return file, false
	}
	info, err := os.Stat(real)
	if err != nil || !info.Mode().IsRegular() {
		return file, false
	}
	inCopy, inCheckout := r.pathInCheckout(real)
	switch {
	case inCheckout && lstat(name).Mode.Type() == fs.ModeSymlink:
		file.Link = inCopy
	case info.Size() > maxHook:
		file.Link = real
	default:
		file.Content = []byte(readRegular(real, maxHook))
	}
	return file, true
}

// pathInCheckout returns an absolute path from the top of the checkout, or false if it is not among its files.
func (r *Repo) pathInCheckout(name string) (string, bool) {
	relative, err := filepath.Rel(r.Root, name)
	return relative, err == nil && filepath.IsLocal(relative) && relative != ".git" && !strings.HasPrefix(relative, ".git/")
}

// committedHook returns the hook that a commit has in the folder that core.hooksPath names, or in a usual one.
func (r *Repo) committedHook(ctx context.Context, commit events.SHA, configured string) (CommitHook, error) {
	folders := []string{".husky", ".githooks"}
	if configured != "" && filepath.IsLocal(configured) {
		folders = []string{strings.TrimSuffix(path.Clean(configured), "/_")}
	}
	for _, folder := range folders {
		name := path.Join(folder, commitMsg)
		entry, err := r.entryAt(ctx, commit, name)
		switch {
		case err != nil:
			return CommitHook{}, err
		case path.Base(folder) == ".husky" && entry.isFile():
			// Before its version 9, a hook of Husky's starts by reading a file that `husky install` writes.
			return CommitHook{
				Name: name, Commands: []string{`PATH="node_modules/.bin:$PATH" sh -e ` + shellQuote(name)}, Files: []HookFile{{Path: folder + "/_/husky.sh"}},
			}, nil
		case entry.Mode == ModeExecutable || entry.Mode == ModeSymlink:
			return CommitHook{Name: name, Commands: []string{shellQuote("./" + name)}}, nil
		}
	}
	return CommitHook{}, nil
}

// InstallHook writes a message to MessageFile, and adds those of the hook's files that the copy lacks.
func (c *Copy) InstallHook(hook CommitHook, message string) error {
	// The project's set-up has run in the copy, so no link may be followed out of it.
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = root.Close() }()
	for _, name := range []string{".git/hooks", MessageFile} {
		if err := root.RemoveAll(name); err != nil {
			return errors.WithStack(err)
		}
	}
	for _, file := range hook.Files {
		if _, err := root.Lstat(file.Path); err == nil {
			continue
		}
		if err = root.MkdirAll(path.Dir(file.Path), 0o777); err == nil && file.Link != "" {
			err = root.Symlink(absolute(c.Dir, file.Link), file.Path)
		} else if err == nil {
			err = root.WriteFile(file.Path, file.Content, 0o777)
		}
		if err != nil {
			return errors.Wrap(err, "put the commit-msg hook into a working copy")
		}
	}
	return errors.WithStack(root.WriteFile(MessageFile, []byte(message), 0o666))
}

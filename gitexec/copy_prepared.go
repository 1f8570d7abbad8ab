package gitexec

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// Prepared is a copy as its set-up command has left it. The copy can be given another tree and keep what was installed.
type Prepared struct {
	copy *Copy
	// files and temp list everything in the working tree and in the temporary folder, apart from the kept folders.
	files, temp map[string]fileStat
}

// Prepared records the copy as it is now.
func (c *Copy) Prepared() (*Prepared, error) {
	p := &Prepared{copy: c, files: map[string]fileStat{}, temp: map[string]fileStat{}}
	list := func(into map[string]fileStat) visitor {
		return func(name string, s fileStat) (bool, error) {
			into[name] = s
			return s.Mode.IsDir() && !c.isKept(name), nil
		}
	}
	return p, errors.Join(walk(c.Dir, "", list(p.files)), walk(c.Temp, "", list(p.temp)))
}

// Switch removes what commands have added since the set-up, and changes only the files in which a checkout differs from
// the last one. It reports false if that would not be exact: a command has changed another file, or the set-up one of
// those. The copy must then be Reset.
func (p *Prepared) Switch(ctx context.Context, to Checkout) (done bool, err error) {
	c := p.copy
	head, err := c.repo.Commit(ctx, to.Head)
	if err != nil {
		return false, err
	}
	want, err := c.repo.loadTreeOf(ctx, cmp.Or(to.Tree, head.Tree))
	if err != nil {
		return false, err
	}
	to.Tree = want.sha
	err = c.withRecord(ctx, func(inv invocation, before resetRecord) error {
		if intact, err := p.removeAdded(); !intact || err != nil {
			return err
		}
		changes, err := c.repo.Changes(ctx, before.Tree, to.Tree)
		if err != nil || want.attributes != before.Attributes || !p.canChange(changes) {
			return err
		}
		after := before
		after.Checkout, c.head, c.parent = to, head.SHA, head.firstParent()
		if err := overwrite(c.recordPath(), "?"); err != nil {
			return err
		}
		if done, err = p.switchGit(ctx, before, after); !done || err != nil {
			return err
		}
		if err := p.change(ctx, inv, changes, want); err != nil {
			return err
		}
		return c.writeRecord(after)
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil // The copy has been deleted.
	}
	return done, errors.Wrapf(err, "check out %s in %s", to.Tree.Short(), c.Dir)
}

// removeAdded removes every name that was not recorded, and reports whether the working tree is then as it was. The
// change time is not compared, since a package manager's hard links share it with other copies.
func (p *Prepared) removeAdded() (intact bool, _ error) {
	c, same := p.copy, 0
	clean := func(dir string, recorded map[string]fileStat, see func(name string, was, now fileStat)) error {
		return walk(dir, "", func(name string, now fileStat) (bool, error) {
			was, known := recorded[name]
			if !known && !c.isKept(name) {
				return false, removeAll(filepath.Join(dir, name))
			}
			see(name, was, now)
			return now.Mode.IsDir() && !c.isKept(name), nil
		})
	}
	err := errors.Join(clean(c.Temp, p.temp, func(string, fileStat, fileStat) {}), clean(c.Dir, p.files, func(name string, was, now fileStat) {
		if was.Changed = now.Changed; was == now || was.Mode == now.Mode && (now.Mode.IsDir() || name == ".git/index") {
			same++
		}
	}))
	return same == len(p.files), err
}

// canChange reports whether each of the files is as git wrote it, or else absent, and is behind no link.
func (p *Prepared) canChange(changes []Change) bool {
	return !slices.ContainsFunc(changes, func(change Change) bool {
		s, exists := p.files[change.Path]
		if change.New.Mode == ModeSubmodule || p.copy.isKept(change.Path) || !p.inRealFolders(change.Path) {
			return true
		}
		return exists != (change.Old.Mode != "") || exists && !p.copy.fileMatches(change.Path, s, change.Old)
	})
}

// inRealFolders reports whether every name above a path is a folder or is absent.
func (p *Prepared) inRealFolders(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if s, exists := p.files[dir]; exists && !s.Mode.IsDir() {
			return false
		}
	}
	return true
}

func (p *Prepared) change(ctx context.Context, inv invocation, changes []Change, want *treeNode) error {
	var written []Change
	for _, change := range changes {
		// Python trusts bytecode whose source has the same size and was written in the same second.
		bytecode := path.Join(path.Dir(change.Path), "__pycache__")
		if p.files[bytecode].Mode.IsDir() && want.hasRoomFor(bytecode) {
			maps.DeleteFunc(p.files, func(name string, _ fileStat) bool { return name == bytecode || path.Dir(name) == bytecode })
			if err := removeAll(p.copy.path(bytecode)); err != nil {
				return err
			}
		}
		if err := p.remove(change.Path); err != nil {
			return err
		}
		if change.New.Mode != "" {
			written = append(written, change)
		}
	}
	err := p.copy.writeMissing(ctx, inv, written, nil)
	for _, change := range written {
		p.record(change.Path)
	}
	return err
}

// switchGit rewrites those files of .git in which two checkouts differ. It leaves the rest as the set-up has made it.
func (p *Prepared) switchGit(ctx context.Context, before, after resetRecord) (done bool, _ error) {
	old, err := p.copy.agentGitFiles(ctx, before)
	if err != nil {
		return false, err
	}
	files, err := p.copy.agentGitFiles(ctx, after)
	if err != nil {
		return false, err
	}
	either := maps.Clone(old)
	maps.Copy(either, files)
	for file := range either {
		name := path.Join(".git", file)
		content, wanted := files[file]
		if was, had := old[file]; had == wanted && was == content && file != "index" {
			continue
		}
		if s, exists := p.files[name]; !p.inRealFolders(name) || exists && !s.Mode.IsRegular() {
			return false, nil
		}
		if !wanted {
			err = p.remove(name)
		} else if err = overwrite(p.copy.path(name), content); err == nil {
			p.record(name)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// remove removes a file and, outside .git, the folders that this leaves empty.
func (p *Prepared) remove(name string) error {
	if err := os.Remove(p.copy.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.WithStack(err)
	}
	delete(p.files, name)
	for dir := path.Dir(name); dir != "." && !strings.HasPrefix(name, ".git/") && os.Remove(p.copy.path(dir)) == nil; dir = path.Dir(dir) {
		delete(p.files, dir)
	}
	return nil
}

// record notes a file that has been written, and the folders above it.
func (p *Prepared) record(name string) {
	for ; name != "."; name = path.Dir(name) {
		p.files[name] = lstat(p.copy.path(name))
	}
}

package notify

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"landfall/internal/proc"
)

// A Workdir is where the command runs. The command has all the operator's authority, and a
// checkout holds whatever agents have landed. So it runs in a folder that has, of the
// repository, only the files that no agent can change without a person's approval (P8).
type Workdir struct {
	Dir string
	Env []string
}

// Populate copies a checkout's files that match the protected globs, in place of any earlier copies.
// What the command itself has written there under other names stays.
func (s Workdir) Populate(checkout string, protected []string) error {
	checkout = proc.RealPath(checkout)
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return errors.WithStack(err)
	}
	if err := eachFile(s.Dir, protected, func(name string) error { return os.RemoveAll(filepath.Join(s.Dir, name)) }); err != nil {
		return err
	}
	return eachFile(checkout, protected, func(name string) error {
		// A link counts only if what it leads to is protected too.
		source := proc.RealPath(filepath.Join(checkout, name))
		target, inside := strings.CutPrefix(source, checkout+"/")
		if !inside || !slices.ContainsFunc(protected, func(glob string) bool { return doublestar.MatchUnvalidated(glob, target) }) {
			return nil
		}
		return copyFile(source, filepath.Join(s.Dir, name))
	})
}

func eachFile(dir string, globs []string, visit func(name string) error) error {
	for _, glob := range globs {
		err := doublestar.GlobWalk(os.DirFS(dir), glob, func(name string, _ fs.DirEntry) error {
			if strings.HasPrefix(name, ".git/") {
				return nil
			}
			return visit(name)
		}, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		if err != nil {
			return errors.Wrap(err, "copy the protected files for the command")
		}
	}
	return nil
}

// copyFile passes over what is not a regular file, such as a link that leads nowhere.
func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := os.ReadFile(from)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o700)
	}
	if err == nil {
		err = os.WriteFile(to, content, info.Mode().Perm()|0o600)
	}
	return err
}

// CheckCommand refuses a command that goes round the stage, by naming a checkout in full.
func (s Workdir) CheckCommand(command string, checkouts []string) error {
	for _, path := range s.pathsIn(command) {
		if slices.ContainsFunc(checkouts, func(root string) bool { return proc.Within(proc.RealPath(path), proc.RealPath(root)) }) {
			return errors.Newf("notifications.command names %s, where agents' work lands, and would run that as you: "+
				"write the path relative to the repository's root, and start `landfall drive` again", path)
		}
	}
	return nil
}

// pathsIn returns the absolute paths in a command, but for those that it only writes, or gives to programs that run nothing from them.
func (s Workdir) pathsIn(command string) (paths []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return nil // The shell cannot run it either.
	}
	var harmless []*syntax.Word
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Redirect:
			if n.Op == syntax.RdrOut || n.Op == syntax.AppOut {
				harmless = append(harmless, n.Word)
			}
		case *syntax.CallExpr:
			if len(n.Args) > 0 && slices.Contains([]string{"landfall", "git", "tee"}, filepath.Base(n.Args[0].Lit())) {
				harmless = append(harmless, n.Args[1:]...)
			}
		case *syntax.Word:
			// A word that only a run can tell stays empty. The commands inside it are walked all the same.
			text, _ := expand.Literal(&expand.Config{Env: expand.ListEnviron(s.Env...)}, n)
			if !slices.Contains(harmless, n) {
				paths = append(append(paths, text), strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\n=:;'\"", c) })...)
			}
		}
		return true
	})
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

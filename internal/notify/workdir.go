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

	"landfall/internal/proc/confine"
)

// A Workdir is the folder in which notifications.command runs. The command runs unconfined, as the operator, so it must
// not run in a checkout, which holds whatever agents have landed. Of the repository's files, this folder has only the
// protected ones, which no agent can change without a person's approval.
type Workdir struct {
	Dir string
	Env []string
}

// Populate copies a checkout's files that match the protected globs, in place of any earlier copies.
// What the command itself has written there under other names stays.
func (w Workdir) Populate(checkout string, protected []string) error {
	checkout = confine.RealPath(checkout)
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return errors.WithStack(err)
	}
	if err := eachFile(w.Dir, protected, func(name string) error { return os.RemoveAll(filepath.Join(w.Dir, name)) }); err != nil {
		return err
	}
	return eachFile(checkout, protected, func(name string) error {
		// A link counts only if what it leads to is protected too.
		source := confine.RealPath(filepath.Join(checkout, name))
		target, inside := strings.CutPrefix(source, checkout+"/")
		if !inside || !slices.ContainsFunc(protected, func(glob string) bool { return doublestar.MatchUnvalidated(glob, target) }) {
			return nil
		}
		return copyFile(source, filepath.Join(w.Dir, name))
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

// copyFile copies a regular file, and skips anything else, such as a broken symbolic link.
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

// CheckCommand refuses a command that bypasses the Workdir by naming an absolute path inside a checkout.
func (w Workdir) CheckCommand(command string, checkouts []string) error {
	for _, path := range w.pathsIn(command) {
		if slices.ContainsFunc(checkouts, func(root string) bool { return confine.Within(confine.RealPath(path), confine.RealPath(root)) }) {
			return errors.Newf("notifications.command names %s, which agents can change, and would run it with your permissions: "+
				"write the path relative to the repository's root, and start `landfall drive` again", path)
		}
	}
	return nil
}

// pathsIn returns the absolute paths in a command. It omits the targets of output redirections, and the arguments of
// programs that do not execute the files that they are given.
func (w Workdir) pathsIn(command string) (paths []string) {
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
			// A word whose value is only known at run time expands to "". Any commands inside it are still walked.
			text, _ := expand.Literal(&expand.Config{Env: expand.ListEnviron(w.Env...)}, n)
			if !slices.Contains(harmless, n) {
				paths = append(append(paths, text), strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\n=:;'\"", c) })...)
			}
		}
		return true
	})
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

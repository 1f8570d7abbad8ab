package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A testFolder is a folder in which confined commands are run.
type testFolder struct {
	*testing.T
	runner  *Runner
	root    string
	confine *Confinement
}

func newTestFolder(t *testing.T, files ...string) *testFolder {
	s := &testFolder{T: t, runner: newRunner(t), root: t.TempDir()}
	s.create(files...)
	return s
}

func (s *testFolder) create(files ...string) {
	for _, path := range s.paths(files...) {
		require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(s, os.WriteFile(path, []byte("text\n"), 0o600))
	}
}

func (s *testFolder) paths(names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(s.root, name)
	}
	return paths
}

func (s *testFolder) try(script string) (string, Result) {
	return output(s, s.runner, Spec{Args: Shell(script), Dir: s.root, Confine: s.confine})
}

func (s *testFolder) allows(scripts ...string) {
	s.Helper()
	for _, script := range scripts {
		out, result := s.try(script)
		assert.Zero(s, result.Code, "%s: %s", script, out)
	}
}

// denies also checks the message, so that a mistyped script does not pass.
func (s *testFolder) denies(scripts ...string) {
	s.Helper()
	for _, script := range scripts {
		out, result := s.try(script)
		assert.NotZero(s, result.Code, script)
		assert.Regexp(s, "(?i)permission denied|not permitted|cross-device", out, script)
	}
}

func TestConfinement(t *testing.T) {
	s := newTestFolder(t, "plain/f", "open/f", "single", "secret", "hide/f", "hide/read/f", "hide/read/hide/f", "hide/mine/f", "hide/theirs/f")
	require.NoError(t, os.Symlink("hide", s.root+"/link"))
	s.confine = &Confinement{
		Write: s.paths("open", "single", "hide/mine", "missing"),
		Read:  s.paths("hide/read", "open"),
		Hide:  s.paths("hide", "secret", "hide/read/hide", "absent/below"),
	}
	s.allows("cat plain/f hide/read/f hide/mine/f", "ls . / >/dev/null", "echo >single", "echo >/dev/stderr",
		"mkdir open/d && echo >open/d/f && mv open/d/f hide/mine/g && ln hide/mine/g open/g && rm -r open/d",
		"printf '#!/bin/sh' >open/x && chmod +x open/x && open/x", "head -c1 /dev/urandom")
	s.denies("echo >plain/f", "echo >>plain/f", "echo >plain/new", "echo >new", "rm -f plain/f", "mv plain/f open/", "mkdir plain/d",
		"cat secret", "cat hide/f", "cat hide/theirs/f", "cat hide/read/hide/f", "echo >hide/read/f", "cat hide/mine/../f",
		"cat link/f", "ln -s ../secret open/s && cat open/s", "ln secret open/h", "ln plain/f open/h", "mv hide moved")

	s.confine = nil
	s.allows("cat secret && echo >plain/f")
}

func TestHidingFollowsLinks(t *testing.T) {
	s := newTestFolder(t, "dotfiles/ssh/key", "dotfiles/other")
	require.NoError(t, os.Symlink("dotfiles/ssh", s.root+"/.ssh"))
	s.confine = &Confinement{Hide: s.paths(".ssh")}
	s.denies("cat .ssh/key", "cat dotfiles/ssh/key")
	s.allows("cat dotfiles/other")
}

func TestHideWinsInsideWrite(t *testing.T) {
	s := newTestFolder(t, "home/key", "home/work/f")
	s.confine = &Confinement{Write: s.paths("home"), Hide: s.paths("home/key")}
	s.allows("echo >home/work/new")
	s.denies("cat home/key", "echo >home/key", "rm -f home/key", "mv home/key home/work/")
}

func TestALinkLeftByOneCommandGivesTheNextNoAccess(t *testing.T) {
	s := newTestFolder(t, "copy/tmp/f", "hide/f")
	s.confine = &Confinement{Write: s.paths("copy", "copy/tmp"), Hide: s.paths("hide")}
	s.allows("rm -r copy/tmp && ln -s ../hide copy/tmp")
	s.denies("cat hide/f", "echo >copy/tmp/f")
}

func TestConfinementFollowsChangesBetweenRuns(t *testing.T) {
	s := newTestFolder(t, "settings", "key.new", "tmp/f")
	s.confine = &Confinement{Write: s.paths("tmp"), Hide: s.paths("key")}
	s.allows("cat settings key.new")

	require.NoError(t, os.RemoveAll(s.root+"/tmp"))
	s.create("later/f", "settings.new", "tmp/f")
	require.NoError(t, os.Rename(s.root+"/settings.new", s.root+"/settings"))
	s.allows("cat later/f settings", "echo >tmp/new")

	require.NoError(t, os.Rename(s.root+"/key.new", s.root+"/key"))
	s.denies("cat key")
}

func TestHidingInACrowdedFolder(t *testing.T) {
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprint("entry-", i)
	}
	s := newTestFolder(t, names...)
	s.confine = &Confinement{Hide: s.paths(names[0])}
	s.allows("cat " + strings.Join(names[1:], " "))
	s.denies("cat " + names[0])
}

func TestRelativePathsAreRefused(t *testing.T) {
	_, err := newRunner(t).Run(t.Context(), Spec{Args: Shell("true"), Confine: &Confinement{Hide: []string{"secret"}}})
	require.ErrorContains(t, err, `"secret" is not an absolute path`)
}

func TestProbe(t *testing.T) {
	s := newTestFolder(t, "open/f", "plain", "secret")
	require.NoError(t, s.runner.ProbeConfinement(t.Context()))
	require.EqualError(t, s.runner.probe(t.Context(), s.root, nil), "a forbidden write succeeded; a hidden file could be read")
	require.EqualError(t, s.runner.probe(t.Context(), s.root, &Confinement{Hide: []string{s.root}}),
		"an allowed write failed; an allowed read failed")
}

func BenchmarkProbe(b *testing.B) {
	r := newRunner(b)
	for b.Loop() {
		require.NoError(b, r.ProbeConfinement(b.Context()))
	}
}

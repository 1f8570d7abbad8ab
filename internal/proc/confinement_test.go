package proc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/proc/confine"
)

// A testFolder is a folder in which confined commands are run.
type testFolder struct {
	*testing.T
	runner *Runner
	root   string
	rules  *confine.Rules
	// tmp is the commands' own /tmp, if they have namespaces.
	tmp string
}

func newTestFolder(t *testing.T, files ...string) *testFolder {
	s := &testFolder{T: t, runner: newRunner(t), root: confine.RealPath(t.TempDir())}
	s.create(files...)
	return s
}

var hasNamespaces = sync.OnceValue(func() bool {
	r := NewRunner()
	defer r.Close()
	support, _ := r.ProbeConfinement(context.Background())
	return support.NoNamespaces == nil
})

// eachWay runs a test of the rules for files with Landlock alone and, on a machine that has them, with namespaces too.
func eachWay(t *testing.T, files []string, test func(*testFolder)) {
	t.Run("plain", func(t *testing.T) { test(newTestFolder(t, files...)) })
	if hasNamespaces() {
		t.Run("namespaces", func(t *testing.T) {
			s := newTestFolder(t, files...)
			s.tmp = t.TempDir()
			test(s)
		})
	}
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

// confine sets the rules, with the test's folder and the test binary readable.
func (s *testFolder) confine(rules confine.Rules) {
	binary, err := os.Executable()
	require.NoError(s, err)
	rules.Read, rules.Tmp = append(rules.Read, s.root, binary), s.tmp
	s.rules = &rules
}

func (s *testFolder) try(script string) (string, Result) {
	return output(s, s.runner, Spec{Args: Shell(script), Dir: s.root, Confine: s.rules})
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
	reasons := "(?i)permission denied|not permitted|cross-device"
	if s.tmp != "" {
		reasons += "|no such file|nonexistent|read-only|busy"
	}
	for _, script := range scripts {
		out, result := s.try(script)
		assert.NotZero(s, result.Code, script)
		assert.Regexp(s, reasons, out, script)
	}
}

func TestConfinement(t *testing.T) {
	files := []string{"plain/f", "open/f", "single", "secret", "hide/f", "hide/read/f", "hide/read/hide/f", "hide/mine/f", "hide/theirs/f"}
	eachWay(t, files, func(s *testFolder) {
		require.NoError(s, os.Symlink("hide", s.root+"/link"))
		s.confine(confine.Rules{
			Write: s.paths("open", "single", "hide/mine", "missing"),
			Read:  s.paths("hide/read", "open"),
			Hide:  s.paths("hide", "secret", "hide/read/hide", "absent/below"),
		})
		s.allows("cat plain/f hide/read/f hide/mine/f", "ls . / >/dev/null", "echo >single", "echo >/dev/stderr",
			"mkdir open/d && echo >open/d/f && mv open/d/f hide/mine/g && ln hide/mine/g hide/mine/h && rm -r open/d",
			"printf '#!/bin/sh' >open/x && chmod +x open/x && open/x", "head -c1 /dev/urandom")
		s.denies("echo >plain/f", "echo >>plain/f", "echo >plain/new", "echo >new", "rm -f plain/f", "mv plain/f open/", "mkdir plain/d",
			"cat secret", "echo >secret", "cat hide/f", "echo >hide/new", "cat hide/theirs/f", "cat hide/read/hide/f", "echo >hide/read/f",
			"cat hide/mine/../f", "cat link/f", "ln -s ../secret open/s && cat open/s", "ln secret open/h", "ln plain/f open/h", "mv hide moved")

		s.rules = nil
		s.allows("cat secret && echo >plain/f")
	})
}

func TestWhatNoRuleNamesIsHidden(t *testing.T) {
	eachWay(t, nil, func(s *testFolder) {
		other := newTestFolder(s.T, "f")
		source, err := filepath.Abs("spec.go")
		require.NoError(s, err)
		s.confine(confine.Rules{})
		s.denies("cat "+other.root+"/f", "cat "+source)
		s.allows("cat /etc/passwd /bin/sh >/dev/null")
	})
}

func TestAllowedPathsKeepTheLinksThatLeadToThem(t *testing.T) {
	eachWay(t, []string{"home/versions/2/tool", "home/secret"}, func(s *testFolder) {
		require.NoError(s, os.Symlink("versions/2", s.root+"/home/latest"))
		require.NoError(s, os.Symlink(s.root+"/home/latest/tool", s.root+"/home/tool"))
		s.confine(confine.Rules{Read: s.paths("home/tool"), Hide: s.paths("home")})
		s.allows("cat home/tool")
		s.denies("cat home/secret")
	})
}

func TestHidingFollowsLinks(t *testing.T) {
	eachWay(t, []string{"dotfiles/ssh/key", "dotfiles/other"}, func(s *testFolder) {
		require.NoError(s, os.Symlink("dotfiles/ssh", s.root+"/.ssh"))
		s.confine(confine.Rules{Hide: s.paths(".ssh")})
		s.denies("cat .ssh/key", "cat dotfiles/ssh/key")
		s.allows("cat dotfiles/other")
	})
}

func TestHideWinsInsideWrite(t *testing.T) {
	eachWay(t, []string{"home/key", "home/work/f"}, func(s *testFolder) {
		s.confine(confine.Rules{Write: s.paths("home"), Hide: s.paths("home/key")})
		s.allows("echo >home/work/new")
		s.denies("cat home/key", "echo >home/key", "rm -f home/key", "mv home/key home/work/")
	})
}

func TestALinkLeftByOneCommandGivesTheNextNoAccess(t *testing.T) {
	eachWay(t, []string{"copy/tmp/f", "hide/f"}, func(s *testFolder) {
		s.confine(confine.Rules{Write: s.paths("copy", "copy/tmp"), Hide: s.paths("hide")})
		s.allows("rm -r copy/tmp && ln -s ../hide copy/tmp")
		s.denies("cat hide/f", "echo >copy/tmp/f")
	})
}

func TestConfinementFollowsChangesBetweenRuns(t *testing.T) {
	eachWay(t, []string{"settings", "key.new", "tmp/f"}, func(s *testFolder) {
		s.confine(confine.Rules{Write: s.paths("tmp"), Hide: s.paths("key")})
		s.allows("cat settings key.new")

		require.NoError(s, os.RemoveAll(s.root+"/tmp"))
		s.create("later/f", "settings.new", "tmp/f")
		require.NoError(s, os.Rename(s.root+"/settings.new", s.root+"/settings"))
		s.allows("cat later/f settings", "echo >tmp/new")

		require.NoError(s, os.Rename(s.root+"/key.new", s.root+"/key"))
		s.denies("cat key")
	})
}

func TestHidingInACrowdedFolder(t *testing.T) {
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprint("entry-", i)
	}
	eachWay(t, names, func(s *testFolder) {
		s.confine(confine.Rules{Hide: s.paths(names[0])})
		s.allows("cat " + strings.Join(names[1:], " "))
		s.denies("cat " + names[0])
	})
}

func TestRelativePathsAreRefused(t *testing.T) {
	_, err := newRunner(t).Run(t.Context(), Spec{Args: Shell("true"), Confine: &confine.Rules{Hide: []string{"secret"}}})
	require.ErrorContains(t, err, `"secret" is not an absolute path`)
}

func TestProbe(t *testing.T) {
	s := newTestFolder(t, "open/f", "plain", "secret")
	_, err := s.runner.ProbeConfinement(t.Context())
	require.NoError(t, err)
	require.EqualError(t, s.runner.probe(t.Context(), s.root, nil), "a forbidden write succeeded; a hidden file could be read")
	require.EqualError(t, s.runner.probe(t.Context(), s.root, &confine.Rules{}), "an allowed write failed; an allowed read failed")
}

func BenchmarkProbe(b *testing.B) {
	r := newRunner(b)
	for b.Loop() {
		_, err := r.ProbeConfinement(b.Context())
		require.NoError(b, err)
	}
}

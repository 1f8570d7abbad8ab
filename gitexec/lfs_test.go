//go:build outside

package gitexec

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestOutsideCopiesHaveLFSFilesAndCollectWorkKeepsNewOnes(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.sh("git lfs install --local; git lfs track '*.bin'; printf one >one.bin; git add -A; git commit -qm lfs")
	c := f.newCopy(PoolOptions{})
	f.reset(c, f.trunkTip())
	assert.Equal(t, "one", shell(t, c.Dir, "git status --porcelain; cat one.bin"))
	shell(t, c.Dir, "printf two >two.bin; git add -A; git commit -qm two; printf three >three.bin")
	work := must(c.CollectWork(t.Context(), CollectOptions{}))
	assert.Contains(t, f.content(work.Head)["three.bin"], "oid sha256:")
	other := f.newCopy(PoolOptions{})
	f.reset(other, work.Head)
	assert.Equal(t, "onetwothree", shell(t, other.Dir, "cat one.bin two.bin three.bin"))
	assert.NoError(t, f.SwapBranch(t.Context(), trunk, f.trunkTip(), work.Head))
	assert.Equal(t, "two", f.sh("git status --porcelain; cat two.bin"))
}

// withLFSStorage returns a repository whose user keeps one LFS store for all repositories, and has committed two versions of a.bin.
func withLFSStorage(t *testing.T) (f *fixture, store string) {
	home := t.TempDir()
	require.NoError(t, writeFiles(home, files{".gitconfig": readOptional(expandPath("~/.gitconfig"))}))
	t.Setenv("HOME", home)
	f, store = newFixture(t, files{"a": "a"}), filepath.Join(home, "store")
	f.sh("git config --global lfs.storage " + store + `; git lfs install --local; git lfs track '*.bin'
		for text in one two; do printf $text >a.bin; git add -A; git commit -qm $text; done`)
	return f, store
}

func TestOutsideACopyReadsEarlierVersionsFromTheUsersLFSStore(t *testing.T) {
	f, store := withLFSStorage(t)
	assert.Subset(t, f.ReadableDirs(), []string{store + "/objects", f.statePath(lfsAlternateDir)})
	c := f.newCopy(PoolOptions{})
	f.reset(c, f.trunkTip())
	assert.Equal(t, "one", shell(t, c.Dir, "git checkout -q HEAD~ -- a.bin; cat a.bin"))
}

func TestOutsideAPushToAFolderBringsTheLFSContents(t *testing.T) {
	for setUp, store := range (files{
		"git remote add origin file://$origin":                                               "lfs",
		"git remote add origin ${origin%.git}; git --git-dir=$origin config lfs.storage own": "own",
		"git remote add origin $origin.absent; git remote set-url --push origin $origin":     "lfs",
	}) {
		f, _ := withLFSStorage(t)
		origin := filepath.Join(t.TempDir(), "origin.git")
		f.sh("origin=" + origin + "; git init -q --bare $origin; " + setUp)
		require.NoError(t, f.Remote("origin").SetRefs(t.Context(), map[Ref]events.SHA{Branch(trunk): f.trunkTip()}), setUp)
		assert.Equal(t, "one\ntwo", shell(t, origin, "grep -rh . "+store+"/objects | sort"), setUp)
	}
}

func TestOutsideAnLFSFileThatTheServerTurnsDownForbidsThePush(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.sh("git lfs install --local; git lfs track '*.bin'; printf one >one.bin; git add -A; git commit -qm one")
	answer := fmt.Sprintf(`{"objects": [{"oid": "%x", "size": 3, "error": {"code": 422, "message": "too large"}}]}`, sha256.Sum256([]byte("one")))
	remote := refusingRemote(t, f, http.StatusOK, answer)
	assert.ErrorIs(t, remote.SetRefs(t.Context(), map[Ref]events.SHA{"refs/landfall/probe": f.trunkTip()}), ErrForbidden)
}

func TestOutsideAnLFSPointerWithoutContentForbidsThePushWhereverTheStoreIs(t *testing.T) {
	for _, setUp := range []string{"store=.git/lfs", "store=" + t.TempDir() + "; git config lfs.storage $store"} {
		f := newFixture(t, files{"a": "a"})
		origin := t.TempDir()
		f.sh("git init -q --bare " + origin + "; git remote add origin file://" + origin)
		f.sh(setUp + "; git lfs install --local; git lfs track '*.bin'; printf one >one.bin; git add -A; git commit -qm one; rm one.bin $store/objects/*/*/*")
		f = openFixture(t, f.Root) // The config is read once.
		err := f.Remote("origin").SetRefs(t.Context(), map[Ref]events.SHA{"refs/landfall/probe": f.trunkTip()})
		assert.ErrorIs(t, err, ErrForbidden, setUp)
		assert.ErrorContains(t, err, "LFS lacks the content of one.bin", setUp)
	}
}

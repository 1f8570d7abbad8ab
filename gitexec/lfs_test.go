//go:build outside

package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutsideCopiesHaveLFSFilesAndHarvestKeepsNewOnes(t *testing.T) {
	f := newFixture(t, files{"a": "a"})
	f.sh("git lfs install --local; git lfs track '*.bin'; printf one >one.bin; git add -A; git commit -qm lfs")
	c := f.newCopy(PoolOptions{})
	f.reset(c, f.trunkTip())
	assert.Equal(t, "one", shell(t, c.Dir, "git status --porcelain; cat one.bin"))
	shell(t, c.Dir, "printf two >two.bin; git add -A; git commit -qm two; printf three >three.bin")
	work := must(c.Harvest(t.Context(), HarvestOptions{}))
	assert.Contains(t, f.content(work.Head)["three.bin"], "oid sha256:")
	other := f.newCopy(PoolOptions{})
	f.reset(other, work.Head)
	assert.Equal(t, "onetwothree", shell(t, other.Dir, "cat one.bin two.bin three.bin"))
	assert.NoError(t, f.Swap(t.Context(), trunk, f.trunkTip(), work.Head))
	assert.Equal(t, "two", f.sh("git status --porcelain; cat two.bin"))
}

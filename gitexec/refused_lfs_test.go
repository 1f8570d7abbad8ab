//go:build outside

package gitexec

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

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

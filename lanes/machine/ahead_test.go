package machine

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/sandbox"
)

func TestTheFirstHandoffFindsABuildThatWasMadeAhead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "target\n"},
		"gate.build = 'mkdir target'", "gate.keep = ['target']", "gate.command = 'test -d target'", "gate.parallel = 1")

	f.PrepareAhead(f.repo.First)
	require.Eventually(t, func() bool {
		copies := f.gateCopies[sandbox.Gate].All()
		if len(copies) == 0 || len(f.gateCopies[sandbox.Reviewer].All()) == 0 {
			return false
		}
		_, err := os.Stat(filepath.Join(copies[0].Dir, "target"))
		return err == nil
	}, time.Minute, time.Millisecond)

	run, output := f.run(Trial{Commit: f.repo.First})
	assert.Equal(t, events.Green, run.Result, output)
}

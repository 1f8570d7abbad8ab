package machine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/sandbox"
	"landfall/lanes/lanestest"
)

func TestTheSetUpRunsAgainOnlyIfItsResultMayBeOutOfDate(t *testing.T) {
	t.Parallel()
	const install = "mkdir -p deps; cp go.mod deps/"
	counter := filepath.Join(t.TempDir(), "runs")
	f := newFixture(t, files{".gitignore": "deps\ngenerated\n", "go.mod": "one"},
		"gate.command = 'cmp go.mod deps/go.mod'", "gate.keep = ['deps']", "sandbox.writable = ['"+filepath.Dir(counter)+"']")
	first := f.repo.First
	newCode, newDependency := f.repo.CommitOn(first, files{"code.go": "x"}), f.repo.CommitOn(first, files{"go.mod": "two"})
	useSetup := func(command string) func() {
		return func() { f.Policy.Gate.Setup = "printf x >>" + counter + "; " + command }
	}
	gateCopy := func() string { return f.gateCopies[sandbox.Gate].All()[0].Dir }

	runs := 0
	for _, step := range []struct {
		name    string
		prepare func()
		commit  events.SHA
		reused  bool
	}{
		{name: "a new copy", prepare: useSetup(install), commit: first},
		{name: "the same commit", commit: first, reused: true},
		{name: "other code", commit: newCode, reused: true},
		{name: "another manifest", commit: newDependency},
		{name: "the first manifest again", commit: first},
		{name: "the kept folder is gone", prepare: func() { require.NoError(t, os.RemoveAll(filepath.Join(gateCopy(), "deps"))) }, commit: first},
		{name: "it was forgotten", prepare: func() { ForgetSetup(f.gateCopies[sandbox.Gate].All()[0]) }, commit: first},
		{name: "an earlier version made it", commit: first, reused: true, prepare: func() {
			writeFile(t, filepath.Join(f.gateCopies[sandbox.Gate].All()[0].NotesDir, "setup.json"),
				`{"Settings": "`+string(f.Policy.GateKey(""))+`", "Tree": "`+string(first)+`", "Kept": ["deps"]}`)
		}},
		{name: "another command", prepare: useSetup(install + "; touch generated"), commit: first},
		{name: "it wrote outside gate.keep", commit: first},
	} {
		if step.prepare != nil {
			step.prepare()
		}
		if !step.reused {
			runs++
		}
		run, output := f.run(Trial{Commit: step.commit})
		require.Equal(t, events.Green, run.Result, "%s: %s", step.name, output)
		require.Equal(t, strings.Repeat("x", runs), string(lanestest.Must(os.ReadFile(counter))), step.name)
	}

	useSetup(install + "; false")()
	for range 2 {
		run, _ := f.run(Trial{})
		assert.Equal(t, events.CauseSetup, run.Cause, "a failed set-up is never reused")
	}
}

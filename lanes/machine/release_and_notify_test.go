package machine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestAReleaseCommandHasTheOperatorsCredentialsAndACopyOfItsOwn(t *testing.T) {
	t.Setenv("DEPLOY_TOKEN", "hunter2-hunter2-hunter2")
	f := newFixture(t, files{".gitignore": "deps\n"}, "gate.keep = ['deps']")
	f.run(Trial{Command: "mkdir deps; touch deps/left-by-a-gate"})
	intent := events.PromotionIntent{Commit: f.repo.CommitOn(f.repo.First, files{"file": "new\n"}), Previous: f.repo.First, Branch: "production"}

	x := f.RunReleaseCommand(t.Context(), intent, "test ! -e deps && cat file && echo $DEPLOY_TOKEN $LANDFALL_SHA $LANDFALL_PREVIOUS_SHA $LANDFALL_BRANCH")
	assert.True(t, x.Green())
	assert.Equal(t, fmt.Sprintf("new\n[masked] %s %s production\n", intent.Commit, intent.Previous), string(x.Output.Bytes()))

	intent.Commit = "0123456789012345678901234567890123456789"
	x = f.RunReleaseCommand(t.Context(), intent, "true")
	assert.Equal(t, events.CouldNotRun, x.Result, "a command that cannot start has a result too, so that the release is rolled back")
	assert.Equal(t, events.CauseSetup, x.Cause)
	assert.NotEmpty(t, x.Excerpt())
}

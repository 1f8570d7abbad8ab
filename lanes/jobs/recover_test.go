package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/machine"
)

// storedNote is a turn.json as earlier versions wrote it. Its format verbs stand for the job, its token, the base's tree, the base and the branch.
const storedNote = `{
	"Run": {"id": %q, "kind": "turn", "lane": "turns", "story": "S-1", "wave": "w1", "Token": %d,
		"Since": "2026-03-14T00:00:00Z", "Machine": "host", "Branch": %[5]q},
	"Start": %[3]q,
	"Kept": null,
	"Secrets": {"` + secret + `": "the value of API_KEY (from .env)"},
	"Receipt": {"role": "worker", "bridge": "command", "ending": "interrupted", "detail": "the daemon died",
		"usage": [{"model": "m", "input_tokens": 7}], "base": %[4]q, "head": %[4]q, "commits": null, "changed": false, "branch": %[5]q, "filtered": true}
}`

func TestATurnsNoteKeepsItsKeys(t *testing.T) {
	stored := fmt.Appendf(nil, storedNote, "turn-1", 7, "tree", "base", "impl/w1")
	var note turnNote
	require.NoError(t, json.Unmarshal(stored, &note))

	var before, after map[string]any
	require.NoError(t, json.Unmarshal(stored, &before))
	require.NoError(t, json.Unmarshal(lanestest.Must(json.Marshal(note)), &after))
	// The receipt is an event, whose keys its schema holds.
	before["Receipt"], after["Receipt"] = nil, nil
	assert.Equal(t, before, after)
}

func TestRecoverSavesAnUnfinishedTurnAndEndsTheOtherJobs(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := newRealFixture(t, storyFiles(2))
	m, repo, runner := f.machine, f.repo, f.runner
	turns := f.decide().Jobs
	noted, other := lanestest.Must(runner.Start(ctx, turns[0])), lanestest.Must(runner.Start(ctx, turns[1]))
	assert.Nil(t, lanestest.Must(runner.Start(ctx, turns[0])), "a job starts only once")

	c := lanestest.Must(m.TurnCopies.Get(ctx))
	require.NoError(t, m.ResetCopy(ctx, c, gitexec.Checkout{Head: repo.First, Branch: noted.Branch}))
	tree, transcript := lanestest.Must(repo.Commit(ctx, repo.First)).Tree, fleet.TranscriptPath(repo.Repo, noted.ID)
	for path, content := range (files{
		filepath.Join(c.Dir, "work.txt"): "key " + secret,
		machine.TurnNotePath(c):          fmt.Sprintf(storedNote, noted.ID, noted.Token, tree, repo.First, noted.Branch),
		transcript:                       "so far",
	}) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	head := f.fleet.Ledger.Head()

	require.NoError(t, runner.Recover(ctx))

	recorded := lanestest.EventsAfter(t, f.fleet, head)
	assertJob(t, jobResult{events: recorded}, "", "receipt", "interrupted: the daemon died")
	assert.Equal(t, other.ID, recorded[1].Job)
	receipt := eventOf[events.Receipt](t, jobResult{events: recorded})
	assert.Equal(t, events.EndInterrupted, receipt.Ending)
	assert.EqualValues(t, 7, receipt.Usage.Tokens())
	assert.Equal(t, events.DigestOf([]byte("so far")), receipt.Transcript)
	assert.Equal(t, "key [masked]", repo.FilesAt(receipt.Head)["work.txt"])
	assert.Equal(t, receipt.Head, lanestest.Must(repo.Resolve(ctx, string(gitexec.Branch(noted.Branch)))))
	assert.NoFileExists(t, machine.TurnNotePath(c))
	assert.NoFileExists(t, transcript)
}

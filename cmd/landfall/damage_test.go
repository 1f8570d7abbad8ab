package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
)

func (r rig) eventsFile() string {
	return r.private("store/jetstream/LANDFALL/streams/landfall-events-repo/msgs/1.blk")
}

func (r rig) rewrite(path string, edit func([]byte) []byte) {
	content, err := os.ReadFile(path)
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(path, edit(content), 0o600))
}

// appendRaw appends events as they are, with the times that they bring.
func (r rig) appendRaw(all ...events.Event) {
	conn, err := broker.Connect(r.t.Context(), broker.Options{Dir: r.private("")})
	require.NoError(r.t, err)
	defer conn.Close()
	l, err := log.Open(r.t.Context(), conn.NATS(), log.Options{Project: "repo", HeadFile: broker.HeadFile(r.private(""))})
	require.NoError(r.t, err)
	head, err := l.RecordedHead()
	require.NoError(r.t, err)
	for _, e := range all {
		e.Actor = events.ActorLandfall
		e, err = l.Append(r.t.Context(), head, e)
		require.NoError(r.t, err)
		head = e.Head()
	}
}

func TestADamagedLogStopsTheFleetUntilItIsSalvaged(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(content []byte, at int) []byte{
		"a flipped byte": func(content []byte, at int) []byte { content[at] ^= 1; return content },
		"a cut file":     func(content []byte, at int) []byte { return content[:at] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.queue("S-1")
			r.must("landfall", "drive")
			r.queue("S-2")
			r.rewrite(r.eventsFile(), func(content []byte) []byte { return spoil(content, bytes.Index(content, []byte(`"type":"verdict"`))) })

			tip := r.must("git", "rev-parse", "main")
			for _, command := range [][]string{{"drive"}, {"status"}, {"pause", "S-2"}, {"backup", r.Out("log.tar.gz")}} {
				_, err := r.Run("landfall", command...)
				require.ErrorContains(t, err, "the log is damaged")
				require.ErrorContains(t, err, "landfall restore --salvage")
			}
			assert.Equal(t, tip, r.must("git", "rev-parse", "main"))
			assert.NoFileExists(t, r.Out("log.tar.gz"))

			var restored struct {
				Kept string
				Head events.Head
				Gap  events.Gap
			}
			require.NoError(t, json.Unmarshal([]byte(r.must("landfall", "restore", "--salvage", "--json")), &restored))
			assert.DirExists(t, filepath.Join(restored.Kept, "store"))
			assert.Greater(t, restored.Gap.Lost.Seq, restored.Head.Seq)
			assert.Contains(t, r.must("landfall", "events", "--json", "--type", "handoff"), `"S-1"`)
			r.must("landfall", "drive")
			r.landsOnce("S-1", "S-2")
		})
	}
}

func TestARestoreThatIsCutShortKeepsItsGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must("landfall", "drive")
	r.must("landfall", "backup", r.Out("log.tar.gz"))
	r.must("landfall", "pause", "--stage", "turns")
	lost := r.status().Seq
	// With its base gone, the restore fails after it has replaced the log and the witness.
	r.must("git", "branch", "--move", "main", "away")
	_, err := r.Run("landfall", "restore", r.Out("log.tar.gz"))
	require.Error(t, err)
	r.must("git", "branch", "--move", "away", "main")
	_, err = r.Run("landfall", "drive")
	require.ErrorContains(t, err, "a restore has not been finished")
	assert.Contains(t, r.must("landfall", "restore", r.Out("log.tar.gz")), fmt.Sprintf("events %d to %d were lost", lost, lost))
	r.landsOnce()
}

func TestASnapshotThatIsLostOrDamagedCostsOnlyAReplay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.queue("S-1")
	r.must("landfall", "drive")
	filler := make([]events.Event, 500)
	for i := range filler {
		filler[i] = events.Event{Time: time.Now(), Data: events.Recheck{}}
	}
	r.appendRaw(filler...)
	want := r.status()
	for _, spoil := range []func([]byte) []byte{
		func(content []byte) []byte { return bytes.ReplaceAll(content, []byte("S-1"), []byte("S-9")) },
		func(content []byte) []byte { return content[:len(content)/2] },
	} {
		r.rewrite(r.private("snapshot"), spoil)
		assert.Equal(t, want, r.status())
	}
	require.NoError(t, os.Remove(r.private("snapshot")))
	assert.Equal(t, want, r.status())
	assert.FileExists(t, r.private("snapshot"))
	r.landsOnce("S-1")
}

func TestAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.queue("S-1")
	r.must("landfall", "drive")
	r.queue("S-2")
	before := r.must("landfall", "events", "--json")
	file, err := os.Stat(r.eventsFile())
	require.NoError(t, err)

	// No file may grow past what the log has now, which is how a full disk treats it.
	full := fmt.Sprintf(`ulimit -f %d; exec landfall "$@"`, file.Size()/512)
	drive := r.spawn(r.Command("sh", "-c", full, "sh", "drive"))
	drive.says("the log cannot be written")
	assert.Equal(t, before, r.must("sh", "-c", full, "sh", "events", "--json"))
	drive.kill()

	r.must("landfall", "drive")
	assert.True(t, strings.HasPrefix(r.must("landfall", "events", "--json"), before))
	r.landsOnce("S-1", "S-2")
}

func TestAClockThatWasSetBackIsNoticedAndHoldsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must("landfall", "drive")
	r.appendRaw(events.Event{Time: time.Now().AddDate(1, 0, 0), Data: events.Recheck{}})
	r.queue("S-1")
	assert.Contains(t, r.must("sh", "-c", "landfall drive 2>&1"), "behind the log's last event")
	r.landsOnce("S-1")
}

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

func (s testSite) eventsFile() string {
	return s.stateFile("store/jetstream/LANDFALL/streams/landfall-events-repo/msgs/1.blk")
}

func (s testSite) editFile(path string, edit func([]byte) []byte) {
	content, err := os.ReadFile(path)
	require.NoError(s.t, err)
	require.NoError(s.t, os.WriteFile(path, edit(content), 0o600))
}

// appendRaw appends events without checking them, and keeps their times.
func (s testSite) appendRaw(all ...events.Event) {
	conn, err := broker.Connect(s.t.Context(), broker.Options{Dir: s.stateFile("")})
	require.NoError(s.t, err)
	defer conn.Close()
	l, err := log.Open(s.t.Context(), conn.NATS(), log.Options{Project: "repo", HeadFile: broker.HeadFile(s.stateFile(""))})
	require.NoError(s.t, err)
	head, err := l.RecordedHead()
	require.NoError(s.t, err)
	for _, e := range all {
		e.Actor = events.ActorLandfall
		e, err = l.Append(s.t.Context(), head, e)
		require.NoError(s.t, err)
		head = e.Head()
	}
}

func TestADamagedLogStopsTheFleetUntilItIsSalvaged(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(content []byte, at int) []byte{
		"a flipped byte": func(content []byte, at int) []byte { content[at] ^= 1; return content },
		"a cut file":     func(content []byte, at int) []byte { return content[:at] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newTestSite(t)
			site.queue("S-1")
			site.mustRun("landfall", "drive")
			site.queue("S-2")
			site.editFile(site.eventsFile(), func(content []byte) []byte { return damage(content, bytes.Index(content, []byte(`"type":"verdict"`))) })

			tip := site.mustRun("git", "rev-parse", "main")
			for _, command := range [][]string{{"drive"}, {"status"}, {"pause", "S-2"}, {"backup", site.Out("log.tar.gz")}} {
				_, err := site.Run("landfall", command...)
				require.ErrorContains(t, err, "the log is damaged")
				require.ErrorContains(t, err, "landfall restore --salvage")
			}
			assert.Equal(t, tip, site.mustRun("git", "rev-parse", "main"))
			assert.NoFileExists(t, site.Out("log.tar.gz"))

			var restored struct {
				Kept string
				Head events.Head
				Gap  events.Gap
			}
			require.NoError(t, json.Unmarshal([]byte(site.mustRun("landfall", "restore", "--salvage", "--json")), &restored))
			assert.DirExists(t, filepath.Join(restored.Kept, "store"))
			assert.Greater(t, restored.Gap.Lost.Seq, restored.Head.Seq)
			assert.Contains(t, site.mustRun("landfall", "events", "--json", "--type", "handoff"), `"S-1"`)
			site.mustRun("landfall", "drive")
			site.checkLandedOnce("S-1", "S-2")
		})
	}
}

func TestARestoreThatIsCutShortKeepsItsGap(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.mustRun("landfall", "drive")
	site.mustRun("landfall", "backup", site.Out("log.tar.gz"))
	site.mustRun("landfall", "pause", "--stage", "turns")
	lost := site.status().Seq
	// With its base gone, the restore fails after it has replaced the log and its head file.
	site.mustRun("git", "branch", "--move", "main", "away")
	_, err := site.Run("landfall", "restore", site.Out("log.tar.gz"))
	require.Error(t, err)
	site.mustRun("git", "branch", "--move", "away", "main")
	_, err = site.Run("landfall", "drive")
	require.ErrorContains(t, err, "a restore has not been finished")
	assert.Contains(t, site.mustRun("landfall", "restore", site.Out("log.tar.gz")), fmt.Sprintf("events %d to %d were lost", lost, lost))
	site.checkLandedOnce()
}

func TestASnapshotThatIsLostOrDamagedCostsOnlyAReplay(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.queue("S-1")
	site.mustRun("landfall", "drive")
	filler := make([]events.Event, 500)
	for i := range filler {
		filler[i] = events.Event{Time: time.Now(), Data: events.Recheck{}}
	}
	site.appendRaw(filler...)
	want := site.status()
	for _, damage := range []func([]byte) []byte{
		func(content []byte) []byte { return bytes.ReplaceAll(content, []byte("S-1"), []byte("S-9")) },
		func(content []byte) []byte { return content[:len(content)/2] },
	} {
		site.editFile(site.stateFile("snapshot"), damage)
		assert.Equal(t, want, site.status())
	}
	require.NoError(t, os.Remove(site.stateFile("snapshot")))
	assert.Equal(t, want, site.status())
	assert.FileExists(t, site.stateFile("snapshot"))
	site.checkLandedOnce("S-1")
}

func TestAFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.queue("S-1")
	site.mustRun("landfall", "drive")
	site.queue("S-2")
	before := site.mustRun("landfall", "events", "--json")
	file, err := os.Stat(site.eventsFile())
	require.NoError(t, err)

	// No file may grow past what the log has now, which is how a full disk treats it.
	full := fmt.Sprintf(`ulimit -f %d; exec landfall "$@"`, file.Size()/512)
	drive := site.spawn(site.Command("sh", "-c", full, "sh", "drive"))
	drive.awaitOutput("the log cannot be written")
	assert.Equal(t, before, site.mustRun("sh", "-c", full, "sh", "events", "--json"))
	drive.kill()

	site.mustRun("landfall", "drive")
	assert.True(t, strings.HasPrefix(site.mustRun("landfall", "events", "--json"), before))
	site.checkLandedOnce("S-1", "S-2")
}

func TestAClockThatWasSetBackIsNoticedAndDelaysNothing(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	site.mustRun("landfall", "drive")
	site.appendRaw(events.Event{Time: time.Now().AddDate(1, 0, 0), Data: events.Recheck{}})
	site.queue("S-1")
	assert.Contains(t, site.mustRun("sh", "-c", "landfall drive 2>&1"), "behind the log's last event")
	site.checkLandedOnce("S-1")
}

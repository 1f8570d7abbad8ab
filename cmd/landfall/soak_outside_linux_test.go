//go:build outside

package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/gitexec"
)

var soakStories = flag.Int("soak.stories", 40, "how many stories go through the daemon")

// soakBatch stories are on the board at a time, and each rewrites files of the batch before, so the tree keeps its size.
const soakBatch = 20

// vitals are what a daemon holds while it is idle.
type vitals struct {
	stories, heapMiB, residentMiB, goroutines, descriptors, children, copies int
	copyKiB, logKiB, snapshotKiB                                             int64
}

// TestOutsideSoak sends batch after batch of stories through one daemon, which must not grow with them.
func TestOutsideSoak(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Write("worker.sh", fmt.Sprintf(`slot=$((${LANDFALL_STORY#S-} %% %d))
echo $LANDFALL_STORY >src/$slot.txt; echo "grep -qx $LANDFALL_STORY src/$slot.txt" >tests/${slot}_test.sh; commit`, soakBatch)))
	require.NoError(t, r.Configure(`gate.command = "sh tests/base_test.sh"`, `gate.validate = "sh $LANDFALL_TESTS"`))
	r.queue()
	cmd := r.Command("landfall", "drive", "--loop", "--log-file", r.Out("log"))
	// The runtime then lists its goroutines twice a second, and its live heap at each collection.
	cmd.Env = append(cmd.Env, "GODEBUG=gctrace=1,schedtrace=500,scheddetail=1")
	daemon := r.spawn(cmd)

	var samples []vitals
	for done := soakBatch; done <= *soakStories; done += soakBatch {
		r.soakBatch(done - soakBatch)
		samples = append(samples, daemon.vitals(done))
		if done == soakBatch || done%(5*soakBatch) == 0 {
			t.Logf("%+v", samples[len(samples)-1])
		}
	}
	daemon.stop()
	require.NoError(t, os.Truncate(daemon.output, 0))
	require.NoError(t, r.Check())

	// Pools fill as far as the busiest moment so far needed, so each count is taken net of them.
	middle, last := samples[(len(samples)-1)/2], samples[len(samples)-1]
	since := last.stories - middle.stories
	assert.LessOrEqual(t, last.goroutines-2*last.children, middle.goroutines-2*middle.children+15)
	assert.LessOrEqual(t, last.descriptors-2*last.children, middle.descriptors-2*middle.children+15)
	assert.LessOrEqual(t, last.children, 7+7+8+8, "the lanes' agents, the gates and git's servers")
	assert.LessOrEqual(t, last.copies, 7+7+8)
	assert.LessOrEqual(t, last.copyKiB/int64(last.copies), middle.copyKiB/int64(middle.copies)+512, "a copy may hold the tree from before the first batch, or after")
	assert.LessOrEqual(t, last.heapMiB, middle.heapMiB+48+since*4>>10, "a cache of git's trees and the server's blocks fill and empty")
}

// soakBatch replaces the board's stories with the next ones, and waits until they have landed.
func (r rig) soakBatch(done int) {
	require.NoError(r.t, os.RemoveAll(filepath.Join(r.Repo(), "stories")))
	var ids []string
	for n := range soakBatch {
		ids = append(ids, fmt.Sprint("S-", done+n+1))
	}
	r.queue(ids...)
	r.await("a batch to land", func() bool {
		head, _ := os.ReadFile(filepath.Join(r.Repo(), ".git", "HEAD"))
		return !slices.ContainsFunc(ids, func(id string) bool {
			text, _ := os.ReadFile(filepath.Join(r.Repo(), "stories", id+".md"))
			return !strings.Contains(string(text), "status: done")
		}) && strings.HasSuffix(string(head), "heads/main\n") && !exists(filepath.Join(r.Repo(), ".git", "index.lock"))
	})
}

func (p *process) vitals(stories int) vitals {
	r, pid := p.rig, p.cmd.Process.Pid
	// The listing that is wanted is the first whole one from now.
	var before, listing string
	r.await("the runtime's listing", func() bool {
		said := p.said()
		if before == "" {
			before = said
		}
		listings := strings.Split(said[len(before):], "SCHED ")
		listing = listings[min(1, len(listings)-1)]
		return len(listings) > 2
	})
	lastNumber := func(pattern, text string) int {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(text[max(0, len(text)-4<<20):], -1)
		require.NotEmpty(r.t, found, pattern)
		n, err := strconv.Atoi(found[len(found)-1][1])
		require.NoError(r.t, err)
		return n
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	require.NoError(r.t, err)
	copies, _ := filepath.Glob(filepath.Join(r.Dir, "home/.local/state/landfall/*/copies/drive/*/*"))
	require.NotEmpty(r.t, copies)
	const dead = ": status=6("
	return vitals{
		stories: stories, heapMiB: lastNumber(`->(\d+) MB`, before), residentMiB: lastNumber(`VmRSS:\s+(\d+)`, string(status)) >> 10,
		goroutines: strings.Count(listing, "\n  G") - strings.Count(listing, dead), descriptors: len(descriptors),
		children: len(p.descendants()), copies: len(copies), copyKiB: gitexec.DiskUse(filepath.Join(r.Dir, "home")) >> 10,
		logKiB: gitexec.DiskUse(r.private("store")) >> 10, snapshotKiB: gitexec.DiskUse(r.private("snapshot")) >> 10,
	}
}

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

var longRunStories = flag.Int("longrun.stories", 40, "how many stories go through the daemon")

// longRunBatch is how many stories are on the board at a time. Each rewrites files of the batch before, so the tree
// keeps its size.
const longRunBatch = 20

// resourceUse is what a daemon uses while it is idle.
type resourceUse struct {
	stories, heapMiB, residentMiB, goroutines, descriptors, children, copies int
	copyKiB, logKiB, snapshotKiB                                             int64
}

// TestOutsideALongRunLeaksNothing sends batch after batch of stories through one daemon, which must not grow with them.
func TestOutsideALongRunLeaksNothing(t *testing.T) {
	site := newTestSite(t)
	require.NoError(t, site.Write("worker.sh", fmt.Sprintf(`slot=$((${LANDFALL_STORY#S-} %% %d))
echo $LANDFALL_STORY >src/$slot.txt; echo "grep -qx $LANDFALL_STORY src/$slot.txt" >tests/${slot}_test.sh; commit`, longRunBatch)))
	require.NoError(t, site.Configure(`gate.command = "sh tests/base_test.sh"`, `gate.validate = "sh $LANDFALL_TESTS"`))
	site.queue()
	cmd := site.Command("landfall", "drive", "--loop", "--log-file", site.Out("log"))
	// The runtime then lists its goroutines twice a second, and its live heap at each collection.
	cmd.Env = append(cmd.Env, "GODEBUG=gctrace=1,schedtrace=500,scheddetail=1")
	daemon := site.spawn(cmd)

	var samples []resourceUse
	for done := longRunBatch; done <= *longRunStories; done += longRunBatch {
		site.landNextBatch(done - longRunBatch)
		samples = append(samples, daemon.resourceUse(done))
		if done == longRunBatch || done%(5*longRunBatch) == 0 {
			t.Logf("%+v", samples[len(samples)-1])
		}
	}
	daemon.stop()
	require.NoError(t, os.Truncate(daemon.outputPath, 0))
	require.NoError(t, site.Check())

	// Pools grow to what the busiest moment so far needed, so what belongs to pooled child processes is subtracted from
	// each count.
	middle, last := samples[(len(samples)-1)/2], samples[len(samples)-1]
	since := last.stories - middle.stories
	assert.LessOrEqual(t, last.goroutines-2*last.children, middle.goroutines-2*middle.children+15)
	assert.LessOrEqual(t, last.descriptors-2*last.children, middle.descriptors-2*middle.children+15)
	assert.LessOrEqual(t, last.children, 7+7+8+8, "the lanes' agents, the gates and git's servers")
	assert.LessOrEqual(t, last.copies, 7+7+8)
	assert.LessOrEqual(t, last.copyKiB/int64(last.copies), middle.copyKiB/int64(middle.copies)+512, "a copy may hold the tree from before the first batch, or after")
	assert.LessOrEqual(t, last.heapMiB, middle.heapMiB+48+since*4>>10, "a cache of git's trees and the server's blocks fill and empty")
}

// landNextBatch replaces the board's stories with the next ones, and waits until they have landed.
func (s testSite) landNextBatch(done int) {
	require.NoError(s.t, os.RemoveAll(filepath.Join(s.Repo(), "stories")))
	var ids []string
	for n := range longRunBatch {
		ids = append(ids, fmt.Sprint("S-", done+n+1))
	}
	s.queue(ids...)
	s.await("a batch to land", func() bool {
		head, _ := os.ReadFile(filepath.Join(s.Repo(), ".git", "HEAD"))
		return !slices.ContainsFunc(ids, func(id string) bool {
			text, _ := os.ReadFile(filepath.Join(s.Repo(), "stories", id+".md"))
			return !strings.Contains(string(text), "status: done")
		}) && strings.HasSuffix(string(head), "heads/main\n") && !exists(filepath.Join(s.Repo(), ".git", "index.lock"))
	})
}

func (p *process) resourceUse(stories int) resourceUse {
	site, pid := p.site, p.cmd.Process.Pid
	// Take the first complete goroutine listing that the runtime prints from now on.
	var before, listing string
	site.await("the runtime's listing", func() bool {
		output := p.printed()
		if before == "" {
			before = output
		}
		listings := strings.Split(output[len(before):], "SCHED ")
		listing = listings[min(1, len(listings)-1)]
		return len(listings) > 2
	})
	lastNumber := func(pattern, text string) int {
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(text[max(0, len(text)-4<<20):], -1)
		require.NotEmpty(site.t, found, pattern)
		n, err := strconv.Atoi(found[len(found)-1][1])
		require.NoError(site.t, err)
		return n
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	require.NoError(site.t, err)
	copies, _ := filepath.Glob(filepath.Join(site.Dir, "home/.local/state/landfall/*/copies/drive/*/*"))
	require.NotEmpty(site.t, copies)
	const dead = ": status=6("
	return resourceUse{
		stories: stories, heapMiB: lastNumber(`->(\d+) MB`, before), residentMiB: lastNumber(`VmRSS:\s+(\d+)`, string(status)) >> 10,
		goroutines: strings.Count(listing, "\n  G") - strings.Count(listing, dead), descriptors: len(descriptors),
		children: len(p.descendants()), copies: len(copies), copyKiB: gitexec.DiskUse(filepath.Join(site.Dir, "home")) >> 10,
		logKiB: gitexec.DiskUse(site.stateFile("store")) >> 10, snapshotKiB: gitexec.DiskUse(site.stateFile("snapshot")) >> 10,
	}
}

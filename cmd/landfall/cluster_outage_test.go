//go:build outside

package main

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each outage lasts longer than any one request is tried, which is two minutes. They wait side by side, in one slot of -parallel.
func TestOutsideAFleetOutlastsALongOutage(t *testing.T) {
	t.Parallel()
	var both sync.WaitGroup
	both.Go(func() { t.Run("of the whole cluster", outlastTheCluster) })
	both.Go(func() { t.Run("that swallows the answer to a receipt", outlastALostAnswer) })
	both.Wait()
}

func (p *process) givesUpOnce() {
	require.Eventually(p.rig.t, func() bool { return strings.Contains(p.said(), "out of reach for minutes") }, 7*time.Minute, time.Second)
}

func outlastTheCluster(t *testing.T) {
	c := startCluster(t)
	f := c.startTrial(t, "outage", "nats.ack_wait = '30s'")
	standby := f.standBy()
	f.await("every agent to be on record", func() bool {
		return strings.Count(f.landfall("events", "--json", "--type", "spawned"), "\n") == trialTurns
	})
	for _, node := range c.nodes {
		node.kill()
	}
	f.write("out/go", "")
	f.workers[f.victim].givesUpOnce()
	standby.givesUpOnce()
	standby.stop()
	for name := range c.nodes {
		c.restart(name)
	}
	f.finish(f.daemon)
	assert.Equal(t, trialStories, strings.Count(f.agentTurns(), "worker"), "no turn that finished meanwhile is bought again")
}

// The worker must find that its receipt is in the log. If it saved the work again, it would move the attempt's branch.
func outlastALostAnswer(t *testing.T) {
	r, address, p := newRig(t), serve(t, ""), &proxy{lastWords: ".events.receipt _INBOX"}
	p.forward(t, address)
	require.NoError(t, r.UseNATS("nats://"+address))
	require.NoError(t, r.Configure("remote = 'origin'", "poll = '500ms'", fmt.Sprintf("nats.ack_wait = %q", ackWait)))
	r.write("worker.sh", `until [ -e "$OUT/go" ]; do sleep 0.3; done; implement`)
	r.must("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	f := &crowd{rig: r, daemon: r.spawn(r.Command("landfall", "drive", "--loop"))}
	f.daemon.says("is green")
	cmd := r.Command("landfall", "worker", "--lanes", "turns", "--jobs", "1")
	cmd.Env = append(cmd.Env, "LANDFALL_NATS_URL=nats://"+p.addresses[0])
	worker := r.spawn(cmd)
	worker.says(" serves ")
	ids := storyIDs(trialStories)
	f.push(ids...)
	worker.says("turn started")
	r.write("out/go", "")

	worker.givesUpOnce()
	p.cut.Unlock()
	f.await("the worker to serve again", func() bool { return strings.Count(worker.said(), " serves ") == 2 })
	f.awaitLandings(len(ids))
	worker.stop()
	f.daemon.stop()
	f.must("git", "pull", "--quiet", "--ff-only", "origin", "main")
	f.landsOnce(ids...)
}

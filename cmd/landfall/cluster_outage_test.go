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

	"landfall/projections"
)

// Each outage lasts longer than any one request is tried. That is two minutes, which these tests shorten to 20 s.
func TestOutsideAFleetOutlastsALongOutage(t *testing.T) {
	t.Parallel()
	var both sync.WaitGroup
	both.Go(func() { t.Run("of the whole cluster", outlastTheCluster) })
	both.Go(func() { t.Run("that swallows the answer to a receipt", outlastALostAnswer) })
	both.Wait()
}

func (p *process) givesUpOnce() {
	require.Eventually(p.rig.t, func() bool { return strings.Contains(p.said(), "out of reach for minutes") }, 2*patience, 100*time.Millisecond)
}

func outlastTheCluster(t *testing.T) {
	c := startCluster(t)
	c.shortTimeouts = true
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
	r.shortenTimeouts()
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

// A stop does not wait for a server that is frozen. The turn and the verdict that were finished are recorded at the next start.
func TestOutsideAStopInAnOutageEndsInSecondsAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"worker", "judge"} {
		t.Run("after a turn of the "+role, func(t *testing.T) {
			t.Parallel()
			r, address := newRig(t), serve(t, "")
			require.NoError(t, r.UseNATS("nats://"+address))
			require.NoError(t, r.Configure("remote = 'origin'", "poll = '500ms'", fmt.Sprintf("nats.ack_wait = %q", ackWait)))
			r.write("worker.sh", "echo transcript of worker; deliver")
			r.write("judge.sh", "echo transcript of judge; pass")
			r.queue("S-1")
			r.must("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
			// Each later outage meets the recovery from the first.
			outcome := map[string]string{"worker": ".events.receipt", "judge": ".events.verdict"}[role]
			for _, lastWords := range []string{"transcript of " + role, "MSG.GET.OBJ_", outcome} {
				p := &proxy{lastWords: lastWords, swallows: true}
				p.forward(t, address)
				cmd := r.Command("landfall", "drive", "--loop")
				cmd.Env = append(cmd.Env, "LANDFALL_NATS_URL=nats://"+p.addresses[0])
				daemon := r.spawn(cmd)
				r.await("the outage", p.heard.Load)
				daemon.stopsInSeconds()
			}
			r.landfall("drive")
			assert.Equal(t, projections.Landed, r.states()["S-1"])
			assert.Equal(t, "worker S-1 1\njudge S-1 1\n", r.must("cat", r.Out("turns")))
		})
	}
}

// Once its pings have gone unanswered, the client connects again and again to a server that never greets it.
func TestOutsideAStopDoesNotWaitForAServerThatHasLongBeenFrozen(t *testing.T) {
	t.Parallel()
	r, address, p := newRig(t), serve(t, ""), &proxy{}
	p.forward(t, address)
	require.NoError(t, r.UseNATS("nats://"+p.addresses[0]))
	require.NoError(t, r.Configure("remote = 'origin'", "poll = '500ms'", "fleet.turns = 4", "fleet.max_wave_size = 1"))
	r.write("worker.sh", "hold turn")
	r.must("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	f := &crowd{rig: r, daemon: r.spawn(r.Command("landfall", "drive", "--loop"))}
	f.daemon.says("is green")
	worker := r.spawn(r.Command("landfall", "worker", "--jobs", "2"))
	worker.says(" serves ")
	f.push(storyIDs(4)...)
	r.await("the turns", func() bool { return strings.Count(r.landfall("events", "--json", "--type", "spawned"), "\n") == 4 })
	p.cut.Lock()
	connections := p.accepted.Load()
	r.await("both to connect again", func() bool { return p.accepted.Load() >= connections+2 })
	_, err := r.Run("landfall", "status")
	require.ErrorContains(t, err, "the server of nats.url")
	worker.stopsInSeconds()
	f.daemon.stopsInSeconds()
}

// The first turn gives its slot up after a while, and no later job waits for the remote again.
func TestOutsideARemoteThatTakesNoAttemptHoldsNoSlotForLong(t *testing.T) {
	t.Parallel()
	r := withRemote(t, "fleet.turns = 1", "fleet.max_wave_size = 1")
	r.hook("! grep -q refs/landfall/impl/ || while [ -e ../out/silent ]; do sleep 0.1; done")
	r.write("out/silent", "")
	daemon := r.spawn(r.Command("landfall", "drive", "--loop"))
	daemon.says("S-2: landed")
	assert.Equal(t, 1, strings.Count(daemon.said(), "waits for origin to take the push of its work"))
	assert.Contains(t, r.landfall("status"), "origin cannot be reached: git push: no answer for 20s")
	r.must("rm", r.Out("silent"))
	daemon.says("the outage (attempts) is over")
	daemon.stop()
	assert.Equal(t, 2, strings.Count(r.must("git", "ls-remote", "origin", "refs/landfall/impl/*"), "\n"))
}

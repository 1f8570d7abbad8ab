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

// Each outage lasts longer than a request is retried. That is normally two minutes, and these tests shorten it to 20 s.
func TestOutsideAFleetSurvivesALongOutage(t *testing.T) {
	t.Parallel()
	var both sync.WaitGroup
	both.Go(func() { t.Run("of the whole cluster", testClusterOutage) })
	both.Go(func() { t.Run("that loses the reply to a receipt", testLostReply) })
	both.Wait()
}

func (p *process) awaitRequestTimeout() {
	require.Eventually(p.site.t, func() bool { return strings.Contains(p.printed(), "out of reach for minutes") }, 2*waitTimeout, 100*time.Millisecond)
}

func testClusterOutage(t *testing.T) {
	c := startCluster(t)
	c.shortTimeouts = true
	tf := c.startBusyFleet(t, "outage", "nats.ack_wait = '30s'")
	standby := tf.startStandby()
	tf.await("every agent to be on record", func() bool {
		return strings.Count(tf.landfall("events", "--json", "--type", "spawned"), "\n") == busyTurns
	})
	for _, node := range c.nodes {
		node.kill()
	}
	tf.write("out/go", "")
	tf.workers[tf.victim].awaitRequestTimeout()
	standby.awaitRequestTimeout()
	standby.stop()
	for name := range c.nodes {
		c.restart(name)
	}
	tf.finish(tf.daemon)
	assert.Equal(t, busyStories, strings.Count(tf.agentTurns(), "worker"), "no turn that finished during the outage is run again")
}

// The worker must find that its receipt is in the log. If it saved the work again, it would move the attempt's branch.
func testLostReply(t *testing.T) {
	site, address, p := newTestSite(t), startNATS(t, ""), &proxy{cutAt: ".events.receipt _INBOX"}
	site.shortenTimeouts()
	p.forward(t, address)
	require.NoError(t, site.UseNATS("nats://"+address))
	require.NoError(t, site.Configure("remote = 'origin'", "poll = '500ms'", fmt.Sprintf("nats.ack_wait = %q", ackWait)))
	site.write("worker.sh", `until [ -e "$OUT/go" ]; do sleep 0.3; done; implement`)
	site.mustRun("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	tf := &testFleet{testSite: site, daemon: site.spawn(site.Command("landfall", "drive", "--loop"))}
	tf.daemon.awaitOutput("is green")
	cmd := site.Command("landfall", "worker", "--lanes", "turns", "--jobs", "1")
	cmd.Env = append(cmd.Env, "LANDFALL_NATS_URL=nats://"+p.addresses[0])
	worker := site.spawn(cmd)
	worker.awaitOutput(" serves ")
	ids := storyIDs(busyStories)
	tf.push(ids...)
	worker.awaitOutput("turn started")
	site.write("out/go", "")

	worker.awaitRequestTimeout()
	p.cut.Unlock()
	tf.await("the worker to serve again", func() bool { return strings.Count(worker.printed(), " serves ") == 2 })
	tf.awaitLandings(len(ids))
	worker.stop()
	tf.daemon.stop()
	tf.mustRun("git", "pull", "--quiet", "--ff-only", "origin", "main")
	tf.checkLandedOnce(ids...)
}

// A stop does not wait for a server that is frozen. The turn and the verdict that were finished are recorded at the next start.
func TestOutsideAStopInAnOutageEndsInSecondsAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"worker", "judge"} {
		t.Run("after a turn of the "+role, func(t *testing.T) {
			t.Parallel()
			site, address := newTestSite(t), startNATS(t, "")
			require.NoError(t, site.UseNATS("nats://"+address))
			require.NoError(t, site.Configure("remote = 'origin'", "poll = '500ms'", fmt.Sprintf("nats.ack_wait = %q", ackWait)))
			site.write("worker.sh", "echo transcript of worker; deliver")
			site.write("judge.sh", "echo transcript of judge; pass")
			site.queue("S-1")
			site.mustRun("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
			// Each outage after the first interrupts the recovery from the one before.
			outcome := map[string]string{"worker": ".events.receipt", "judge": ".events.verdict"}[role]
			for _, cutAt := range []string{"transcript of " + role, "MSG.GET.OBJ_", outcome} {
				p := &proxy{cutAt: cutAt, dropTrigger: true}
				p.forward(t, address)
				cmd := site.Command("landfall", "drive", "--loop")
				cmd.Env = append(cmd.Env, "LANDFALL_NATS_URL=nats://"+p.addresses[0])
				daemon := site.spawn(cmd)
				site.await("the outage", p.triggered.Load)
				daemon.stopWithinSeconds()
			}
			site.landfall("drive")
			assert.Equal(t, projections.Landed, site.storyStates()["S-1"])
			assert.Equal(t, "worker S-1 1\njudge S-1 1\n", site.mustRun("cat", site.Out("turns")))
		})
	}
}

// Once its pings have gone unanswered, the client keeps reconnecting to a server that accepts the connection but never
// replies.
func TestOutsideAStopDoesNotWaitForAServerThatHasLongBeenFrozen(t *testing.T) {
	t.Parallel()
	site, address, p := newTestSite(t), startNATS(t, ""), &proxy{}
	p.forward(t, address)
	require.NoError(t, site.UseNATS("nats://"+p.addresses[0]))
	require.NoError(t, site.Configure("remote = 'origin'", "poll = '500ms'", "fleet.turns = 4", "fleet.max_wave_size = 1"))
	site.write("worker.sh", "hold turn")
	site.mustRun("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	tf := &testFleet{testSite: site, daemon: site.spawn(site.Command("landfall", "drive", "--loop"))}
	tf.daemon.awaitOutput("is green")
	worker := site.spawn(site.Command("landfall", "worker", "--jobs", "2"))
	worker.awaitOutput(" serves ")
	tf.push(storyIDs(4)...)
	site.await("the turns", func() bool { return strings.Count(site.landfall("events", "--json", "--type", "spawned"), "\n") == 4 })
	p.cut.Lock()
	connections := p.accepted.Load()
	site.await("both to connect again", func() bool { return p.accepted.Load() >= connections+2 })
	_, err := site.Run("landfall", "status")
	require.ErrorContains(t, err, "the server of nats.url")
	worker.stopWithinSeconds()
	tf.daemon.stopWithinSeconds()
}

// The first turn stops waiting for its push after a while, and no later job waits for the remote again.
func TestOutsideAPushThatHangsFreesItsTurnSlot(t *testing.T) {
	t.Parallel()
	site := newSiteWithRemote(t, "fleet.turns = 1", "fleet.max_wave_size = 1")
	site.setPreReceiveHook("! grep -q refs/landfall/impl/ || while [ -e ../out/hang ]; do sleep 0.1; done")
	site.write("out/hang", "")
	daemon := site.spawn(site.Command("landfall", "drive", "--loop"))
	daemon.awaitOutput("S-2: landed")
	assert.Equal(t, 1, strings.Count(daemon.printed(), "waits for origin to take the push of its work"))
	assert.Contains(t, site.landfall("status"), "origin cannot be reached: git push: no answer for 20s")
	site.mustRun("rm", site.Out("hang"))
	daemon.awaitOutput("the outage (attempts) is over")
	daemon.stop()
	assert.Equal(t, 2, strings.Count(site.mustRun("git", "ls-remote", "origin", "refs/landfall/impl/*"), "\n"))
}

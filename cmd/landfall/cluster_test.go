//go:build outside

package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
)

// waitingWorkerScript writes its process id, waits for the file out/go, and then delivers.
const waitingWorkerScript = `echo $$ >"$OUT/$LANDFALL_STORY.pid"; until [ -e "$OUT/go" ]; do sleep 0.3; done; deliver`

func storyIDs(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("S-", i+1))
	}
	return ids
}

// A busyFleet is a fleet of a daemon and three workers, with every turn slot taken by a turn that waits.
type busyFleet struct {
	*testFleet
	// victim is the name of a worker that is running a turn, job is that turn, and proxy carries its connections to the
	// cluster.
	victim string
	job    projections.RunningJobView
	proxy  *proxy
}

const busyTurns, busyStories = 4, 5

func (c *cluster) startBusyFleet(t *testing.T, project string, settings ...string) *busyFleet {
	tf := &busyFleet{testFleet: c.startFleet(t, project, append(settings, fmt.Sprint("fleet.turns = ", busyTurns))...)}
	require.NoError(t, tf.Write("worker.sh", waitingWorkerScript))
	proxies, shared := map[string]*proxy{}, tf.clone("worker", c.addresses...)
	for _, machine := range []testSite{tf.clone("worker", c.addresses...), shared, shared} {
		p := c.startProxy(t)
		proxies[tf.startWorker(machine, "LANDFALL_NATS_URL="+urlFor("worker", p.addresses...))] = p
	}
	tf.push(storyIDs(busyStories)...)
	tf.await("every slot to be taken", func() bool { return strings.Count(tf.agentTurns(), "worker") >= busyTurns })
	jobs := tf.status().Lanes[0].Jobs
	require.Len(t, jobs, busyTurns)
	i := slices.IndexFunc(jobs, func(job projections.RunningJobView) bool { return proxies[job.Machine] != nil })
	require.GreaterOrEqual(t, i, 0, "the daemon has every turn: %v", jobs)
	tf.job, tf.victim, tf.proxy = jobs[i], jobs[i].Machine, proxies[jobs[i].Machine]
	return tf
}

func (tf *testFleet) agentTurns() string {
	text, _ := os.ReadFile(tf.Out("turns"))
	return string(text)
}

// awaitTakeover waits until another machine has the victim's story.
func (tf *busyFleet) awaitTakeover() {
	tf.await("another machine to take over", func() bool {
		return slices.ContainsFunc(tf.status().Lanes[0].Jobs, func(job projections.RunningJobView) bool {
			return job.Story == tf.job.Story && job.Machine != tf.victim
		})
	})
}

// watchVictimsAgent returns a function that reports whether the victim's current agent process has ended.
func (tf *busyFleet) watchVictimsAgent() (ended func() bool) {
	var pid int
	tf.await("the agent's process id", func() bool {
		text, _ := os.ReadFile(tf.Out(string(tf.job.Story) + ".pid"))
		_, err := fmt.Sscan(string(text), &pid)
		return err == nil
	})
	return func() bool { return syscall.Kill(pid, 0) != nil }
}

// finish lets the waiting turns continue, and checks the invariants once every story has landed.
func (tf *busyFleet) finish(driver *process) {
	require.NoError(tf.t, tf.Write("out/go", ""))
	tf.awaitLandings(busyStories)
	for _, worker := range tf.workers {
		worker.stop()
	}
	driver.stop()
	status := tf.status()
	for _, lane := range status.Lanes {
		assert.LessOrEqual(tf.t, lane.Peak, lane.Ceiling, lane.Name)
	}
	for _, st := range status.Stories {
		assert.Equal(tf.t, 1, st.Attempts, "a failure of the machinery costs %s no attempt", st.ID)
	}
	tf.mustRun("git", "pull", "--quiet", "--ff-only", "origin", "main")
	tf.checkLandedOnce(storyIDs(busyStories)...)
}

func (tf *testFleet) awaitLandings(n int) {
	tf.await("every story to land", func() bool {
		time.Sleep(300 * time.Millisecond)
		return strings.Count(tf.mustRun("landfall", "events", "--json", "--type", "applied"), "\n") >= n
	})
}

// TestOutsideAClusterKeepsThePromises runs each failure in a repository of its own, all on one cluster.
func TestOutsideAClusterKeepsThePromises(t *testing.T) {
	c := startCluster(t)
	t.Run("when", func(t *testing.T) {
		for name, fail := range map[string]func(*busyFleet) (driver *process){
			"a-worker-is-killed": killWorker, "a-worker-is-frozen": freezeWorker,
			"a-worker-is-cut-off": cutWorkerOff, "the-daemon-is-killed": killDaemon, "the-daemon-is-frozen": freezeDaemon,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				tf := c.startBusyFleet(t, name)
				tf.finish(fail(tf))
			})
		}
	})
	t.Run("when the leader is killed", func(t *testing.T) {
		tf := c.startBusyFleet(t, "leader")
		stream, err := c.connect(t, "daemon").Stream(t.Context(), "landfall-events-leader")
		require.NoError(t, err)
		require.Len(t, stream.CachedInfo().Cluster.Replicas, 2)
		require.NoError(t, tf.Write("out/go", ""))
		c.nodes[stream.CachedInfo().Cluster.Leader].kill()
		tf.finish(tf.daemon)
	})
}

func killWorker(tf *busyFleet) *process {
	ended := tf.watchVictimsAgent()
	tf.workers[tf.victim].kill()
	delete(tf.workers, tf.victim)
	tf.await("the agent to end with its worker", ended)
	tf.awaitTakeover()
	return tf.daemon
}

func freezeWorker(tf *busyFleet) *process {
	ended, worker := tf.watchVictimsAgent(), tf.workers[tf.victim].cmd.Process
	require.NoError(tf.t, worker.Signal(syscall.SIGSTOP))
	tf.awaitTakeover()
	require.NoError(tf.t, worker.Signal(syscall.SIGCONT))
	tf.await("the resumed worker to stop its agent", ended)
	return tf.daemon
}

func cutWorkerOff(tf *busyFleet) *process {
	ended := tf.watchVictimsAgent()
	tf.proxy.cut.Lock()
	defer tf.proxy.cut.Unlock()
	tf.await("the worker to stop its agent by itself", ended)
	tf.awaitTakeover()
	return tf.daemon
}

// startStandby starts a second daemon, on another clone.
func (tf *busyFleet) startStandby() *process {
	other := tf.clone("daemon", tf.cluster.addresses...)
	second := other.spawn(other.Command("landfall", "drive", "--loop"))
	second.awaitOutput("standing by")
	return second
}

func killDaemon(tf *busyFleet) *process {
	second := tf.startStandby()
	tf.daemon.kill()
	return second
}

func freezeDaemon(tf *busyFleet) *process {
	second := tf.startStandby()
	require.NoError(tf.t, tf.daemon.cmd.Process.Signal(syscall.SIGSTOP))
	require.NoError(tf.t, tf.Write("out/go", ""))
	second.awaitOutput("landed as")
	require.NoError(tf.t, tf.daemon.cmd.Process.Signal(syscall.SIGCONT))
	tf.daemon.awaitOutput("stopped driving")
	tf.daemon.stop()
	return second
}

func TestOutsideAWorkerFollowsThePolicyAndItsOwnPreflight(t *testing.T) {
	t.Parallel()
	tf := startCluster(t).startFleet(t, "policy")
	machine := tf.clone("worker", tf.cluster.addresses...)
	worker := tf.workers[tf.startWorker(machine)]

	// Only the worker's own folder holds this file.
	require.NoError(t, machine.Write("unfit", ""))
	tf.daemon.stop()
	require.NoError(t, tf.Write("fit.sh", fmt.Sprintf(`case $PWD in %[1]s/*) test ! -e %[1]s/unfit ;; esac`, machine.Dir)))
	require.NoError(t, tf.Configure(fmt.Sprintf("gate.preflight = 'sh %[1]s/fit.sh'\nsandbox.readable = ['%[1]s', '%s']", tf.Dir, machine.Dir)))
	tf.daemon = tf.spawn(tf.Command("landfall", "drive", "--loop"))
	worker.awaitOutput("takes no jobs: gate.preflight fails")
	tf.push("S-1")
	tf.awaitLandings(1)
	assert.NotContains(t, worker.printed(), "started on")

	require.NoError(t, os.Remove(machine.Dir+"/unfit"))
	tf.await("the worker to serve again", func() bool { return strings.Count(worker.printed(), " serves ") == 2 })
	tf.push("S-2", "S-3")
	tf.awaitLandings(3)
	assert.Contains(t, worker.printed(), "started on")
	assert.Empty(t, tf.mustRun("landfall", "events", "--json", "--type", "preflight"))
	_, err := tf.clone("daemon", tf.cluster.addresses...).Run("landfall", "drive")
	require.ErrorContains(t, err, "a daemon on another clone is driving")
	_, err = machine.Run("landfall", "daemon", "start")
	require.ErrorContains(t, err, "ermission")
	assert.Contains(t, machine.mustRun("landfall", "status", "--json"), `"driving":true`)
	tf.daemon.stop()
	assert.Contains(t, machine.mustRun("landfall", "status"), "Nothing is driving")
	require.NoError(t, tf.Check())
}

func TestOutsideABackupMovesAFleetToACluster(t *testing.T) {
	t.Parallel()
	c, site := startCluster(t), newTestSite(t)
	site.queue("S-1")
	site.mustRun("landfall", "drive")
	site.mustRun("landfall", "backup", site.Out("log.tar.gz"))
	history := site.mustRun("landfall", "events", "--json")

	c.addProject(site, "repo")
	_, err := site.Run("landfall", "drive")
	require.ErrorContains(t, err, "landfall restore FILE")
	assert.NotContains(t, site.mustRun("landfall", "restore", site.Out("log.tar.gz")), "gap")
	assert.Equal(t, history, site.mustRun("landfall", "events", "--json"))
	_, err = site.Run("landfall", "restore", site.Out("log.tar.gz"))
	require.ErrorContains(t, err, "never overwritten")
	site.queue("S-2")
	site.mustRun("landfall", "drive")
	site.checkLandedOnce("S-1", "S-2")

	// Another repository in a folder of the same name is kept out of this log.
	other := newTestSite(t)
	c.addProject(other, "")
	_, err = other.Run("landfall", "drive")
	require.ErrorContains(t, err, "set nats.project")
	require.NoError(t, other.UseNATS("tls://daemon:wrong@"+c.addresses[0]))
	_, err = other.Run("landfall", "status")
	require.ErrorContains(t, err, "Authorization Violation")
	c.addProject(other, "other")
	require.NoError(t, other.Configure("nats.ca = ''"))
	_, err = other.Run("landfall", "status")
	require.ErrorContains(t, err, "certificate")
}

// BenchmarkOutsideCluster fills the turns lane across three workers, and then lets every story land.
func BenchmarkOutsideCluster(b *testing.B) {
	c := startCluster(b)
	for _, ceiling := range []int{50, 200} {
		b.Run(fmt.Sprint("ceiling=", ceiling), func(b *testing.B) {
			for b.Loop() {
				benchmarkCluster(b, c, ceiling)
			}
		})
	}
}

func benchmarkCluster(b *testing.B, c *cluster, ceiling int) {
	tf := c.startFleet(b, fmt.Sprint("bench-", time.Now().UnixNano()), fmt.Sprintf("fleet = {turns = %d, reviews = %[1]d}", ceiling))
	tf.daemon.stop()
	require.NoError(b, tf.Configure("nats.ack_wait = '30s'"))
	tf.daemon = tf.spawn(tf.Command("landfall", "drive", "--loop"))
	require.NoError(b, tf.Write("worker.sh", `until [ -e "$OUT/go" ]; do sleep 2; done; deliver`))
	require.NoError(b, tf.Write("gate-hook.sh", `for test in tests/*_test.sh; do . "./$test" || exit 1; done; exit 0`))
	for range 3 {
		tf.startWorker(tf.clone("worker", c.addresses...))
	}
	began := time.Now()
	tf.push(storyIDs(ceiling)...)
	tf.await("the lane to fill", func() bool { return strings.Count(tf.agentTurns(), "worker") >= ceiling })
	filled := time.Since(began)
	require.NoError(b, tf.Write("out/go", ""))
	for landed := 0; landed < ceiling; landed = strings.Count(tf.daemon.printed(), ": landed") {
		tf.await("the next landing", func() bool { return strings.Count(tf.daemon.printed(), ": landed") > landed })
	}
	took, status := time.Since(began), tf.status()
	require.Equal(b, events.Turns, status.Lanes[0].Name)
	require.Equal(b, ceiling, status.Lanes[0].Peak)
	b.ReportMetric(filled.Seconds(), "s-to-fill")
	b.ReportMetric(float64(ceiling)/took.Minutes(), "stories/min")
	b.ReportMetric(float64(status.Seq)/took.Seconds(), "events/s")
	for _, p := range append(slices.Collect(maps.Values(tf.workers)), tf.daemon) {
		p.stop()
	}
}

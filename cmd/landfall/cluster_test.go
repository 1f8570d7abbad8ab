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

// heldWorker waits for out/go, and says first that it is at work.
const heldWorker = `echo $$ >"$OUT/$LANDFALL_STORY.pid"; until [ -e "$OUT/go" ]; do sleep 0.3; done; deliver`

func storyIDs(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("S-", i+1))
	}
	return ids
}

// A trial is a fleet of a daemon and three workers, with every turn slot taken by a turn that waits.
type trial struct {
	*crowd
	// victim is a worker that got a turn, job is that turn, and proxy is its way to the cluster.
	victim string
	job    projections.RunningJobView
	proxy  *proxy
}

const trialTurns, trialStories = 4, 5

func (c *cluster) startTrial(t *testing.T, project string, settings ...string) *trial {
	f := &trial{crowd: c.newCrowd(t, project, append(settings, fmt.Sprint("fleet.turns = ", trialTurns))...)}
	require.NoError(t, f.Write("worker.sh", heldWorker))
	proxies, shared := map[string]*proxy{}, f.clone("worker", c.addresses...)
	for _, machine := range []rig{f.clone("worker", c.addresses...), shared, shared} {
		p := c.startProxy(t)
		proxies[f.hire(machine, "LANDFALL_NATS_URL="+urlFor("worker", p.addresses...))] = p
	}
	f.push(storyIDs(trialStories)...)
	f.await("every slot to be taken", func() bool { return strings.Count(f.agentTurns(), "worker") >= trialTurns })
	jobs := f.status().Lanes[0].Jobs
	require.Len(t, jobs, trialTurns)
	i := slices.IndexFunc(jobs, func(job projections.RunningJobView) bool { return proxies[job.Machine] != nil })
	require.GreaterOrEqual(t, i, 0, "the daemon has every turn: %v", jobs)
	f.job, f.victim, f.proxy = jobs[i], jobs[i].Machine, proxies[jobs[i].Machine]
	return f
}

func (f *crowd) agentTurns() string {
	text, _ := os.ReadFile(f.Out("turns"))
	return string(text)
}

// awaitMove waits until another machine has the victim's story.
func (f *trial) awaitMove() {
	f.await("another machine to take over", func() bool {
		return slices.ContainsFunc(f.status().Lanes[0].Jobs, func(job projections.RunningJobView) bool {
			return job.Story == f.job.Story && job.Machine != f.victim
		})
	})
}

// agentOfVictim returns a test of whether the agent that the victim runs now has ended.
func (f *trial) agentOfVictim() (ended func() bool) {
	var pid int
	f.await("the agent's process id", func() bool {
		text, _ := os.ReadFile(f.Out(string(f.job.Story) + ".pid"))
		_, err := fmt.Sscan(string(text), &pid)
		return err == nil
	})
	return func() bool { return syscall.Kill(pid, 0) != nil }
}

// finish lets the turns go on, and checks the promises once every story has landed.
func (f *trial) finish(driver *process) {
	require.NoError(f.t, f.Write("out/go", ""))
	f.awaitLandings(trialStories)
	for _, worker := range f.workers {
		worker.stop()
	}
	driver.stop()
	status := f.status()
	for _, lane := range status.Lanes {
		assert.LessOrEqual(f.t, lane.Peak, lane.Ceiling, lane.Name)
	}
	for _, st := range status.Stories {
		assert.Equal(f.t, 1, st.Attempts, "a failure of the machinery costs %s no attempt", st.ID)
	}
	f.must("git", "pull", "--quiet", "--ff-only", "origin", "main")
	f.landsOnce(storyIDs(trialStories)...)
}

func (f *crowd) awaitLandings(n int) {
	f.await("every story to land", func() bool {
		time.Sleep(300 * time.Millisecond)
		return strings.Count(f.must("landfall", "events", "--json", "--type", "applied"), "\n") >= n
	})
}

// TestOutsideAClusterKeepsThePromises runs each failure in a repository of its own, all on one cluster.
func TestOutsideAClusterKeepsThePromises(t *testing.T) {
	c := startCluster(t)
	t.Run("when", func(t *testing.T) {
		for name, fail := range map[string]func(*trial) (driver *process){
			"a-worker-is-killed": killWorker, "a-worker-is-frozen": freezeWorker,
			"a-worker-is-cut-off": cutWorkerOff, "the-daemon-is-killed": killDaemon, "the-daemon-is-frozen": freezeDaemon,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := c.startTrial(t, name)
				f.finish(fail(f))
			})
		}
	})
	t.Run("when the leader is killed", func(t *testing.T) {
		f := c.startTrial(t, "leader")
		stream, err := c.connect(t, "daemon").Stream(t.Context(), "landfall-events-leader")
		require.NoError(t, err)
		require.Len(t, stream.CachedInfo().Cluster.Replicas, 2)
		require.NoError(t, f.Write("out/go", ""))
		c.nodes[stream.CachedInfo().Cluster.Leader].kill()
		f.finish(f.daemon)
	})
}

func killWorker(f *trial) *process {
	ended := f.agentOfVictim()
	f.workers[f.victim].kill()
	delete(f.workers, f.victim)
	f.await("the agent to end with its worker", ended)
	f.awaitMove()
	return f.daemon
}

func freezeWorker(f *trial) *process {
	ended, worker := f.agentOfVictim(), f.workers[f.victim].cmd.Process
	require.NoError(f.t, worker.Signal(syscall.SIGSTOP))
	f.awaitMove()
	require.NoError(f.t, worker.Signal(syscall.SIGCONT))
	f.await("the thawed worker to stop its agent", ended)
	return f.daemon
}

func cutWorkerOff(f *trial) *process {
	ended := f.agentOfVictim()
	f.proxy.cut.Lock()
	defer f.proxy.cut.Unlock()
	f.await("the worker to stop its agent unasked", ended)
	f.awaitMove()
	return f.daemon
}

// standBy starts a second daemon, on another clone.
func (f *trial) standBy() *process {
	other := f.clone("daemon", f.cluster.addresses...)
	second := other.spawn(other.Command("landfall", "drive", "--loop"))
	second.says("standing by")
	return second
}

func killDaemon(f *trial) *process {
	second := f.standBy()
	f.daemon.kill()
	return second
}

func freezeDaemon(f *trial) *process {
	second := f.standBy()
	require.NoError(f.t, f.daemon.cmd.Process.Signal(syscall.SIGSTOP))
	require.NoError(f.t, f.Write("out/go", ""))
	second.says("landed as")
	require.NoError(f.t, f.daemon.cmd.Process.Signal(syscall.SIGCONT))
	f.daemon.says("stopped driving")
	f.daemon.stop()
	return second
}

func TestOutsideAWorkerFollowsThePolicyAndItsOwnPreflight(t *testing.T) {
	t.Parallel()
	f := startCluster(t).newCrowd(t, "policy")
	machine := f.clone("worker", f.cluster.addresses...)
	worker := f.workers[f.hire(machine)]

	// Only the worker's own folder holds this file.
	require.NoError(t, machine.Write("unfit", ""))
	f.daemon.stop()
	require.NoError(t, f.Write("fit.sh", fmt.Sprintf(`case $PWD in %[1]s/*) test ! -e %[1]s/unfit ;; esac`, machine.Dir)))
	require.NoError(t, f.Configure(fmt.Sprintf("gate.preflight = 'sh %s/fit.sh'", f.Dir)))
	f.daemon = f.spawn(f.Command("landfall", "drive", "--loop"))
	worker.says("takes no jobs: gate.preflight fails")
	f.push("S-1")
	f.awaitLandings(1)
	assert.NotContains(t, worker.said(), "started on")

	require.NoError(t, os.Remove(machine.Dir+"/unfit"))
	f.await("the worker to serve again", func() bool { return strings.Count(worker.said(), " serves ") == 2 })
	f.push("S-2", "S-3")
	f.awaitLandings(3)
	assert.Contains(t, worker.said(), "started on")
	assert.Empty(t, f.must("landfall", "events", "--json", "--type", "preflight"))
	_, err := f.clone("daemon", f.cluster.addresses...).Run("landfall", "drive")
	require.ErrorContains(t, err, "a daemon on another clone is driving")
	_, err = machine.Run("landfall", "daemon", "start")
	require.ErrorContains(t, err, "ermission")
	assert.Contains(t, machine.must("landfall", "status", "--json"), `"driving":true`)
	f.daemon.stop()
	assert.Contains(t, machine.must("landfall", "status"), "Nothing is driving")
	require.NoError(t, f.Check())
}

func TestOutsideABackupMovesAFleetToACluster(t *testing.T) {
	t.Parallel()
	c, r := startCluster(t), newRig(t)
	r.queue("S-1")
	r.must("landfall", "drive")
	r.must("landfall", "backup", r.Out("log.tar.gz"))
	history := r.must("landfall", "events", "--json")

	c.admit(r, "repo")
	_, err := r.Run("landfall", "drive")
	require.ErrorContains(t, err, "landfall restore FILE")
	assert.NotContains(t, r.must("landfall", "restore", r.Out("log.tar.gz")), "gap")
	assert.Equal(t, history, r.must("landfall", "events", "--json"))
	_, err = r.Run("landfall", "restore", r.Out("log.tar.gz"))
	require.ErrorContains(t, err, "never overwritten")
	r.queue("S-2")
	r.must("landfall", "drive")
	r.landsOnce("S-1", "S-2")

	// Another repository in a folder of the same name is kept out of this log.
	other := newRig(t)
	c.admit(other, "")
	_, err = other.Run("landfall", "drive")
	require.ErrorContains(t, err, "set nats.project")
	require.NoError(t, other.UseNATS("tls://daemon:wrong@"+c.addresses[0]))
	_, err = other.Run("landfall", "status")
	require.ErrorContains(t, err, "Authorization Violation")
	c.admit(other, "other")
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
	f := c.newCrowd(b, fmt.Sprint("bench-", time.Now().UnixNano()), fmt.Sprintf("fleet = {turns = %d, reviews = %[1]d}", ceiling))
	f.daemon.stop()
	require.NoError(b, f.Configure("nats.ack_wait = '30s'"))
	f.daemon = f.spawn(f.Command("landfall", "drive", "--loop"))
	require.NoError(b, f.Write("worker.sh", `until [ -e "$OUT/go" ]; do sleep 2; done; deliver`))
	require.NoError(b, f.Write("gate-hook.sh", `for test in tests/*_test.sh; do . "./$test" || exit 1; done; exit 0`))
	for range 3 {
		f.hire(f.clone("worker", c.addresses...))
	}
	began := time.Now()
	f.push(storyIDs(ceiling)...)
	f.await("the lane to fill", func() bool { return strings.Count(f.agentTurns(), "worker") >= ceiling })
	filled := time.Since(began)
	require.NoError(b, f.Write("out/go", ""))
	for landed := 0; landed < ceiling; landed = strings.Count(f.daemon.said(), ": landed") {
		f.await("the next landing", func() bool { return strings.Count(f.daemon.said(), ": landed") > landed })
	}
	took, status := time.Since(began), f.status()
	require.Equal(b, events.Turns, status.Lanes[0].Name)
	require.Equal(b, ceiling, status.Lanes[0].Peak)
	b.ReportMetric(filled.Seconds(), "s-to-fill")
	b.ReportMetric(float64(ceiling)/took.Minutes(), "stories/min")
	b.ReportMetric(float64(status.Seq)/took.Seconds(), "events/s")
	for _, p := range append(slices.Collect(maps.Values(f.workers)), f.daemon) {
		p.stop()
	}
}

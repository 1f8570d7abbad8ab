//go:build outside

package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// BenchmarkOutsideRandomNodeFailures delivers a board while leaders step down, and nodes die and freeze, at random.
// It looks for rare faults, so it is for running many times, and not for CI.
func BenchmarkOutsideRandomNodeFailures(b *testing.B) {
	for b.Loop() {
		deliverWithNodeFailures(b, startCluster(b))
	}
}

func deliverWithNodeFailures(b *testing.B, c *cluster) {
	const rounds, perRound = 12, 4
	tf := c.startFleet(b, "failures")
	shared := tf.clone("worker", c.addresses...)
	for _, machine := range []testSite{tf.clone("worker", c.addresses...), shared, shared} {
		tf.startWorker(machine)
	}
	ids, nc := storyIDs(rounds*perRound), c.connect(b, "daemon").Conn()
	author := tf.clone("daemon", c.addresses...)
	for batch := range slices.Chunk(ids, perRound) {
		author.queue(batch...)
		author.await("the stories to be pushed", func() bool {
			_, err := author.Run("sh", "-c", "git pull --quiet --rebase && git push --quiet")
			return err == nil
		})
		time.Sleep(rand.N(2 * time.Second))
		name := pick(slices.Collect(maps.Keys(c.nodes))...)
		node, away, began := c.nodes[name], rand.N(8*time.Second), time.Now()
		failure := pick("kill", "freeze", "step down", "step down")
		switch failure {
		case "kill":
			node.kill()
			time.Sleep(away)
			c.restart(name)
		case "freeze":
			require.NoError(b, node.cmd.Process.Signal(syscall.SIGSTOP))
			time.Sleep(away)
			require.NoError(b, node.cmd.Process.Signal(syscall.SIGCONT))
		default:
			for range 8 {
				// The request fails if the stream or consumer has no leader at the moment, which is fine.
				_, _ = nc.Request("$JS.API."+pick(
					"STREAM.LEADER.STEPDOWN.landfall-events-failures", "STREAM.LEADER.STEPDOWN.landfall-jobs-failures",
					"STREAM.LEADER.STEPDOWN.OBJ_landfall-blobs-failures", "CONSUMER.LEADER.STEPDOWN.landfall-jobs-failures."+pick("turns", "reviews", "lease"),
				), nil, time.Second)
				time.Sleep(away / 32)
			}
		}
		fmt.Printf("%s: %s, %s, for %v\n", began.Format(time.TimeOnly), failure, name, time.Since(began))
	}
	for landed := 0; landed < len(ids); {
		landed = strings.Count(tf.landfall("events", "--json", "--type", "applied"), "\n")
		tf.awaitLandings(min(landed+1, len(ids)))
	}
	for _, p := range append(slices.Collect(maps.Values(tf.workers)), tf.daemon) {
		p.stop()
	}
	for _, st := range tf.status().Stories {
		assert.Equal(b, 1, st.Attempts, "a failure of the machinery costs %s no attempt", st.ID)
	}
	tf.mustRun("git", "pull", "--quiet", "--ff-only", "origin", "main")
	tf.checkLandedOnce(ids...)
}

func pick(choices ...string) string { return choices[rand.N(len(choices))] }

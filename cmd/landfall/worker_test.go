package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes"
)

func TestTheClusterGrantsWorkersExactlyTheirEvents(t *testing.T) {
	accounts, err := os.ReadFile("../../deploy/nats/accounts.conf")
	require.NoError(t, err)
	var granted []events.Type
	for _, match := range regexp.MustCompile(`"landfall\.\*\.events\.(\w+)"`).FindAllSubmatch(accounts, -1) {
		granted = append(granted, events.Type(match[1]))
	}
	assert.Equal(t, slices.Repeat(lanes.WorkerProcessEvents(), 2), granted, "once as imports, and once as permissions")
}

func TestAWorkerSaysWhyItCannotJoin(t *testing.T) {
	t.Parallel()
	site := newTestSite(t)
	refused := func(why string, args ...string) {
		t.Helper()
		_, err := site.Run("landfall", append([]string{"worker"}, args...)...)
		require.ErrorContains(t, err, why)
	}
	refused("nats.url is not set")
	refused(`must be one of "turns","reviews"`, "--lanes", "applies")

	url := "nats://" + startNATS(t, "")
	nc, err := nats.Connect(url, nats.Timeout(waitTimeout))
	require.NoError(t, err)
	defer nc.Close()
	for format, why := range map[int]string{
		events.Format - 1: "run the same version of landfall as the daemon",
		events.Format:     "its policy has no remote",
		events.Format + 1: "upgrade landfall",
	} {
		site = newTestSite(t)
		require.NoError(t, site.Configure(fmt.Sprintf("nats = {url = %q, project = 'p%d'}", url, format)))
		refused("no daemon has driven the project")
		opened, err := events.Encode(events.Event{ID: "1", Time: time.Now(), Data: events.Opened{Format: format, Log: "log"}})
		require.NoError(t, err)
		_, err = nc.Request(fmt.Sprintf("landfall.p%d.events.opened", format), opened, waitTimeout)
		require.NoError(t, err)
		refused(why)
	}
}

// newSiteForWorkers returns a site that `landfall worker` can join: it has a remote and an external NATS server, and
// has been driven once.
func newSiteForWorkers(t *testing.T) testSite {
	site := newTestSite(t)
	require.NoError(t, site.Configure("remote = 'origin'", fmt.Sprintf("nats.url = 'nats://%s'", startNATS(t, ""))))
	site.checkAtEnd()
	site.mustRun("sh", "-ec", "git clone --quiet --bare . ../origin.git; git remote add origin ../origin.git")
	site.mustRun("landfall", "drive")
	return site
}

// awaitMachineName waits until a worker process is taking jobs, and returns the machine name that it uses in the log.
func (p *process) awaitMachineName() string {
	p.awaitOutput(" serves ")
	return regexp.MustCompile(`(\S+) serves `).FindStringSubmatch(p.printed())[1]
}

func TestWorkersOfOneHostNameAndPathAreToldApart(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	name := func() string {
		worker := site.spawn(site.Command("landfall", "worker"))
		defer worker.stop()
		return worker.awaitMachineName()
	}
	first := name()
	assert.Equal(t, first, name())
	site.mustRun("rm", "-r", site.stateFile(""))
	assert.NotEqual(t, first, name())
}

func TestAWorkerThatCannotPushSaysSoAndTakesNoJobs(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	refused := func(why string) {
		worker := site.spawn(site.Command("landfall", "worker"))
		worker.awaitOutput("takes no jobs: its work cannot be pushed: " + why)
		worker.stop()
		assert.NotContains(t, worker.printed(), " serves ")
	}
	site.mustRun("git", "config", "remote.origin.pushurl", "../missing.git")
	refused("origin cannot be reached")
	site.mustRun("git", "config", "--unset", "remote.origin.pushurl")

	t.Log("An attempt that a hook refuses stays on the worker, and follows once the remote takes it.")
	const attempt, hook = "refs/heads/impl/w1-worker-1", "../origin.git/hooks/pre-receive"
	site.mustRun("git", "update-ref", "refs/landfall/unsent/"+attempt, "HEAD")
	site.setPreReceiveHook("exit 1")
	refused("origin forbids the push")
	site.mustRun("rm", hook)
	worker := site.spawn(site.Command("landfall", "worker"))
	worker.awaitOutput(" serves ")
	worker.stop()
	assert.NotEmpty(t, site.mustRun("git", "ls-remote", "origin", "refs/landfall/impl/w1-worker-1"))
}

func TestAWorkerEmptiesItsCaches(t *testing.T) {
	t.Parallel()
	site := newSiteForWorkers(t)
	site.mustRun("sh", "-ec", "cd $HOME/.local/state/landfall/repo-*/; touch cache/built cache.full")
	worker := site.spawn(site.Command("landfall", "worker"))
	worker.awaitOutput(" serves ")
	worker.stop()
	assert.Empty(t, site.mustRun("find", "../home", "-name", "built", "-o", "-name", "cache.full"))
}

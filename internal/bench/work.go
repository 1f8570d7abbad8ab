package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"landfall/events"
	"landfall/internal/fleettest"
)

// A work is a board to deliver, with a scripted agent and a gate that take set times.
type work struct {
	stories     int
	agent, gate time.Duration
	// chained makes each story depend on the last.
	chained bool
	// implement replaces the worker's script, which writes the story's file and its test.
	implement string
	// prepare adds to the repository before the stories are committed.
	prepare func(fleettest.Site)
	config  []string
}

const (
	implementStory = `echo "$id" >"src/$id.txt"; echo "test -f src/$id.txt" >"tests/${id}_test.sh"`
	passAtOnce     = `echo '{"verdict": "pass", "reason": "it does", "criteria": [{"n": 1, "met": true, "evidence": "the file"}]}'`
	runTests       = `for test in tests/*_test.sh; do . "./$test" || exit 1; done`
)

func sleep(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("sleep %g; ", d.Seconds())
}

// lay makes a fresh site for the work. Confinement and synced appends are on, as they are by default.
func (b *bench) lay(w work) fleettest.Site {
	site := fleettest.Site{Dir: must(os.MkdirTemp(b.dir, "site")), Binary: b.binary}
	check(site.Lay())
	must(site.Run("git", "config", "gc.auto", "0"))
	if w.implement == "" {
		w.implement = implementStory
	}
	check(site.Configure(
		fmt.Sprintf("gate = {command = %q, parallel = 16}", "echo >>"+site.Out("gates")+"; "+sleep(w.gate)+runTests),
		fmt.Sprintf("worker.command = %q", "id=$LANDFALL_STORY; "+sleep(w.agent)+w.implement+`; git add -A && git commit -qm "$id"`),
		fmt.Sprintf("judge = {bridge = 'command', command = %q}", passAtOnce),
	))
	check(site.Configure(w.config...))
	if w.prepare != nil {
		w.prepare(site)
	}
	for n := 1; n <= w.stories; n++ {
		var fields []string
		if w.chained && n > 1 {
			fields = append(fields, fmt.Sprintf("depends_on: [S-%d]", n-1))
		}
		check(site.Story(fmt.Sprint("S-", n), fields...))
	}
	check(site.Commit("Add the stories"))
	must(site.Run("git", "tag", "start"))
	return site
}

// rewind puts a site back to before its delivery, with no log, but keeps its working copies and caches.
func rewind(site fleettest.Site) fleettest.Site {
	must(site.Run("git", "reset", "--quiet", "--hard", "start"))
	remove(filepath.Join(site.Repo(), ".git", "landfall"))
	remove(filepath.Join(site.Repo(), ".git", "landfall.opened"))
	remove(site.Out("gates"))
	return site
}

// A delivery is one drive, from a cold start to a quiet fleet.
type delivery struct {
	site     fleettest.Site
	took     time.Duration
	gateRuns int
}

func (w work) deliver(site fleettest.Site) delivery {
	began := time.Now()
	summary := must(site.Run("landfall", "drive"))
	d := delivery{site: site, took: time.Since(began)}
	if want := fmt.Sprintf(": %d landed.", w.stories); !strings.Contains(summary, want) {
		log.Fatalf("not all stories landed in %s: %s", site.Dir, summary)
	}
	gates, _ := os.ReadFile(site.Out("gates"))
	d.gateRuns = len(gates)
	return d
}

// A step is what the benchmark reads of an event.
type step struct {
	Seq  events.Seq
	Type events.Type
	Time time.Time
	Job  string
	Data struct {
		WallMS int64 `json:"wall_ms"`
	}
}

func steps(site fleettest.Site) (all []step) {
	for line := range strings.Lines(must(site.Run("landfall", "events", "--json"))) {
		var s step
		check(json.Unmarshal([]byte(line), &s))
		all = append(all, s)
	}
	return all
}

// measure delivers the work several times, each in a fresh site.
func (b *bench) measure(name string, w work, each ...func(delivery)) times {
	all := b.repeat(func() time.Duration {
		d := w.deliver(b.lay(w))
		for _, see := range each {
			see(d)
		}
		return d.took
	})
	b.medians[name] = all.median()
	return all
}

// measureWarm delivers the work once to warm its copies and caches, and then several times more in the same site.
func (b *bench) measureWarm(w work) (cold time.Duration, warm times) {
	site := b.lay(w)
	return w.deliver(site).took, b.repeat(func() time.Duration { return w.deliver(rewind(site)).took })
}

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

// A workload is a board to deliver, with a scripted agent and a gate that take fixed times.
type workload struct {
	stories     int
	agent, gate time.Duration
	// chained makes each story depend on the one before it.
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

var scriptedJudge = fmt.Sprintf("judge = {bridge = 'command', command = %q}", passAtOnce)

func sleepCommand(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("sleep %g; ", d.Seconds())
}

// newSite creates a site for the workload. The sandbox and synced appends are on, as they are by default.
func (b *bench) newSite(w workload) fleettest.Site {
	site := fleettest.Site{Dir: must(os.MkdirTemp(b.dir, "site")), Binary: b.binary}
	check(site.Create())
	must(site.Run("git", "config", "gc.auto", "0"))
	if w.implement == "" {
		w.implement = implementStory
	}
	check(site.Configure(
		fmt.Sprintf("gate = {command = %q, parallel = 24}", "echo >>"+site.Out("gates")+"; "+sleepCommand(w.gate)+runTests),
		fmt.Sprintf("worker.command = %q", "id=$LANDFALL_STORY; "+sleepCommand(w.agent)+w.implement+`; git add -A && git commit -qm "$id"`),
		scriptedJudge,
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
	removeAll(filepath.Join(site.Repo(), ".git", "landfall"))
	removeAll(filepath.Join(site.Repo(), ".git", "landfall.opened"))
	removeAll(site.Out("gates"))
	return site
}

// A driveResult is the measurement of one `landfall drive`, from a cold start until every story has landed.
type driveResult struct {
	site     fleettest.Site
	took     time.Duration
	gateRuns int
}

func (w workload) deliver(site fleettest.Site) driveResult {
	began := time.Now()
	summary := must(site.Run("landfall", "drive"))
	d := driveResult{site: site, took: time.Since(began)}
	if want := fmt.Sprintf(": %d landed.", w.stories); !strings.Contains(summary, want) {
		log.Fatalf("not all stories landed in %s: %s", site.Dir, summary)
	}
	gates, _ := os.ReadFile(site.Out("gates"))
	d.gateRuns = len(gates)
	return d
}

// A loggedEvent is what the benchmark reads of an event.
type loggedEvent struct {
	Seq  events.Seq
	Type events.Type
	Time time.Time
	Job  string
	Data struct {
		WallMS int64 `json:"wall_ms"`
	}
}

func readEvents(site fleettest.Site) (all []loggedEvent) {
	for line := range strings.Lines(must(site.Run("landfall", "events", "--json"))) {
		var s loggedEvent
		check(json.Unmarshal([]byte(line), &s))
		all = append(all, s)
	}
	return all
}

// measure delivers the work several times, each in a fresh site.
func (b *bench) measure(name string, w workload, each ...func(driveResult)) durations {
	all := b.repeat(func() time.Duration {
		d := w.deliver(b.newSite(w))
		for _, see := range each {
			see(d)
		}
		return d.took
	})
	b.medians[name] = all.median()
	return all
}

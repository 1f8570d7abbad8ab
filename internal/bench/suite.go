package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"landfall/internal/config"
	"landfall/internal/fleettest"
)

// released is the commit that W10 is compared with.
const released = "7f895e6"

// buildReleased builds that commit, at the first call, and returns the binary.
func (b *bench) buildReleased() string {
	dir := filepath.Join(b.dir, released)
	binary := filepath.Join(dir, "bin", "landfall")
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	build := exec.Command("sh", "-ec", `mkdir "$1"; git -C "$(git rev-parse --show-toplevel)" archive -o "$1/source.tar" "$2"
		cd "$1"; tar -xf source.tar; go build -ldflags '-s -w' -o "$3" ./cmd/landfall`, "sh", dir, released, binary)
	if output, err := build.CombinedOutput(); err != nil {
		log.Fatalf("cannot build %s, which -baselines=false does without: %v: %s", released, err, output)
	}
	return binary
}

// A suiteResult is the measurement of one delivery of a project's stories.
type suiteResult struct {
	driveResult
	landings, tests, trains int
}

// suites is how many times the whole suite could have run, for each landing, in place of the tests that did.
func (r suiteResult) suites() float64 { return float64(r.tests) / suiteSize / float64(r.landings) }

func (r suiteResult) String() string {
	return fmt.Sprintf("%.2f suites for each landing (tests: %d, trains: %d), in %s", r.suites(), r.tests, r.trains, formatDuration(r.took))
}

// deliver commits the project's stories, and measures their delivery.
func (p project) deliver(site fleettest.Site) suiteResult {
	for n := 1; n <= p.stories; n++ {
		check(site.Story(fmt.Sprint("S-", n)))
	}
	check(site.Commit("Add the stories"))
	r := suiteResult{driveResult: workload{stories: p.stories}.deliver(site), landings: p.stories}
	r.tests = readCounter(site, "tests")
	for _, e := range readEvents(site) {
		if e.Type == "train_built" {
			r.trains++
		}
	}
	return r
}

// readCounter returns the size of a file in out/, to which each thing that is counted has appended a byte.
func readCounter(site fleettest.Site, name string) int { return len(must(os.ReadFile(site.Out(name)))) }

// retried returns the numbers of the stories that took more than one attempt to land.
func retried(site fleettest.Site) (stories []int) {
	var report struct {
		Landed []struct {
			Story    string
			Attempts int
		}
	}
	check(json.Unmarshal([]byte(must(site.Run("landfall", "report", "--json"))), &report))
	for _, landing := range report.Landed {
		if landing.Attempts != 1 {
			stories = append(stories, must(strconv.Atoi(strings.TrimPrefix(landing.Story, "S-"))))
		}
	}
	return stories
}

func (b *bench) suitesRow(name string, r suiteResult, target float64) {
	b.row(name, fmt.Sprintf("%g suites", target), r.suites() <= target, "%s", r)
}

// realSuite returns W10 for one language. Its baseline keeps the cores busy, so it runs here and not beside the others.
func realSuite(language string) func(*bench) {
	return func(b *bench) {
		name, p := "W10-"+language, project{language: language, stories: defaultStories}
		r := p.deliver(b.newProjectSite(name, b.binary, p))
		b.suitesRow(name+" real suite", r, 0.3)
		if !b.withBaselines {
			b.row(name+" wall time", "", true, "%s", formatDuration(r.took))
			return
		}
		log.Printf("running the baseline of %s", name)
		baseline := p.deliver(b.newProjectSite(name+"-"+released, b.buildReleased(), p))
		b.row(name+" at "+released, "", true, "%s", baseline)
		share := ratio(r.took, baseline.took)
		b.row(name+" wall time", "0.25×", share <= 0.25, "%s: %.2f× of %s's %s", formatDuration(r.took), share, released, formatDuration(baseline.took))
	}
}

func (b *bench) badApples() {
	p := project{language: "node", stories: defaultStories, badApples: true}
	r := p.deliver(b.newProjectSite("W11", b.binary, p))
	b.suitesRow("W11 bad apples", r, 0.6)
	bad, others := 0, 0
	for _, story := range retried(r.site) {
		if _, errs := mistakes[story]; errs {
			bad++
		} else {
			others++
		}
	}
	b.row("W11 stories sent back", "no others", others == 0, "%d of the %d bad apples, and %d others", bad, len(mistakes), others)
}

func (b *bench) flaky() {
	p := project{language: "node", stories: defaultStories, flaky: true}
	r := p.deliver(b.newProjectSite("W12", b.binary, p))
	b.suitesRow("W12 flaky", r, 0.6)
	sentBack := len(retried(r.site))
	b.row("W12 stories sent back", "none", sentBack == 0, "%d", sentBack)
	named := strings.Contains(must(r.site.Run("landfall", "report")), flakyTest)
	b.row("W12 `report`", "names the test", named, "%s the test", map[bool]string{true: "names", false: "does not name"}[named])
}

func (b *bench) oneStory() {
	p := project{language: "node", stories: 1}
	site := b.newProjectSite("W13", b.binary, p)
	must(site.Run("landfall", "drive"))
	if ran := readCounter(site, "tests"); ran < suiteSize {
		log.Fatalf("the base is not known to be green in %s: only %d tests ran", site.Dir, ran)
	}
	check(os.Remove(site.Out("tests")))
	b.suitesRow("W13 one story", p.deliver(site), 1.1)
}

func (b *bench) slowSetup() {
	const setupTime = 5 * time.Second
	p := project{language: "node", stories: defaultStories}
	site := b.newProjectSite("W14", b.binary, p)
	setup := must(config.Load(site.Repo())).Gate.Setup
	check(site.Configure(fmt.Sprintf("gate.setup = %q", "echo >>"+site.Out("setups")+"; "+sleepCommand(setupTime)+setup)))
	check(site.Commit("Slow down the set-up"))
	r := p.deliver(site)
	each := float64(readCounter(site, "setups")) / float64(r.landings)
	b.row("W14 set-up", "2.3 set-ups", each <= 2.3, "%.2f set-ups and %s", each, r)
}

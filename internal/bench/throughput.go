package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"landfall/internal/fleettest"
)

const defaultStories = 28

var (
	overheadLoad = workload{stories: defaultStories}
	pipelineLoad = workload{stories: defaultStories, agent: 2 * time.Second, gate: time.Second}
	slowGateLoad = workload{stories: defaultStories, agent: 2 * time.Second, gate: 4 * time.Second}
	// In each of the first three batches, one story's test fails if another story's file exists. Whichever of the two
	// is blamed removes that condition at its second attempt.
	conflictsLoad = workload{stories: defaultStories, agent: 2 * time.Second, gate: 4 * time.Second, implement: implementStory + `
		n=${id#S-}
		case $LANDFALL_ATTEMPT-$n in
		1-4 | 1-11 | 1-18) echo "test -f src/$id.txt -a ! -f src/S-$((n - 3)).txt" >"tests/${id}_test.sh" ;;
		2-1 | 2-8 | 2-15) echo true >"tests/S-$((n + 3))_test.sh" ;;
		esac`}
)

// idealTime is how long the workload would take if Landfall had no overhead: the first batch of agents, then each
// further batch at the pace of the slower of agent and gate, and three gate runs for the last batch.
func (w workload) idealTime() time.Duration {
	const lanes = 7
	return w.agent + time.Duration((w.stories+lanes-1)/lanes-1)*max(w.agent, w.gate) + 3*w.gate
}

func (b *bench) overhead() {
	all := b.measure("W1", overheadLoad)
	rate := defaultStories / all.median().Seconds()
	b.row("W1 overhead", "20 a second", rate >= 20, "%s: %.1f landings a second", all, rate)
	b.row("W1 processes", "", true, "%.1f git processes for each landing", float64(b.countGit(overheadLoad))/defaultStories)
}

// countGit counts the git processes that Landfall itself starts, through a wrapper on PATH. Those that agents start are
// not counted.
func (b *bench) countGit(w workload) int {
	site := b.newSite(w)
	wrapper := filepath.Join(b.dir, "git")
	defer removeAll(wrapper)
	check(os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\n[ -n \"$LANDFALL_SLOT\" ] || echo >>%s\nexec %s \"$@\"\n",
		site.Out("git"), must(exec.LookPath("git"))), 0o755))
	w.deliver(site)
	return len(must(os.ReadFile(site.Out("git"))))
}

func (b *bench) againstBaseline(name, title string, all durations, target float64) {
	if baseline, ran := b.baselines[name]; ran {
		speed := ratio(baseline, all.median())
		b.row(name+" "+title, fmt.Sprintf("%g×", target), speed >= target, "%s: %.1f× the baseline's %s", all, speed, formatDuration(baseline))
	} else {
		b.row(name+" "+title, "", true, "%s", all)
	}
}

func (b *bench) pipeline() {
	all := b.measure("W2", pipelineLoad)
	b.againstBaseline("W2", "pipeline", all, 4.5)
	over := ratio(all.median(), pipelineLoad.idealTime())
	b.row("W2 against the ideal", "1.2×", over <= 1.2, "%.2f× of %s", over, formatDuration(pipelineLoad.idealTime()))
}

func (b *bench) slowGate() {
	var runs []int
	b.againstBaseline("W3", "slow gate", b.measure("W3", slowGateLoad, func(d driveResult) { runs = append(runs, d.gateRuns) }), 8)
	slices.Sort(runs)
	each := float64(runs[len(runs)/2]) / defaultStories
	b.row("W3 gate runs", "3.3", each <= 3.3, "%.2f for each landing", each)
}

func (b *bench) conflicts() { b.againstBaseline("W4", "conflicts", b.measure("W4", conflictsLoad), 4) }

// chain delivers stories that each depend on the one before. All of the time counts as overhead, including the agent's
// and the gate's.
func (b *bench) chain() {
	w := workload{stories: 10, chained: true}
	var delays durations
	all := b.measure("W5", w, func(d driveResult) {
		log := readEvents(d.site)
		for _, s := range log {
			// The id of a story's job ends with the sequence number of the event that made it runnable.
			if parts := strings.Split(s.Job, "-"); s.Type == "started" && len(parts) == 3 && parts[0] != "check" {
				delays = append(delays, s.Time.Sub(log[must(strconv.Atoi(parts[2]))-1].Time))
			}
		}
	})
	link := all.median() / time.Duration(w.stories)
	b.row("W5 chain", "150 ms", link < 150*time.Millisecond, "%s: %s for each link", all, formatDuration(link))
	slices.Sort(delays)
	b.row("W5 from an event to the next job", "", true, "p50 %s, p99 %s", formatDuration(delays.median()), formatDuration(delays.percentile(99)))
}

func addLargeTree(site fleettest.Site) {
	for n := range 15_000 {
		check(site.Write(fmt.Sprintf("repo/lib/%d/%d/file%d.txt", n/500, n/20, n), strings.Repeat(fmt.Sprintln("line of file", n), 40)))
	}
}

func (b *bench) largeTree() {
	w := pipelineLoad
	w.prepare = addLargeTree
	if b.medians["W2"] == 0 {
		b.measure("W2", pipelineLoad)
	}
	// The last site of the cold runs has its working copies, and serves for the warm ones.
	var site fleettest.Site
	cold := b.measure("W6", w, func(d driveResult) { site = d.site })
	warm := b.repeat(func() time.Duration { return w.deliver(rewind(site)).took })
	row := func(title string, all durations, target float64) {
		over := ratio(all.median(), b.medians["W2"])
		b.row("W6 "+title, fmt.Sprintf("%g×", target), over <= target, "%s: %.2f× of W2", all, over)
	}
	row("large tree", warm, 1.5)
	row("from cold", cold, 1.8)
}

// scale uses a gate whose own cost does not grow with the number of stories.
func (b *bench) scale() {
	w := workload{stories: defaultStories, config: []string{`gate = {command = 'true', validate = '. ./$LANDFALL_TESTS'}`}}
	few := b.measure("few", w)
	w.stories *= 10
	many := b.measure("many", w)
	growth := ratio(many.median(), few.median())
	b.row("Ten times the stories", "12×", growth <= 12, "%s for %d: %.1f× of %s", many, w.stories, growth, formatDuration(few.median()))
}

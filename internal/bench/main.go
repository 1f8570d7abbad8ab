// Bench runs the workloads of docs/internals/performance.md through the real binary, and prints their table.
//
//	go run ./internal/bench [-runs N] [-baselines=false] [-keep] [WORKLOAD...]
//
// W10 stands for W10-node, W10-pytest and W10-go.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"landfall/internal/fleettest"
	"landfall/internal/proc"
)

// A bench is one run of this program. Its figures are compared only with each other, because a machine's speed varies
// between runs.
type bench struct {
	dir, binary   string
	runs          int
	withBaselines bool
	// out receives the table.
	out io.Writer
	// baselines holds each workload's time with the baseline settings, and medians its median time with the default
	// ones.
	baselines, medians map[string]time.Duration
	missed             bool
}

var benchmarks = []struct {
	name string
	run  func(*bench)
}{
	{"W1", (*bench).overhead}, {"W2", (*bench).pipeline}, {"W3", (*bench).slowGate}, {"W4", (*bench).conflicts},
	{"W5", (*bench).chain}, {"W6", (*bench).largeTree}, {"W8", (*bench).longHistory},
	{"W9", (*bench).idle}, {"W10-node", realSuite("node")}, {"W10-pytest", realSuite("pytest")}, {"W10-go", realSuite("go")},
	{"W11", (*bench).badApples}, {"W12", (*bench).flaky}, {"W13", (*bench).oneStory}, {"W14", (*bench).slowSetup},
	{"scale", (*bench).scale}, {"commands", (*bench).commands},
}

func main() {
	proc.Main()
	log.SetFlags(0)
	b := &bench{out: os.Stdout, baselines: map[string]time.Duration{}, medians: map[string]time.Duration{}}
	flag.IntVar(&b.runs, "runs", 5, "runs of each workload, apart from W10 to W14, which run once")
	flag.BoolVar(&b.withBaselines, "baselines", true,
		"also run the baselines. Those of W2 to W4 take five minutes together, and that of W10 twelve for each language")
	keep := flag.Bool("keep", false, "leave the sites for inspection, and print their folder")
	flag.Parse()
	chosen := func(name string) bool { return isChosen(name, flag.Args()) }

	b.dir = must(os.MkdirTemp("", "landfall-bench"))
	if *keep {
		log.Printf("the sites are kept in %s", b.dir)
	}
	b.binary = must(fleettest.Build(b.dir))
	if b.withBaselines {
		b.runBaselines(chosen)
	}
	_, _ = fmt.Fprintf(b.out, "%s/%s, %d cores, %s; median of %d (least to most), or one run\n\n| | Measured | Target | Met |\n|---|---|---|---|\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), b.runs)
	for _, w := range benchmarks {
		if chosen(w.name) {
			w.run(b)
		}
	}
	if !*keep {
		removeAll(b.dir)
	}
	if b.missed {
		log.Print("a target was missed")
	}
}

// isChosen reports whether the arguments ask for a workload, by its name or by the part before a hyphen.
func isChosen(name string, args []string) bool {
	group, _, _ := strings.Cut(name, "-")
	return len(args) == 0 || slices.Contains(args, name) || slices.Contains(args, group)
}

// runBaselines runs each of W2 to W4 once, with one story in each train and no test result reused.
// These runs mostly sleep, so they run in parallel.
func (b *bench) runBaselines(chosen func(string) bool) {
	var all sync.WaitGroup
	var mu sync.Mutex
	for name, w := range map[string]workload{"W2": pipelineLoad, "W3": slowGateLoad, "W4": conflictsLoad} {
		if chosen(name) {
			log.Printf("running the baseline of %s", name)
			w.config = []string{"fleet.max_train_size = 1", "gate.always_rerun = true"}
			all.Go(func() {
				took := w.deliver(b.newSite(w)).took
				mu.Lock()
				defer mu.Unlock()
				b.baselines[name] = took
			})
		}
	}
	all.Wait()
}

// row prints one row of the table. An empty target means that the figure is only reported.
func (b *bench) row(name, target string, met bool, format string, args ...any) {
	verdict := map[bool]string{true: "yes", false: "NO"}[met]
	if target == "" {
		target, verdict = "reported", ""
	} else if !met {
		b.missed = true
	}
	_, _ = fmt.Fprintf(b.out, "| %s | %s | %s | %s |\n", name, fmt.Sprintf(format, args...), target, verdict)
}

// durations are the times of several runs, in ascending order.
type durations []time.Duration

func (b *bench) repeat(run func() time.Duration) (all durations) {
	for range b.runs {
		all = append(all, run())
	}
	slices.Sort(all)
	return all
}

func (t durations) percentile(p int) time.Duration { return t[min(len(t)*p/100, len(t)-1)] }

func (t durations) median() time.Duration { return t.percentile(50) }

func (t durations) String() string {
	return fmt.Sprintf("%s (%s to %s)", formatDuration(t.median()), formatDuration(t[0]), formatDuration(t[len(t)-1]))
}

func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	default:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Seconds()*1000), ".0") + " ms"
	}
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// removeAll deletes a folder, as far as it can: Go's module cache is read-only.
func removeAll(dir string) { _ = os.RemoveAll(dir) }

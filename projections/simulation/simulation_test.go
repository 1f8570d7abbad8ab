package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

var (
	seeds   = flag.Uint64("seeds", 400, "how many seeds to run, from 1")
	oneSeed = flag.Uint64("seed", 0, "run only this seed, and print its log")
)

func TestSimulation(t *testing.T) {
	if *oneSeed != 0 {
		simulate(t, *oneSeed)
		return
	}
	shards := uint64(runtime.GOMAXPROCS(0))
	for shard := range shards {
		t.Run(fmt.Sprint("shard", shard), func(t *testing.T) {
			t.Parallel()
			for seed, failures := shard+1, 0; seed <= *seeds && failures < 10; seed += shards {
				if !simulate(t, seed) {
					failures++
				}
			}
		})
	}
}

func simulate(t *testing.T, seed uint64) (passed bool) {
	w := newWorld(seed)
	defer func() {
		problem := recover()
		if *oneSeed != 0 {
			for _, e := range w.log {
				t.Logf("%4d %-4s %-18s %s", e.Seq, e.Story, e.Job, explain.Describe(e))
			}
		}
		if why, failed := problem.(failure); failed {
			t.Errorf("-seed %d: %s", seed, why)
		} else if problem != nil {
			panic(fmt.Sprintf("-seed %d: %v", seed, problem))
		}
		for _, j := range w.runners {
			j.stop()
		}
	}()

	for range w.IntN(500) {
		w.step()
		if w.chance(6) {
			w.operatorAction()
		}
	}
	// Without a person, however badly the agents do, the fleet becomes idle and every story has a reason for waiting.
	w.runUntilIdle()
	w.checkIdle()

	// With a person who does what status says, and agents who then do well, every story lands.
	w.failureRate, w.flaky, w.outage, w.protected, w.filtersPushes = 0, false, false, false, false
	for head, made := range w.candidates {
		made.clashes = ""
		w.candidates[head] = made
	}
	for round := 0; ; round++ {
		w.runUntilIdle()
		if !w.resolveAttention() {
			break
		}
		if round > 200 {
			failf("a person is needed again and again")
		}
	}
	for _, view := range w.state.Status(w.now).Stories {
		if view.Reason != nil {
			failf("%s never lands: it is %s, %+v", view.ID, view.State, *view.Reason)
		}
	}
	w.checkSnapshot()
	return true
}

// step lets one thing happen.
func (w *world) step() {
	switch n := w.IntN(10); {
	case n < 4 && len(w.runners) > 0:
		i := w.IntN(len(w.runners))
		if _, more := w.runners[i].step(); !more {
			w.runners = slices.Delete(w.runners, i, i+1)
		}
	case n < 7 && len(w.queue) > 0:
		w.startJob(w.IntN(len(w.queue)))
	case n == 9:
		w.now = w.now.Add(time.Duration(w.IntN(2000)) * time.Millisecond)
		w.observe()
	case n >= 7 || len(w.runners) == 0:
		w.reconcile()
	}
}

// runUntilIdle runs the fleet until everything left waits for a person, a base that stays red, or a remote that keeps
// refusing pushes.
func (w *world) runUntilIdle() {
	const maxBackoffs = 20 // back-offs in a row that bring no landing
	waited, base := 0, w.base
	for range 50_000 {
		if len(w.runners) > 0 || len(w.queue) > 0 {
			w.step()
			continue
		}
		actions := w.reconcile()
		if !actions.Idle || w.observe() {
			continue
		}
		stillRed := w.state.Base.Red != nil && (w.outage || !w.passes(w.base)) && !actions.WakeAt.Before(w.state.Base.Recheck.Until)
		waited++
		if w.base != base {
			waited, base = 0, w.base
		}
		if actions.WakeAt.IsZero() || stillRed || w.filtersPushes && w.state.Forge.IsDown(events.ServiceBase) && waited > maxBackoffs {
			return
		}
		w.now = actions.WakeAt
	}
	failf("the fleet never becomes idle")
}

func (w *world) checkIdle() {
	status := w.state.Status(w.now)
	for _, view := range status.Stories {
		// Each attempt can be preceded by the most conflicts that are allowed in a row, and each action of a person
		// can grant new attempts.
		if most := (1 + w.operatorActions) * w.policy.Fleet.Attempts * (1 + w.policy.Resilience.MaxConsecutiveFailures); w.finishedTurns[view.ID] > most {
			failf("%s had %d finished turns, and the bound is %d", view.ID, w.finishedTurns[view.ID], most)
		}
		if view.State == projections.Landed || view.State == projections.Done {
			continue
		}
		moving := []projections.WaitCode{projections.WaitQueued, projections.WaitRunning, projections.WaitStopping}
		if why := view.Reason; why == nil || why.Message == "" || why.Since.IsZero() || slices.Contains(moving, why.Code) {
			failf("%s is %s in an idle fleet, and gives no reason: %+v", view.ID, view.State, why)
		}
	}
	for _, item := range status.Attention {
		if item.Command == "" || item.Since.IsZero() {
			failf("no command, or no age: %+v", item)
		}
	}
}

// checkSnapshot shows that a snapshot and its tail give what a full replay gives, at every later event.
func (w *world) checkSnapshot() {
	cut := w.IntN(len(w.log))
	full := projections.New()
	for _, e := range w.log[:cut] {
		full.Apply(e)
	}
	full.Status(w.now) // This builds the indexes, which the restored state has to build for itself.
	snapshot, err := full.Snapshot()
	if err != nil {
		failf("%v", err)
	}
	restored, err := projections.FromSnapshot(snapshot)
	if err != nil {
		failf("%v", err)
	}
	view := func(s *projections.State, e events.Event) string {
		text, err := json.Marshal([]any{s.Status(e.Time), projections.Decide(s, e.Time)})
		return fmt.Sprint(string(text), err)
	}
	for i, e := range w.log[cut:] {
		full.Apply(e)
		restored.Apply(e)
		if (i%25 == 0 || e.Seq == w.state.Head.Seq) && view(full, e) != view(restored, e) {
			failf("from a snapshot at %d, event %d gives\n%s\nand not\n%s", cut, e.Seq, view(restored, e), view(full, e))
		}
	}
	if last := w.log[len(w.log)-1]; view(full, last) != view(w.state, last) {
		failf("a replay gives another state than the run did")
	}
}

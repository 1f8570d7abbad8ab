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
		for _, j := range w.workers {
			j.stop()
		}
	}()

	for range w.IntN(500) {
		if w.step(); w.chance(6) {
			w.meddle()
		}
	}
	// Left alone, however badly its agents do, the fleet comes to rest, and every story says why.
	w.rest()
	w.checkRest()

	// With a person who does what status says, and agents who then do well, every story lands.
	w.trouble, w.flaky, w.outage, w.protected, w.picky = 0, false, false, false, false
	for head, made := range w.candidates {
		made.clashes = ""
		w.candidates[head] = made
	}
	for round := 0; ; round++ {
		if w.rest(); !w.help() {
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
	case n < 4 && len(w.workers) > 0:
		i := w.IntN(len(w.workers))
		if _, more := w.workers[i].step(); !more {
			w.workers = slices.Delete(w.workers, i, i+1)
		}
	case n < 7 && len(w.queue) > 0:
		w.deliver(w.IntN(len(w.queue)))
	case n == 9:
		w.now = w.now.Add(time.Duration(w.IntN(2000)) * time.Millisecond)
		w.observe()
	case n >= 7 || len(w.workers) == 0:
		w.reconcile()
	}
}

// rest runs the fleet until all that is left waits for a person, for a base that stays red, or for a remote that stays shut.
func (w *world) rest() {
	const patience = 20 // back-offs in a row that bring no landing
	waited, base := 0, w.base
	for range 50_000 {
		if len(w.workers) > 0 || len(w.queue) > 0 {
			w.step()
			continue
		}
		plan := w.reconcile()
		if !plan.Idle || w.observe() {
			continue
		}
		stillRed := w.state.Base.Red != nil && (w.outage || !w.sound(w.base)) && !plan.WakeAt.Before(w.state.Base.Recheck.Until)
		if waited++; w.base != base {
			waited, base = 0, w.base
		}
		if plan.WakeAt.IsZero() || stillRed || w.picky && w.state.Forge.IsDown(events.ServiceBase) && waited > patience {
			return
		}
		w.now = plan.WakeAt
	}
	failf("the fleet does not come to rest")
}

func (w *world) checkRest() {
	status := w.state.Status(w.now)
	for _, view := range status.Stories {
		// Each attempt can be preceded by as many contests as are put up with, and each act of a person can grant a fresh budget.
		if most := (1 + w.acts) * w.policy.Fleet.Attempts * (1 + w.policy.Resilience.MaxConsecutiveFailures); w.paid[view.ID] > most {
			failf("%s was paid for %d times, and the bound is %d", view.ID, w.paid[view.ID], most)
		}
		if view.State == projections.Landed || view.State == projections.Done {
			continue
		}
		moving := []projections.WaitCode{projections.WaitQueued, projections.WaitRunning, projections.WaitStopping}
		if why := view.Reason; why == nil || why.Message == "" || why.Since.IsZero() || slices.Contains(moving, why.Code) {
			failf("%s is %s at rest, for no named reason: %+v", view.ID, view.State, why)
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

package simulation

import (
	"fmt"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/report"
)

// TestApplyFoldsWhateverCheckAccepts stops a simulation at a random point, and continues with random events that no
// correct job would append. An event that Check accepts stays in the log for ever, so neither Apply nor any view may
// panic on it.
func TestApplyFoldsWhateverCheckAccepts(t *testing.T) {
	t.Parallel()
	accepted := map[events.Type]int{}
	for seed := range *seeds {
		if *oneSeed != 0 && seed+1 != *oneSeed {
			continue
		}
		if problem := foldAnything(newWorld(seed+1), accepted); problem != "" {
			t.Errorf("-seed %d: %s", seed+1, problem)
		}
	}
	if most := len(events.Catalog()) * 2 / 3; *oneSeed == 0 && len(accepted) < most {
		t.Errorf("Check accepted only %d types of event, so the test says little: %v", len(accepted), accepted)
	}
}

func foldAnything(w *world, accepted map[events.Type]int) (problem string) {
	var last events.Event
	defer func() {
		if r := recover(); r != nil {
			problem = fmt.Sprintf("after %s %s %+v: %v\n%s", last.Type(), last.Story, last.Data, r, debug.Stack())
		}
		for _, j := range w.runners {
			j.stop()
		}
	}()
	for range w.IntN(300) {
		w.step()
		if w.chance(6) {
			w.operatorAction()
		}
	}
	g := newGenerator(w)
	s := w.state
	try := func(e events.Event) {
		w.now = w.now.Add(time.Duration(w.IntN(3000)) * time.Millisecond)
		e.Seq, e.Time, e.Actor = s.Head.Seq+1, w.now, "operator"
		last = e
		if s.Check(e) != nil {
			return
		}
		accepted[e.Type()]++
		s.Apply(e)
		g.learn(reflect.ValueOf(e))
		explain.Describe(e)
		s.Status(w.now)
		report.Build(s, time.Time{}, w.now)
		s.ForgeTasks()
		s.ReleaseView(w.now)
		s.NextTrain(0)
		_, _ = s.GatedTrain()
	}
	for range 150 {
		try(g.event())
		if !w.chance(30) {
			continue
		}
		actions := projections.Decide(s, w.now)
		for _, e := range actions.Events {
			try(e)
		}
		for _, job := range actions.Jobs {
			try(events.Event{Story: job.Story, Wave: job.Wave, Job: job.ID, Data: events.Started{Kind: job.Kind, Lane: job.Lane}})
		}
	}
	return ""
}

// A generator makes events out of the values that a log holds, so that many of them get past Check.
type generator struct {
	*world
	values map[reflect.Type][]reflect.Value
}

func newGenerator(w *world) generator {
	g := generator{world: w, values: map[reflect.Type][]reflect.Value{}}
	for _, e := range w.log {
		g.learn(reflect.ValueOf(e))
	}
	g.learn(reflect.ValueOf(struct {
		Endings []events.Ending
		Faults  []events.FaultKind
		Gates   []events.ApprovalGate
		Causes  []events.Cause
		Pulls   []events.PullState
		Service events.Service
	}{
		[]events.Ending{events.EndFinished, events.EndFailed, events.EndTimedOut, events.EndStuck, events.EndOverBudget, events.EndFault},
		[]events.FaultKind{events.FaultHost, events.FaultFlake, events.FaultUsageLimit, events.FaultForbidden, events.FaultFilter},
		[]events.ApprovalGate{events.MergeApproval, events.UnverifiableApproval, events.ReleaseApproval, events.PRDApproval, events.PublishApproval},
		[]events.Cause{events.CauseSetup, events.CauseTimeout},
		[]events.PullState{events.PullOpen, events.PullMerged, events.PullClosed},
		events.ServiceBase,
	}))
	return g
}

// learn records a value and, recursively, its parts.
func (g generator) learn(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		if !v.IsNil() {
			g.learn(v.Elem())
		}
		return
	case reflect.Slice:
		for i := range v.Len() {
			g.learn(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				g.learn(value)
			}
		}
	default:
	}
	if !v.IsZero() {
		g.values[v.Type()] = append(g.values[v.Type()], v)
	}
}

// value returns a value of a type: one of the latest that the log holds, with some parts changed, or a new one.
func (g generator) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	known := g.values[t]
	if len(known) > 0 && g.chance(85) {
		v.Set(pick(g.world, known[max(0, len(known)-1-g.IntN(40)):]))
	}
	switch t.Kind() {
	case reflect.Struct:
		fresh := v.IsZero()
		for field, value := range v.Fields() {
			if field.IsExported() && (fresh || g.chance(25)) {
				value.Set(g.value(field.Type))
			}
		}
	case reflect.Pointer:
		if g.chance(50) {
			v.Set(reflect.New(t.Elem()))
			v.Elem().Set(g.value(t.Elem()))
		}
	case reflect.Slice:
		for v.IsZero() && g.chance(50) || g.chance(10) {
			v.Set(reflect.Append(v.Slice3(0, v.Len(), v.Len()), g.value(t.Elem())))
		}
	case reflect.Bool:
		v.SetBool(g.chance(50))
	case reflect.Int:
		v.SetInt(int64(g.IntN(5) - 1))
	default:
	}
	return v
}

func (g generator) event() events.Event {
	data := pick(g.world, events.Catalog())
	if len(g.log) > 0 && g.chance(50) {
		data = pick(g.world, g.log).Data // The types that are common get more tries.
	}
	e := events.New(g.value(reflect.TypeOf(data)).Interface().(events.Data))
	if g.chance(50) {
		e.Story = pick(g.world, g.stories)
	}
	if jobs := slices.Sorted(maps.Keys(g.state.Running)); len(jobs) > 0 && g.chance(70) {
		run := g.state.Running[pick(g.world, jobs)]
		e.Job, e.Run = run.ID, run.Token
		if g.chance(80) {
			e.Story, e.Wave = run.Story, run.Wave
		}
	}
	return e
}

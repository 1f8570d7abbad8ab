package simulation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/invariants"
)

// A commit is a commit of the fake repository: the candidates merged into it, the operator's edits, and the board.
type commit struct {
	parent events.SHA
	holds  map[events.SHA]bool
	edits  int
	broken bool
	board  map[events.StoryID]events.Card
}

// A candidate is a worker's commit, with the properties that decide how gates, merges and pushes treat it.
type candidate struct {
	story events.StoryID
	// clashes makes the gate red beside a candidate of that story, and conflicts makes the merge fail.
	clashes, conflicts events.StoryID
	fixesBase          bool
	// refusedByRemote makes a remote that filters pushes refuse any push that contains this candidate.
	refusedByRemote bool
	// heldBack counts the pushes of this candidate that were refused because of another one.
	heldBack int
	writes   []string
}

// A world is everything outside the pure core.
type world struct {
	*rand.Rand
	now time.Time

	state   *projections.State
	checker *invariants.Checker
	log     []events.Event

	policy     events.Policy
	stories    []events.StoryID
	commits    map[events.SHA]commit
	candidates map[events.SHA]candidate
	base       events.SHA
	outage     bool
	flaky      bool
	// A protected remote refuses every push. One that filters pushes refuses those with a refusedByRemote candidate.
	protected, filtersPushes bool

	queue   []projections.Job
	runners []*runner

	// failureRate is how likely things are to go wrong, in percent.
	failureRate int
	// finishedTurns counts each story's finished turns, and operatorActions everything that people have done.
	finishedTurns   map[events.StoryID]int
	operatorActions int
}

// A failure ends a simulation. It is raised by panic, since it can arise deep in a job.
type failure string

func failf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func newWorld(seed uint64) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		state: projections.New(), checker: invariants.NewChecker(),
		commits: map[events.SHA]commit{}, candidates: map[events.SHA]candidate{}, finishedTurns: map[events.StoryID]int{},
	}
	w.failureRate, w.flaky, w.filtersPushes = w.IntN(30), w.chance(25), w.chance(25)
	w.policy = events.Policy{
		Base: "main", Gate: events.TestGate{Command: "test", Parallel: 1 + w.IntN(12), AlwaysRerun: w.chance(15)},
		Fleet: events.Limits{
			MaxWaveSize: 1 + w.IntN(5), MaxTrainSize: w.IntN(4), Attempts: 1 + w.IntN(3), Turns: 1 + w.IntN(7), Reviews: 1 + w.IntN(7),
		},
		Worker: events.Agent{Bridge: "claude"}, Judge: events.Agent{Bridge: "codex"},
		Merge: events.Merge{Auto: w.chance(75)}, Resilience: events.Resilience{MaxConsecutiveFailures: 1 + w.IntN(3)},
	}
	if w.chance(15) {
		w.policy.Budget = events.Budget{PerStoryTokens: int64(w.IntN(60)), PerDayTokens: int64(w.IntN(200))}
	}
	first := commit{holds: map[events.SHA]bool{}, board: map[events.StoryID]events.Card{}, broken: w.chance(5)}
	for i := range 1 + w.IntN(7) {
		id := events.StoryID(fmt.Sprint("S-", i+1))
		card := events.Card{
			Path: string(id) + ".md", ID: id, Status: events.StatusReady, Priority: events.Priority(w.IntN(3)),
			Contract: events.Contract{Goal: "goal", Criteria: []string{"criterion"}},
		}
		if i > 0 && w.chance(30) {
			card.DependsOn = []events.StoryID{pick(w, w.stories)}
		}
		if w.chance(30) {
			card.Areas = []string{pick(w, folders) + "/**"}
		}
		if w.chance(8) {
			card.Labels = []string{projections.LabelFixesBase}
		}
		w.stories, first.board[id] = append(w.stories, id), card
	}
	w.base = w.store(first)
	w.append(events.New(events.Opened{Format: events.Format, Log: "simulated"}))
	w.append(events.New(events.Configured{Policy: w.policy}))
	return w
}

var folders = []string{"a", "b", "c"}

func (w *world) store(c commit) events.SHA {
	sha := events.SHA(fmt.Sprintf("c%06d", len(w.commits)))
	w.commits[sha] = c
	return sha
}

// child returns a new commit on top of parent.
func (w *world) child(parent events.SHA, change func(*commit)) events.SHA {
	c := w.commits[parent]
	c.parent, c.holds, c.board = parent, maps.Clone(c.holds), maps.Clone(c.board)
	change(&c)
	return w.store(c)
}

func (w *world) tip(sha events.SHA) events.Tip {
	c := w.commits[sha]
	return events.Tip{Commit: sha, Tree: events.SHA(fmt.Sprint(slices.Sorted(maps.Keys(c.holds)), c.edits, c.broken))}
}

func (w *world) ancestors(sha events.SHA) map[events.SHA]bool {
	all := map[events.SHA]bool{}
	for ; sha != ""; sha = w.commits[sha].parent {
		all[sha] = true
	}
	return all
}

func (w *world) holdsStory(c commit, id events.StoryID) bool {
	for sha := range c.holds {
		if w.candidates[sha].story == id {
			return true
		}
	}
	return false
}

// passes reports whether a commit's tests really pass. The gate gives this result unless it flakes or has an outage.
func (w *world) passes(sha events.SHA) bool {
	c := w.commits[sha]
	for held := range c.holds {
		if w.holdsStory(c, w.candidates[held].clashes) {
			return false
		}
	}
	return !c.broken
}

// append checks and applies an event as the ledger does, and then gives it to the invariants checker.
func (w *world) append(e events.Event) bool {
	w.now = w.now.Add(time.Millisecond)
	e.Time, e.Seq = w.now, w.state.Head.Seq+1
	if e.Actor == "" {
		e.Actor = events.ActorLandfall
	}
	if e.Wave == "" {
		e.Wave = w.state.WaveOf(e.Story)
	}
	if w.state.Check(e) != nil {
		return false
	}
	w.state.Apply(e)
	w.log = append(w.log, e)
	if err := w.checker.Add(e); err != nil {
		failf("%v", err)
	}
	return true
}

// observe records the base in the log, if it has moved.
func (w *world) observe() bool {
	last := w.state.LastObserved()
	if last.Swapping || last.Tip.Commit == w.base && !last.NeedsRescan {
		return false
	}
	seen := events.Observed{Since: last.Seen, Base: w.tip(w.base)}
	for _, id := range w.stories {
		card, old := w.commits[w.base].board[id], w.commits[last.Tip.Commit].board[id]
		if card.Status != old.Status || card.Goal != old.Goal {
			seen.Cards = append(seen.Cards, card)
		}
	}
	onBase := w.ancestors(w.base)
	for _, l := range w.state.LandingsOnBase() {
		if !onBase[l.Held] && !l.Lost {
			seen.Lost = append(seen.Lost, l.Story)
		} else if onBase[l.Held] && l.Lost {
			seen.Found = append(seen.Found, l.Story)
		}
	}
	return w.append(events.New(seen))
}

// reconcile carries out the actions of one call of Decide. A job may be lost on its way to the queue, or be queued
// twice.
func (w *world) reconcile() projections.Actions {
	actions := projections.Decide(w.state, w.now)
	for _, job := range actions.Jobs {
		if !slices.Contains(w.queue, job) && !w.chance(w.failureRate) || w.chance(w.failureRate/4) {
			w.queue = append(w.queue, job)
		}
	}
	for _, e := range actions.Events {
		if !w.append(e) {
			e.Time = w.now
			failf("the log refuses what Decide planned: %s %s: %v", e.Story, e.Type(), w.state.Check(e))
		}
		if w.chance(w.failureRate) {
			break
		}
	}
	return actions
}

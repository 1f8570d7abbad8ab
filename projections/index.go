package projections

import (
	"cmp"
	"slices"
	"strings"

	"landfall/events"
)

// An index keeps the cost of an event from growing with the size of the board. It is derived from the State's
// exported fields, built on first use, and then kept up to date by reindex.
type index struct {
	hasLive bool
	// live holds the stories that are being worked on or need something, in id order.
	live  []*Story
	graph *graph
}

// A graph is the stories' dependency graph, with the order of dispatch that follows from it.
type graph struct {
	dependents map[events.StoryKey][]*Story
	// weight counts the stories that depend on a story, directly or not, once for each path.
	weight map[*Story]int
	// cycle gives the stories of one dependency cycle the same number, from 1.
	cycle map[*Story]int
	// queue holds the stories that could be dispatched, the most urgent first.
	queue []*Story
}

// maxWeight prevents an overflow: the number of paths can grow exponentially with the size of the board.
const maxWeight = 1 << 30

// IsLive reports whether the story is being worked on, is stopped, or has a board update or a standing task pending.
func (st *Story) IsLive() bool {
	return st.Work != nil || len(st.Stops) > 0 || st.PendingStatus != nil || st.hasOpenTask()
}

func (s *State) liveStories() []*Story {
	if !s.index.hasLive {
		for _, st := range s.Stories {
			if st.IsLive() {
				s.index.live = append(s.index.live, st)
			}
		}
		slices.SortFunc(s.index.live, byID)
		s.index.hasLive = true
	}
	return s.index.live
}

// reindex brings the indexes up to date after a change to st.
func (s *State) reindex(st *Story) {
	if s.index.hasLive {
		s.index.live = updateSorted(s.index.live, st, st.IsLive(), byID)
	}
	if g := s.index.graph; g != nil {
		g.queue = updateSorted(g.queue, st, s.dispatchable(st), g.byUrgency)
		for _, dependent := range g.dependents[st.ID.Key()] {
			g.queue = updateSorted(g.queue, dependent, s.dispatchable(dependent), g.byUrgency)
		}
	}
}

func updateSorted(sorted []*Story, st *Story, member bool, order func(a, b *Story) int) []*Story {
	switch i, found := slices.BinarySearchFunc(sorted, st, order); {
	case member && !found:
		return slices.Insert(sorted, i, st)
	case !member && found:
		return slices.Delete(sorted, i, i+1)
	default:
		return sorted
	}
}

func (s *State) graph() *graph {
	if s.index.graph != nil {
		return s.index.graph
	}
	g := &graph{dependents: map[events.StoryKey][]*Story{}, weight: map[*Story]int{}, cycle: map[*Story]int{}}
	for _, st := range s.Stories {
		for _, id := range st.Card().DependsOn {
			g.dependents[id.Key()] = append(g.dependents[id.Key()], st)
		}
		if s.dispatchable(st) {
			g.queue = append(g.queue, st)
		}
	}
	walk := tarjan{graph: g, number: map[*Story]int{}, open: map[*Story]bool{}}
	for key := range g.dependents {
		if st := s.Stories[key]; st != nil && walk.number[st] == 0 {
			walk.visit(st)
		}
	}
	slices.SortFunc(g.queue, g.byUrgency)
	s.index.graph = g
	return g
}

// tarjan finds dependency cycles with Tarjan's algorithm for strongly connected components. It finishes each
// component after all those that depend on it, which is also the order in which weights must be computed.
type tarjan struct {
	*graph
	number map[*Story]int
	open   map[*Story]bool
	stack  []*Story
}

func (t *tarjan) visit(st *Story) (low int) {
	low = len(t.number) + 1
	t.number[st], t.open[st] = low, true
	depth := len(t.stack)
	t.stack = append(t.stack, st)
	dependents := t.dependents[st.ID.Key()]
	for _, next := range dependents {
		if t.number[next] == 0 {
			low = min(low, t.visit(next))
		} else if t.open[next] {
			low = min(low, t.number[next])
		}
	}
	if low < t.number[st] {
		return low
	}
	component := t.stack[depth:]
	t.stack = t.stack[:depth]
	cyclic := len(component) > 1 || slices.Contains(dependents, st)
	for _, member := range component {
		delete(t.open, member)
		if cyclic {
			t.cycle[member] = low
		}
	}
	if !cyclic {
		for _, next := range dependents {
			t.weight[st] = min(maxWeight, t.weight[st]+1+t.weight[next])
		}
	}
	return low
}

func (g *graph) byUrgency(a, b *Story) int {
	if order := cmp.Or(cmp.Compare(b.Card().Priority, a.Card().Priority), cmp.Compare(g.weight[b], g.weight[a])); order != 0 {
		return order
	}
	return byID(a, b)
}

func byID(a, b *Story) int { return CompareIDs(a.ID, b.ID) }

// CompareIDs compares ids with their numbers in numeric order, so that S-2 comes before S-10.
func CompareIDs(a, b events.StoryID) int {
	x, y := string(a), string(b)
	// Skip the common prefix, but not digits at its end, which may be the start of two different numbers.
	shared := 0
	for i := 0; i < min(len(x), len(y)) && x[i] == y[i]; i++ {
		if x[i] < '0' || x[i] > '9' {
			shared = i + 1
		}
	}
	x, y = x[shared:], y[shared:]
	for x != "" && y != "" {
		m, n := leadingDigits(x), leadingDigits(y)
		if m != n && m > 0 && n > 0 {
			return cmp.Compare(m, n)
		}
		n = max(1, min(m, n))
		if order := strings.Compare(x[:n], y[:n]); order != 0 {
			return order
		}
		x, y = x[n:], y[n:]
	}
	return cmp.Compare(len(x), len(y))
}

func leadingDigits(text string) (n int) {
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}

package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"landfall/events"
	"landfall/projections"
)

const (
	cardsPerPage   = 20
	storiesPerPage = 100
	// lastLandedShown is how many of the latest landings the overview lists.
	lastLandedShown = 8
)

// An attentionCard is one item that needs a person, with the decisions that they can make about it.
type attentionCard struct {
	projections.Attention
	// Link is the page of the story, plan or release that the item is about, if there is one.
	Title, Link string
	Choices     []projections.Choice
}

// Key is the card's element id. It stays the same between renderings for as long as the same thing is asked. A live
// update matches elements by id, so a form that a person is looking at never changes its target.
func (r attentionCard) Key() string {
	return "ask-" + events.DigestOf(fmt.Append(nil, r.Story, r.Stage, r.Subject, r.Code, r.Message, r.Choices)).Short()
}

func attentionCards(s *projections.State, attention []projections.Attention) []attentionCard {
	requests := make([]attentionCard, len(attention))
	for i, a := range attention {
		r := attentionCard{Attention: a, Choices: s.Choices(a)}
		if st := s.Story(a.Story); st != nil {
			r.Title, r.Link = st.Card().Title, storyLink(st.ID)
		} else if a.Subject == string(events.ReleaseApproval) {
			r.Link = "release"
		} else if i := slices.IndexFunc(s.Planning.Plans, func(p *projections.PlanState) bool { return string(p.ID) == a.Subject }); i >= 0 {
			r.Title, r.Link = s.Planning.Plans[i].Title, "plan?id="+url.QueryEscape(a.Subject)
		}
		requests[i] = r
	}
	return requests
}

// A stateCount is how many stories are in one state.
type stateCount struct {
	State projections.StoryState
	Count int64
}

func storyStates() []projections.StoryState {
	return []projections.StoryState{
		projections.AwaitingApproval, projections.Escalated, projections.Blocked, projections.Paused,
		projections.Active, projections.Held, projections.Landed, projections.Done, projections.Cancelled,
	}
}

// countByState counts the stories in every state, the most pressing state first.
func countByState(stories []projections.StoryView) (all []stateCount) {
	counts := map[projections.StoryState]int64{}
	for _, st := range stories {
		counts[st.State]++
	}
	for _, state := range storyStates() {
		all = append(all, stateCount{state, counts[state]})
	}
	return all
}

// A laneCard is a lane for display. Slots has an entry for each slot, which is true if a job is running in it.
type laneCard struct {
	projections.LaneStatus
	Slots []bool
}

type overviewPage struct {
	Base           projections.BaseStatus
	Attention      pager[projections.Attention]
	Requests       []attentionCard
	Lanes          []laneCard
	Active, Landed []projections.StoryView
	Tallies        []stateCount
}

func (s *Server) overview(r *http.Request) (page, error) {
	var status projections.Status
	var content overviewPage
	s.fleet.View(func(state *projections.State) {
		status = state.Status(s.fleet.Clock.Now())
		content.Attention = paginate(r, status.Attention, cardsPerPage)
		content.Requests = attentionCards(state, content.Attention.Items)
		content.Landed = lastLanded(state, status.Stories)
	})
	content.Base, content.Tallies, content.Active = status.Base, countByState(status.Stories), inState(status.Stories, projections.Active)
	content.Active = content.Active[:min(len(content.Active), storiesPerPage)]
	for _, lane := range status.Lanes {
		const mostSlots = 32
		card := laneCard{LaneStatus: lane, Slots: make([]bool, min(lane.Ceiling, mostSlots))}
		for i := range card.Slots {
			card.Slots[i] = i < lane.Running
		}
		content.Lanes = append(content.Lanes, card)
	}
	title := "Overview"
	if n := len(status.Attention); n > 0 {
		title = fmt.Sprintf("(%d) Overview", n)
	}
	return page{Title: title, Section: "overview", Changes: fleetChanges, template: "overview", content: content}, nil
}

func inState(stories []projections.StoryView, state projections.StoryState) (found []projections.StoryView) {
	for _, st := range stories {
		if st.State == state {
			found = append(found, st)
		}
	}
	return found
}

func lastLanded(s *projections.State, stories []projections.StoryView) (last []projections.StoryView) {
	type landing struct {
		seq   events.Seq
		story int
	}
	var landings []landing
	for i, st := range stories {
		if st.State == projections.Landed {
			landings = append(landings, landing{s.Story(st.ID).Landing.Seq, i})
		}
	}
	slices.SortFunc(landings, func(a, b landing) int { return cmp.Compare(b.seq, a.seq) })
	for _, l := range landings[:min(len(landings), lastLandedShown)] {
		last = append(last, stories[l.story])
	}
	return last
}

type storiesPage struct {
	Stories pager[projections.StoryView]
	Tallies []stateCount
	State   projections.StoryState
	Search  string
}

func (s *Server) stories(r *http.Request) (page, error) {
	stories := readState(s.fleet, func(state *projections.State) []projections.StoryView {
		return state.Status(s.fleet.Clock.Now()).Stories
	})
	content := storiesPage{State: projections.StoryState(r.FormValue("state")), Search: strings.TrimSpace(r.FormValue("q"))}
	wanted := strings.ToLower(content.Search)
	stories = slices.DeleteFunc(stories, func(st projections.StoryView) bool {
		return !strings.Contains(strings.ToLower(string(st.ID)+" "+st.Title), wanted)
	})
	var listed []projections.StoryView
	for _, state := range storyStates() {
		if content.State == "" || content.State == state {
			listed = append(listed, inState(stories, state)...)
		}
	}
	content.Tallies, content.Stories = countByState(stories), paginate(r, listed, storiesPerPage)
	return page{Title: "Stories", Section: "stories", Changes: fleetChanges, template: "stories", content: content}, nil
}

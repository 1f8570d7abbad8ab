package web

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"landfall/events"
	"landfall/projections"
)

const (
	// fleetChanges is the URL of the change stream for pages that any event may change.
	fleetChanges = "changes"

	// burstDelay is how long the stream waits after an event, so that a burst of events causes one update.
	burstDelay = 200 * time.Millisecond
	// pollInterval is how often the stream checks for changes that append no event: a growing transcript, or a daemon
	// starting or stopping.
	pollInterval = 500 * time.Millisecond
	// ageRefreshInterval is how often a page is updated just to refresh times such as "for 2m".
	ageRefreshInterval = 10 * time.Second
)

func storyChanges(id events.StoryID) string {
	return fleetChanges + "?story=" + url.QueryEscape(string(id))
}

// changes streams server-sent events that tell a page when to fetch itself again. The first is sent at once, to cover
// changes from before the page connected.
func (s *Server) changes(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	story := events.StoryID(r.FormValue("story"))
	var last pageVersion
	for {
		changed := s.fleet.Changed()
		if now := s.pageVersion(story); now != last {
			last = now
			_, _ = fmt.Fprintf(w, "retry: 1000\ndata: %d\n\n", now.seq)
			if http.NewResponseController(w).Flush() != nil {
				return
			}
		}
		select {
		case <-r.Context().Done():
			return
		case <-changed:
			time.Sleep(burstDelay)
		case <-time.After(pollInterval):
		}
	}
}

// A pageVersion is a cheap summary of what a page shows. It changes whenever the page may have changed.
type pageVersion struct {
	seq        events.Seq
	wait       string
	transcript int64
	driving    bool
	age        int64
}

func (s *Server) pageVersion(story events.StoryID) pageVersion {
	v := pageVersion{driving: s.fleet.Driving(), age: s.fleet.Clock.Now().Truncate(ageRefreshInterval).Unix()}
	var job *projections.Job
	s.fleet.View(func(state *projections.State) {
		st := state.Story(story)
		if st == nil || len(st.Events) == 0 {
			v.seq = state.Head.Seq
			return
		}
		v.seq, job = st.Events[len(st.Events)-1], state.AgentJob(st)
		if wait := state.StoryView(st, s.fleet.Clock.Now()).Reason; wait != nil {
			v.wait = wait.Message
		}
	})
	if job != nil {
		if info, err := os.Stat(s.fleet.TranscriptPath(job.ID)); err == nil {
			v.transcript = info.Size()
		}
	}
	return v
}

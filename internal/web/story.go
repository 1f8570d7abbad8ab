package web

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/term"
	"landfall/projections"
	"landfall/projections/explain"
)

const (
	// maxTranscriptBytes is how much of a transcript's end a story's page shows, in bytes.
	maxTranscriptBytes = 32 << 10
	historyPerPage     = 200
)

type storyPage struct {
	Story    projections.StoryView
	Requests []attentionCard
	explain.StoryDetail
	Criteria []criterion
	Diff     diff
	// DiffError says why the diff cannot be shown. The rest of the page does not depend on git.
	DiffError  error
	Transcript *transcript
	Outputs    []explain.Output
	Events     pager[events.Event]
}

// A criterion is an acceptance criterion, with the judge's finding if there is one.
type criterion struct {
	Text    string
	Finding *events.Finding
}

// A transcript is the end of what an agent printed.
type transcript struct {
	Title, Text string
	Live, Cut   bool
}

func (s *Server) story(r *http.Request) (page, error) {
	var content storyPage
	var refs explain.StoryRefs
	var running *projections.Job
	err := s.viewStory(r, func(state *projections.State, st *projections.Story) {
		now := s.fleet.Clock.Now()
		content.Story, refs, running = state.StoryView(st, now), explain.RefsOf(state, st), state.AgentJob(st)
		content.Requests = attentionCards(state, state.AttentionOf(st, now))
	})
	if err != nil {
		return page{}, err
	}
	content.StoryDetail, err = s.fleet.StoryDetail(r.Context(), refs)
	// If the history was read, only git failed. The page is still shown, and DiffError explains the missing diff.
	if err != nil && content.History == nil {
		return page{}, err
	}
	if content.Commit != "" {
		var patch gitexec.Patch
		patch, content.DiffError = s.fleet.Diff(r.Context(), content.Base, content.Commit, maxDiffBytes)
		content.Diff = layOutDiff(patch, content.Mark)
	}
	content.Criteria, content.Outputs = criteriaOf(content.StoryDetail), explain.Outputs(refs.Story, content.History)
	content.Transcript = s.lastTranscript(r.Context(), running, content.Outputs)
	slices.Reverse(content.History)
	content.Events = paginate(r, content.History, historyPerPage)
	return page{
		Title: string(refs.Story) + " " + content.Story.Title, Section: "stories", Changes: storyChanges(refs.Story),
		template: "story", content: content,
	}, nil
}

// viewStory calls look with the story that the request names.
func (s *Server) viewStory(r *http.Request, look func(*projections.State, *projections.Story)) error {
	return readState(s.fleet, func(state *projections.State) error {
		st, err := state.FindStory(events.StoryID(r.FormValue("id")))
		if err == nil {
			look(state, st)
		}
		return errors.Mark(err, errNotFound)
	})
}

func criteriaOf(detail explain.StoryDetail) []criterion {
	criteria := make([]criterion, len(detail.Contract.Criteria))
	for i, text := range detail.Contract.Criteria {
		criteria[i].Text = text
	}
	if detail.Verdict != nil {
		for _, finding := range detail.Verdict.Criteria {
			if 1 <= finding.N && finding.N <= len(criteria) {
				criteria[finding.N-1].Finding = &finding
			}
		}
	}
	return criteria
}

// lastTranscript returns the transcript of the running turn if it is on this machine, and otherwise that of the
// worker's last turn.
func (s *Server) lastTranscript(ctx context.Context, running *projections.Job, outputs []explain.Output) *transcript {
	if running != nil {
		if text, err := readTail(s.fleet.TranscriptPath(running.ID)); err == nil {
			t := tailOf("the "+string(running.Kind)+", still running", text)
			t.Live = true
			return t
		}
	}
	for _, output := range slices.Backward(outputs) {
		if output.Kind == explain.OutputTranscript && strings.HasPrefix(string(output.Job), string(events.JobTurn)) {
			return s.storedTail(ctx, output.Title, output.Blob)
		}
	}
	return nil
}

// storedTail returns the end of a blob. If the blob cannot be read, it returns the error as the text, so that the page
// still renders.
func (s *Server) storedTail(ctx context.Context, title string, blob events.Digest) *transcript {
	text, err := s.fleet.Blob(ctx, blob)
	if err != nil {
		return &transcript{Title: title, Text: "(This cannot be read: " + err.Error() + ")"}
	}
	return tailOf(title, text)
}

// readTail returns enough of a file's end for tailOf.
func readTail(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	text, err := io.ReadAll(io.NewSectionReader(file, max(0, size-maxTranscriptBytes-1), maxTranscriptBytes+1))
	return text, errors.WithStack(err)
}

func tailOf(title string, text []byte) *transcript {
	from := max(0, len(text)-maxTranscriptBytes)
	return &transcript{Title: title, Text: term.SanitizeOutput(text[from:]), Cut: from > 0}
}

type outputPage struct {
	Story events.StoryID
	transcript
}

// output shows the whole of one prompt, transcript or command output in a story's history.
func (s *Server) output(r *http.Request) (page, error) {
	var refs explain.StoryRefs
	if err := s.viewStory(r, func(state *projections.State, st *projections.Story) { refs = explain.RefsOf(state, st) }); err != nil {
		return page{}, err
	}
	history, err := s.fleet.Events(r.Context(), refs.History)
	if err != nil {
		return page{}, err
	}
	for _, output := range slices.Backward(explain.Outputs(refs.Story, history)) {
		if output.Blob == events.Digest(r.FormValue("blob")) {
			text, err := s.fleet.Blob(r.Context(), output.Blob)
			content := outputPage{refs.Story, transcript{Title: output.Title, Text: term.SanitizeOutput(text)}}
			return page{Title: string(refs.Story) + " " + output.Title, Section: "stories", template: "output", content: content}, err
		}
	}
	return page{}, notFound("the story has no such output")
}

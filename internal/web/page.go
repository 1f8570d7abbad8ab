package web

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/dustin/go-humanize"

	"landfall/events"
	"landfall/internal/clock"
	"landfall/internal/term"
	"landfall/projections"
	"landfall/projections/explain"
	"landfall/projections/wording"
)

// A page is a template and its data. It is rendered inside the layout that all pages share.
type page struct {
	// Section is the entry of the navigation that the page belongs to.
	Title, Section string
	Notice         *notice
	// Changes is the URL of the stream that says when to fetch the page again. If it is empty, the page is not updated.
	Changes string

	template string
	content  any
	status   int
}

// A notice is the message that reports the outcome of a request.
type notice struct {
	Failed  bool
	Message string
	Hints   []string
}

// layoutData is the data of the layout template.
type layoutData struct {
	page
	Name    string
	Driving bool
	Main    template.HTML
}

var (
	errNotFound   = errors.New("not found")
	errBadRequest = errors.New("bad request")
)

func notFound(what string) error { return errors.Mark(errors.New(what), errNotFound) }

// pageHandler returns a handler that renders the page that build returns, or an error page.
func (s *Server) pageHandler(build func(*http.Request) (page, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, err := build(r)
		if err != nil {
			p = errorPage(err)
		}
		text, err := s.render(p)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(max(p.status, http.StatusOK))
		_, _ = w.Write(text)
	})
}

func (s *Server) render(p page) ([]byte, error) {
	var main strings.Builder
	if err := s.templates.ExecuteTemplate(&main, p.template, p.content); err != nil {
		return nil, errors.WithStack(err)
	}
	var whole bytes.Buffer
	err := s.templates.ExecuteTemplate(&whole, "layout", layoutData{page: p, Name: s.fleet.Name, Driving: s.fleet.Driving(), Main: template.HTML(main.String())})
	return whole.Bytes(), errors.WithStack(err)
}

func errorPage(err error) page {
	p := page{
		Title: "Failed", template: "outcome", status: http.StatusInternalServerError,
		Notice: &notice{Failed: true, Message: err.Error(), Hints: errors.GetAllHints(err)},
	}
	switch {
	case errors.Is(err, errNotFound):
		p.Title, p.status = "Not found", http.StatusNotFound
	case errors.Is(err, errBadRequest):
		p.status = http.StatusBadRequest
	case errors.Is(err, projections.ErrRefused):
		p.Title, p.status, p.Notice.Message = "Refused", http.StatusConflict, "Refused: "+err.Error()
	}
	return p
}

// A pager is one page of a long list.
type pager[T any] struct {
	Items              []T
	First, Last, Total int
	// Previous and Next are links, if there are such pages.
	Previous, Next string
}

// paginate returns the slice of all that the request's page parameter selects. A number out of range selects the
// nearest page.
func paginate[T any](r *http.Request, all []T, size int) pager[T] {
	query := r.URL.Query()
	last := max(1, (len(all)+size-1)/size)
	number, _ := strconv.Atoi(query.Get("page"))
	number = min(max(number, 1), last)
	link := func(n int) string {
		if n < 1 || n > last {
			return ""
		}
		query.Set("page", strconv.Itoa(n))
		return "?" + query.Encode()
	}
	from, to := (number-1)*size, min(number*size, len(all))
	return pager[T]{Items: all[from:to], First: from + 1, Last: to, Total: len(all), Previous: link(number - 1), Next: link(number + 1)}
}

func storyLink(id events.StoryID) string { return "story?id=" + url.QueryEscape(string(id)) }

func templateFuncs(c clock.Clock) template.FuncMap {
	return template.FuncMap{
		"storyLink": storyLink,
		"age":       func(t time.Time) string { return term.Age(c.Since(t)) },
		"clock":     func(t time.Time) string { return t.Local().Format("Jan 2 15:04:05") },
		"took":      func(ms int64) time.Duration { return roundDuration(time.Duration(ms) * time.Millisecond) },
		"number":    humanize.Comma,
		"count":     wording.Count,
		"describe":  explain.Describe,
		"tests":     explain.DescribeTests,
		"line":      wording.FirstLine,
		"rest": func(text string) string {
			_, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
			return term.SanitizeOutput([]byte(rest))
		},
		"headline": func(text string) string { first, _, _ := strings.Cut(strings.TrimSpace(text), "\n"); return first },
		"short":    func(target events.Target) string { return events.SHA(target).Short() },
		"withinAttempt": func(o explain.Output) string {
			return strings.TrimPrefix(o.Title, "attempt "+strconv.Itoa(o.Attempt)+", ")
		},
		"phrases": phrases,
		"ordinal": func(index int) int { return index + 1 },
		// plain replaces the control characters with which text could hide or reorder itself.
		"plain": term.Sanitize,
	}
}

// A phrase is a part of a message: either code that was between backticks, or the text around it.
type phrase struct {
	Text string
	Code bool
}

func phrases(message string) (all []phrase) {
	message = term.Sanitize(message)
	if strings.Count(message, "`")%2 != 0 {
		return []phrase{{Text: message}}
	}
	for i, text := range strings.Split(message, "`") {
		all = append(all, phrase{text, i%2 == 1})
	}
	return all
}

func roundDuration(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}

// Package web serves the dashboard, the metrics and the health check. It reads
// the same projections as the CLI, and appends through the same function.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"html/template"
	"net/http"
	"sync"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/projections"
	"landfall/projections/explain"
)

//go:embed assets pages
var files embed.FS

// A Fleet is what the server is given of one repository. Whoever gives it keeps the state up with the log.
type Fleet struct {
	// Name is the repository's.
	Name  string
	Clock clock.Clock
	// View calls look with the state, which it must not change or keep.
	View func(look func(*projections.State))
	// Changed returns a channel that is closed when the state next changes.
	Changed func() <-chan struct{}
	// SubmitDecision appends, in the operator's name, the event that choose makes of the state as it is now.
	SubmitDecision func(ctx context.Context, choose func(*projections.State) (events.Event, error)) (events.Event, error)

	Events       func(context.Context, []events.Seq) ([]events.Event, error)
	Blob         func(context.Context, events.Digest) ([]byte, error)
	StoryDetail  func(context.Context, explain.StoryRefs) (explain.StoryDetail, error)
	Diff         func(ctx context.Context, from, to events.SHA, limit int64) (gitexec.Patch, error)
	ReleaseBatch func(context.Context, projections.ReleaseView) (projections.Batch, error)
	// CheckRelease returns what in git stands in the way of a release.
	CheckRelease func(projections.ReleaseView, projections.Batch) error
	// TranscriptPath returns the file to which a running job's transcript is written.
	TranscriptPath func(events.JobID) string

	// Driving reports whether a daemon, or any drive, is running.
	Driving func() bool
	// CheckLog returns why the log cannot be read, if it cannot.
	CheckLog func(context.Context) error
}

// Options say who is let in.
type Options struct {
	// ScrapeToken opens the metrics and the health check, and nothing else.
	ScrapeToken string
	// Hosts are the names under which the dashboard answers, besides localhost and IP addresses.
	Hosts []string
}

// A Server is the handler for one fleet.
type Server struct {
	fleet   Fleet
	options Options
	// secret is the first part of every dashboard path. It lives only as long as the server.
	secret                string
	dashboard, monitoring http.Handler
	templates             *template.Template
	metrics               *metrics

	// drawn holds the events of the last timeline, of which the next needs nearly all.
	timelineMu    sync.Mutex
	timelineCache map[events.Seq]events.Event
}

// New returns a server with a fresh secret.
func New(fleet Fleet, options Options) *Server {
	s := &Server{fleet: fleet, options: options, secret: rand.Text(), metrics: newMetrics(fleet)}
	s.templates = template.Must(template.New("").Funcs(templateFuncs(fleet.Clock)).ParseFS(files, "pages/*.html"))

	// All pages are in one folder, so that links are relative and no page holds the secret.
	pages := http.NewServeMux()
	pages.Handle("GET /{$}", s.pageHandler(s.overview))
	pages.Handle("GET /stories", s.pageHandler(s.stories))
	pages.Handle("GET /timeline", s.pageHandler(s.timeline))
	pages.Handle("GET /story", s.pageHandler(s.story))
	pages.Handle("GET /output", s.pageHandler(s.output))
	pages.Handle("GET /plans", s.pageHandler(s.plans))
	pages.Handle("GET /plan", s.pageHandler(s.plan))
	pages.Handle("GET /release", s.pageHandler(s.release))
	pages.Handle("POST /decide", s.pageHandler(s.submitDecision))
	pages.Handle("GET /", s.pageHandler(func(*http.Request) (page, error) { return page{}, notFound("there is no such page") }))
	pages.HandleFunc("GET /changes", s.changes)
	pages.Handle("GET /assets/{name}", http.FileServerFS(files))
	s.dashboard = http.NewCrossOriginProtection().Handler(http.StripPrefix("/"+s.secret, pages))

	monitoring := http.NewServeMux()
	monitoring.Handle("GET "+metricsPath, s.metrics.handler())
	monitoring.HandleFunc("GET "+healthPath, s.health)
	s.monitoring = monitoring
	return s
}

// Path returns the dashboard's path. Whoever knows it can approve.
func (s *Server) Path() string { return "/" + s.secret + "/" }

// readState returns what get makes of the state.
func readState[T any](fleet Fleet, get func(*projections.State) T) (value T) {
	fleet.View(func(s *projections.State) { value = get(s) })
	return value
}

// Package web serves the dashboard, the metrics and the health check. It shows the same projections as the CLI, and
// submits decisions through the same function.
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

// A Fleet is the server's access to one repository's state, log and git. The caller must keep the state up to date with
// the log.
type Fleet struct {
	// Name is the repository's name.
	Name  string
	Clock clock.Clock
	// View calls look with the current state. look must not change the state or keep a reference to it.
	View func(look func(*projections.State))
	// Changed returns a channel that is closed when the state next changes.
	Changed func() <-chan struct{}
	// SubmitDecision calls choose with the current state, and appends the event that it returns in the operator's name.
	SubmitDecision func(ctx context.Context, choose func(*projections.State) (events.Event, error)) (events.Event, error)

	Events       func(context.Context, []events.Seq) ([]events.Event, error)
	Blob         func(context.Context, events.Digest) ([]byte, error)
	StoryDetail  func(context.Context, explain.StoryRefs) (explain.StoryDetail, error)
	Diff         func(ctx context.Context, from, to events.SHA, limit int64) (gitexec.Patch, error)
	ReleaseBatch func(context.Context, projections.ReleaseView) (projections.Batch, error)
	// CheckRelease returns an error if the state of git prevents the release.
	CheckRelease func(projections.ReleaseView, projections.Batch) error
	// TranscriptPath returns the file to which a running job's transcript is written.
	TranscriptPath func(events.JobID) string

	// Driving reports whether a daemon, or any drive, is running.
	Driving func() bool
	// CheckLog returns an error if the log cannot be read.
	CheckLog func(context.Context) error
}

// Options configure access to the server.
type Options struct {
	// ScrapeToken is the bearer token for the metrics and the health check. It gives no access to the dashboard.
	ScrapeToken string
	// Hosts are the names under which the dashboard answers, besides localhost and IP addresses.
	Hosts []string
}

// A Server is the handler for one fleet.
type Server struct {
	fleet   Fleet
	options Options
	// secret is the first segment of every dashboard path. Each Server has a new one.
	secret                string
	dashboard, monitoring http.Handler
	templates             *template.Template
	metrics               *metrics

	// timelineCache holds the events of the timeline that was last rendered. The next one usually needs nearly all of
	// them.
	timelineMu    sync.Mutex
	timelineCache map[events.Seq]events.Event
}

// New returns a server with a fresh secret.
func New(fleet Fleet, options Options) *Server {
	s := &Server{fleet: fleet, options: options, secret: rand.Text(), metrics: newMetrics(fleet)}
	s.templates = template.Must(template.New("").Funcs(templateFuncs(fleet.Clock)).ParseFS(files, "pages/*.html"))

	// All pages are directly under the secret path, so that links can be relative and no page contains the secret.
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

// readState calls get with the current state, and returns its result.
func readState[T any](fleet Fleet, get func(*projections.State) T) (value T) {
	fleet.View(func(s *projections.State) { value = get(s) })
	return value
}

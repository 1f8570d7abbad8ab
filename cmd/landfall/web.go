package main

import (
	"context"
	"crypto/rand"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/internal/term"
	"landfall/internal/web"
	"landfall/lanes"
	"landfall/projections"
)

type webCmd struct {
	Listen string   `default:"127.0.0.1:0" placeholder:"ADDRESS" help:"Where to listen. Default: a free port on loopback."`
	Host   []string `placeholder:"NAME" help:"A host name to answer to, besides localhost and IP addresses."`
}

type webResult struct {
	// URL holds the secret. It is left out where it would be kept, and LinkFile always has it.
	URL       string `json:"url,omitempty"`
	LinkFile  string `json:"link_file"`
	Metrics   string `json:"metrics"`
	Health    string `json:"health"`
	TokenFile string `json:"token_file"`
}

func (c webCmd) Run(ctx context.Context, a *app) error {
	fleet, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return usage(errors.WithStack(err), "give --listen a free address, such as 127.0.0.1:7878")
	}
	defer func() { _ = listener.Close() }()
	if err := fleet.Refresh(ctx); err != nil {
		return err
	}
	// Agents cannot read this folder.
	private := lanes.Dir(fleet.Repo)
	result := webResult{LinkFile: filepath.Join(private, "web.link"), TokenFile: filepath.Join(private, "scrape.token")}
	token, err := scrapeToken(result.TokenFile)
	if err != nil {
		return err
	}
	d := newDashboard(fleet, web.Options{ScrapeToken: token, Hosts: c.Host})
	address := listener.Addr().(*net.TCPAddr)
	origin := c.origin(address)
	result.Metrics, result.Health = origin+"/metrics", origin+"/healthz"
	if err := os.WriteFile(result.LinkFile, []byte(origin+d.Path()+"\n"), 0o600); err != nil {
		return errors.WithStack(err)
	}
	if a.out.IsTerminal() || isPipe(os.Stdout) {
		result.URL = origin + d.Path()
	}
	if err := errors.CombineErrors(report(a, result, func() { a.printWeb(result) }), a.out.Flush()); err != nil {
		return err
	}
	if !address.IP.IsLoopback() {
		a.notef("This is plain HTTP beyond loopback: whoever sees the traffic can approve. Use a network that you trust, or a tunnel.")
	}
	return d.serve(ctx, listener, func(err error) { a.notef("The log cannot be followed: %v", err) })
}

func (c webCmd) origin(address *net.TCPAddr) string {
	host := address.IP.String()
	if len(c.Host) > 0 {
		host = c.Host[0]
	} else if address.IP.IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

func (a *app) printWeb(result webResult) {
	if result.URL == "" {
		a.out.Linef("The dashboard's link is in %s. It is not printed to a file or a journal, which agents may be able to read.", result.LinkFile)
	} else {
		a.out.Line(term.Strong, result.URL)
		a.out.Linef("Whoever has this link can approve. It works until this command ends.")
	}
	a.out.Line(term.Faint, result.Metrics+" and /healthz take the bearer token in "+result.TokenFile)
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// scrapeToken returns the token in a file, and makes one up the first time. It outlives the server, as a scraper's config does.
func scrapeToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, errors.WithStack(err)
	}
	token := rand.Text()
	return token, errors.WithStack(os.WriteFile(path, []byte(token+"\n"), 0o600))
}

// A dashboard is a web server together with the fleet that it shows.
type dashboard struct {
	*web.Server
	fleet *lanes.Fleet
	// counted is the last event that the metrics hold.
	counted events.Head
	// lost is why the log is not being followed, if it is not.
	lost atomic.Pointer[error]
}

func newDashboard(fleet *lanes.Fleet, options web.Options) *dashboard {
	d := &dashboard{fleet: fleet, counted: fleet.Head()}
	d.Server = web.New(web.Fleet{
		Name: filepath.Base(fleet.Repo.Root), View: fleet.Show, Changed: fleet.Changed, Decide: d.decide,
		Events: fleet.Log.GetAll, Blob: fleet.Log.Blob, Case: d.caseOf, Diff: fleet.Repo.Diff, Readable: d.readable,
		LivePath: func(id events.JobID) string { return lanes.LivePath(fleet.Repo, id) },
		Batch:    fleet.Batch, Releasable: lanes.Releasable, Driving: d.driving,
	}, options)
	return d
}

func (d *dashboard) driving() bool {
	_, running := lanes.RunningDriver(d.fleet.Repo)
	return running
}

func (d *dashboard) decide(ctx context.Context, decision lanes.Decision) (events.Event, error) {
	return d.fleet.Choose(ctx, decision, nil)
}

func (d *dashboard) caseOf(ctx context.Context, dossier projections.Dossier) (web.Case, error) {
	c, err := d.fleet.Case(ctx, dossier)
	marks := map[string]string{}
	for _, file := range c.Files {
		marks[file.Path] = file.Mark
	}
	return web.Case{
		Contract: c.Contract, Tries: c.Tries, Commit: c.Commit, Base: c.Base, Marks: marks, Handoff: c.Handoff, Verdict: c.Verdict, History: c.History,
	}, err
}

func (d *dashboard) readable(ctx context.Context) error {
	if lost := d.lost.Load(); lost != nil {
		return *lost
	}
	return d.fleet.Log.Vouch(ctx, d.fleet.Head())
}

// serve answers requests until ctx ends. A log that fails does not end it, so that the health check can say so.
func (d *dashboard) serve(ctx context.Context, listener net.Listener, warn func(error)) error {
	group, serving := errgroup.WithContext(ctx)
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(serving, func() { _ = server.Close() })
	group.Go(func() error { return errors.WithStack(server.Serve(listener)) })
	group.Go(func() error {
		const patience = 5 * time.Second
		for {
			err := d.follow(serving)
			if serving.Err() == nil && d.lost.Swap(&err) == nil {
				warn(err)
			}
			select {
			case <-serving.Done():
				return nil
			case <-time.After(patience):
			}
		}
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// follow keeps the state and the metrics up with the log, until that fails.
func (d *dashboard) follow(ctx context.Context) error {
	if err := d.fleet.CatchUp(ctx); err != nil {
		return err
	}
	d.lost.Store(nil)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.fleet.Follow(ctx) })
	group.Go(func() error {
		return d.fleet.Log.Follow(ctx, d.counted, func(e events.Event) error {
			d.Count(e)
			d.counted = e.Head()
			return nil
		})
	})
	return group.Wait()
}

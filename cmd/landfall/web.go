package main

import (
	"context"
	"crypto/rand"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/term"
	"landfall/internal/web"
	"landfall/lanes/fleet"
)

type webCmd struct {
	Listen string   `default:"127.0.0.1:0" placeholder:"ADDRESS" help:"The address to listen on. Default: a free port on loopback."`
	Host   []string `placeholder:"NAME" help:"A host name to answer to, besides localhost and IP addresses."`
}

type webResult struct {
	// URL contains the secret. It is left out when stdout is a file or a journal, which agents may be able to read. The
	// file at LinkFile always has it.
	URL       string `json:"url,omitempty"`
	LinkFile  string `json:"link_file"`
	Metrics   string `json:"metrics"`
	Health    string `json:"health"`
	TokenFile string `json:"token_file"`
}

func (c webCmd) Run(ctx context.Context, a *app) error {
	f, err := a.fleet(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return usageError(errors.WithStack(err), "give --listen a free address, such as 127.0.0.1:7878")
	}
	defer func() { _ = listener.Close() }()
	if err := f.Refresh(ctx); err != nil {
		return err
	}
	// Agents cannot read this folder.
	private := fleet.Dir(f.Repo)
	result := webResult{LinkFile: filepath.Join(private, "web.link"), TokenFile: filepath.Join(private, "scrape.token")}
	token, err := scrapeToken(result.TokenFile)
	if err != nil {
		return err
	}
	d := newDashboard(f, web.Options{ScrapeToken: token, Hosts: c.Host})
	address := listener.Addr().(*net.TCPAddr)
	origin := c.origin(address)
	result.Metrics, result.Health = origin+"/metrics", origin+"/healthz"
	if err := os.WriteFile(result.LinkFile, []byte(origin+d.Path()+"\n"), 0o600); err != nil {
		return errors.WithStack(err)
	}
	if a.out.IsTerminal() || isPipe(os.Stdout) {
		result.URL = origin + d.Path()
	}
	if err := errors.CombineErrors(printResult(a, result, func() { a.printWeb(result) }), a.out.Flush()); err != nil {
		return err
	}
	if !address.IP.IsLoopback() {
		a.notef("The dashboard is served to other machines over plain HTTP: anyone who sees the traffic can approve. Use a network that you trust, or a tunnel.")
	}
	return d.serve(ctx, listener, func(err error) { a.notef("Cannot read new events from the log: %v", err) })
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

// scrapeToken returns the token in a file, and generates one if there is none. The token is kept across restarts, so
// that a scraper's config stays valid.
func scrapeToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, errors.WithStack(err)
	}
	token := rand.Text()
	return token, errors.WithStack(os.WriteFile(path, []byte(token+"\n"), 0o600))
}

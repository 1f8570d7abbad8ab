// Package proxy is a confined command's way out of its closed network: an HTTP proxy that reaches only a list of hosts,
// and the forwarding of listed ports. It decrypts nothing.
//
// It is built on net/http. A library for proxies would replace little of it, and would slow every start of the binary.
package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

const headerTimeout = time.Minute

// A Proxy serves one command.
type Proxy struct {
	// Allows reports whether a host may be reached, unless its address turns out to be local.
	Allows func(context.Context, confine.Address) bool
	// Ports may be reached whatever their addresses are, and without the upstream proxy.
	Ports []confine.Address
	// Upstream is the operator's own proxy.
	Upstream Upstream
	// Refused is told of each refusal.
	Refused func(Refusal)
}

// A Refusal is an address that a command could not reach.
type Refusal struct {
	confine.Address
	// Local is set if only sandbox.ports can allow it.
	Local bool
}

// Setting returns the key of [sandbox] that would allow the address, and the entry for it, as TOML.
func (r Refusal) Setting() (key, entry string) {
	switch {
	case r.Host == confine.Localhost:
		return "ports", fmt.Sprint(r.Port)
	case r.Local:
		return "ports", fmt.Sprintf("%q", r.Address)
	case r.Port == HTTPSPort:
		return "hosts", fmt.Sprintf("%q", r.Host)
	default:
		return "hosts", fmt.Sprintf("%q", r.Address)
	}
}

// Serve handles a listener's connections, and returns when it and they are closed. It forwards them to an address or,
// if that is zero, serves them as a proxy.
func (p *Proxy) Serve(listener net.Listener, to confine.Address) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	listener = &limitedListener{Listener: listener}
	if to != (confine.Address{}) {
		p.forward(ctx, listener, to)
		return
	}
	transport := &http.Transport{Proxy: p.upstreamFor, DialContext: p.dialForTransport, DisableCompression: true, MaxIdleConnsPerHost: 16}
	defer transport.CloseIdleConnections()
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.handle(ctx, w, r, transport) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ErrorLog: log.New(io.Discard, "", 0),
	}
	_ = server.Serve(listener) // It returns when the listener is closed.
	_ = server.Close()
}

func (p *Proxy) forward(ctx context.Context, listener net.Listener, to confine.Address) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // Out of descriptors, until a connection ends.
			continue
		}
		go func() {
			defer func() { _ = client.Close() }()
			if server, err := p.dial(ctx, to); err == nil {
				join(ctx, client, server)
			}
		}()
	}
}

// handle serves one request. A tunnel gets the context of the listener, since the request's own ends when the client
// closes its half of the connection.
func (p *Proxy) handle(ctx context.Context, w http.ResponseWriter, r *http.Request, transport http.RoundTripper) {
	to, ok := AddressOf(r.URL.String())
	if r.Method == http.MethodConnect {
		to, ok = parseAddress(r.URL.Host, HTTPSPort)
	}
	switch listed := slices.Contains(p.Ports, to); {
	case !ok:
		http.Error(w, "this is a proxy, and the request names no host", http.StatusBadRequest)
	case !listed && IsLocal(to.Host):
		p.refuse(w, Refusal{to, true})
	case !listed && !p.Allows(ctx, to):
		if ctx.Err() == nil { // Otherwise the command has ended before the answer was known.
			p.refuse(w, Refusal{to, false})
		}
	case r.Method == http.MethodConnect:
		p.tunnel(ctx, w, to)
	default:
		(&httputil.ReverseProxy{
			// The request already has its destination. Its query is passed on as it is, even if Go cannot parse it.
			Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { p.fail(w, to, err) },
		}).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), destinationKey{}, to)))
	}
}

func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, to confine.Address) {
	server, err := p.dial(ctx, to)
	if err != nil {
		p.fail(w, to, err)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = server.Close()
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = server.Write(early)
	join(ctx, client, server)
}

func (p *Proxy) fail(w http.ResponseWriter, to confine.Address, err error) {
	if errors.Is(err, errLocal) {
		p.refuse(w, Refusal{to, true})
		return
	}
	http.Error(w, fmt.Sprintf("Landfall's proxy cannot reach %s: %v", to, err), http.StatusBadGateway)
}

// refuse says what to do in the reason phrase, since that is all that most tools print. Package http cannot set one.
func (p *Proxy) refuse(w http.ResponseWriter, r Refusal) {
	p.Refused(r)
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	key, entry := r.Setting()
	reason := fmt.Sprintf("Refused by Landfall's sandbox: add %s = [%s] under [sandbox] in landfall.toml", key, entry)
	_, _ = fmt.Fprintf(client, "HTTP/1.1 403 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%[1]s\n", reason, len(reason)+1)
	// Closing with a request's body unread would reset the connection before the client has read the answer.
	_ = client.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.Copy(io.Discard, client)
}

// join copies both ways until both have ended, or ctx has. It then closes both.
func join(ctx context.Context, client, server net.Conn) {
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	pass := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			closeBoth()
		}
	}
	var upload sync.WaitGroup
	upload.Go(func() { pass(server, client) })
	pass(client, server)
	upload.Wait()
}

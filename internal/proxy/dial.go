package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"landfall/internal/proc/confine"
)

const dialTimeout = 30 * time.Second

var errLocal = errors.New("the address is local")

// An Upstream returns the operator's own proxy for a URL, or nil.
type Upstream func(*url.URL) (*url.URL, error)

// UpstreamOf returns the proxy that the usual variables name.
func UpstreamOf(env map[string]string) Upstream {
	either := func(name string) string { return cmp.Or(env[strings.ToLower(name)], env[name]) }
	all := either("ALL_PROXY")
	config := httpproxy.Config{HTTPProxy: cmp.Or(either("HTTP_PROXY"), all), HTTPSProxy: cmp.Or(either("HTTPS_PROXY"), all), NoProxy: either("NO_PROXY")}
	return config.ProxyFunc()
}

// via returns the upstream proxy for an address, or nil.
func (p *Proxy) via(scheme string, to confine.Address) (*url.URL, error) {
	if slices.Contains(p.Ports, to) {
		return nil, nil
	}
	return p.Upstream(&url.URL{Scheme: scheme, Host: to.String()})
}

// dial connects to an address, through the upstream proxy if there is one. That proxy then resolves the name, since a
// network that needs one often has no other way to.
func (p *Proxy) dial(ctx context.Context, to confine.Address) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	scheme := "https"
	if to.Port == httpPort {
		scheme = "http"
	}
	switch upstream, err := p.via(scheme, to); {
	case err != nil:
		return nil, err
	case upstream == nil:
		return p.dialDirect(ctx, to)
	case strings.HasPrefix(upstream.Scheme, "socks"):
		dialer, err := socks.FromURL(upstream, new(net.Dialer))
		if withContext, ok := dialer.(socks.ContextDialer); ok {
			return withContext.DialContext(ctx, "tcp", to.String())
		}
		return nil, errors.Wrap(err, "your own proxy")
	default:
		conn, err := connectThrough(ctx, upstream, to)
		return conn, errors.Wrap(err, "your own proxy")
	}
}

// dialDirect checks each address just before it connects, so that a name cannot resolve differently in between.
func (p *Proxy) dialDirect(ctx context.Context, to confine.Address) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if !slices.Contains(p.Ports, to) {
		dialer.Control = func(_, address string, _ syscall.RawConn) error { return checkResolved(address) }
	}
	return dialer.DialContext(ctx, "tcp", to.String())
}

func checkResolved(address string) error {
	if resolved, err := netip.ParseAddrPort(address); err != nil || isLocalIP(resolved.Addr()) {
		return errLocal
	}
	return nil
}

// connectThrough asks an HTTP proxy for a tunnel.
func connectThrough(ctx context.Context, upstream *url.URL, to confine.Address) (net.Conn, error) {
	dial, port := new(net.Dialer).DialContext, "80"
	if upstream.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port)))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	if user := upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	var response *http.Response
	if err = request.Write(conn); err == nil {
		// One byte at a time, so that nothing of the tunnel is read with the answer.
		response, err = http.ReadResponse(bufio.NewReader(byteReader{conn}), request) //nolint:bodyclose // the rest is the tunnel
	}
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.Newf("it answers %s", response.Status)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

type byteReader struct{ conn net.Conn }

func (r byteReader) Read(p []byte) (int, error) { return r.conn.Read(p[:min(len(p), 1)]) }

// destinationKey is the key of a plain request's address in its context.
type destinationKey struct{}

func destinationOf(ctx context.Context) confine.Address {
	to, _ := ctx.Value(destinationKey{}).(confine.Address)
	return to
}

func (p *Proxy) upstreamFor(r *http.Request) (*url.URL, error) {
	return p.via(r.URL.Scheme, destinationOf(r.Context()))
}

// dialForTransport connects to a plain request's destination, which is checked, or to the upstream proxy, which is not.
func (p *Proxy) dialForTransport(ctx context.Context, network, address string) (net.Conn, error) {
	if to, _ := parseAddress(address, 0); to == destinationOf(ctx) {
		return p.dialDirect(ctx, to)
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
}

package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/proc/confine"
)

// Every server here is the test's own, on loopback. A name under .test is either refused or handed to the test's upstream proxy.

type fixture struct {
	*Proxy
	t        *testing.T
	refusals chan Refusal
}

func newFixture(t *testing.T, allowed ...string) *fixture {
	f := &fixture{t: t, refusals: make(chan Refusal, 10)}
	f.Proxy = &Proxy{Upstream: UpstreamOf(nil), Refused: func(r Refusal) { f.refusals <- r }, Allows: func(_ context.Context, to confine.Address) bool {
		return strings.Contains(strings.Join(allowed, " "), to.Host)
	}}
	return f
}

// serve returns the address of a new listener, and a function that closes it and waits for Serve.
func (f *fixture) serve(to confine.Address) (address string, stop func()) {
	listener, err := new(net.ListenConfig).Listen(f.t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	var serving sync.WaitGroup
	serving.Go(func() { f.Serve(listener, to) })
	stop = func() {
		_ = listener.Close()
		serving.Wait()
	}
	f.t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func (f *fixture) dial(address string) *net.TCPConn {
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", address)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

// send returns the whole answer to a request.
func (f *fixture) send(request string) string {
	address, _ := f.serve(confine.Address{})
	conn := f.dial(address)
	_, err := io.WriteString(conn, request)
	require.NoError(f.t, err)
	if strings.HasPrefix(request, "CONNECT") {
		require.NoError(f.t, conn.CloseWrite())
	}
	answer, err := io.ReadAll(conn)
	require.NoError(f.t, err)
	return string(answer)
}

func get(link string) string {
	return "GET " + link + " HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n\r\n"
}

func connect(address string) string {
	return "CONNECT " + address + " HTTP/1.1\r\nHost: " + address + "\r\n\r\n"
}

// startEcho starts a server that answers only once the client has closed its half.
func startEcho(t *testing.T) confine.Address {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				text, _ := io.ReadAll(conn)
				_, _ = fmt.Fprintf(conn, "got %s", text)
				_ = conn.Close()
			}()
		}
	}()
	to, _ := parseAddress(listener.Addr().String(), 0)
	return to
}

func TestARefusalNamesTheLineToAdd(t *testing.T) {
	echo := startEcho(t)
	for request, line := range map[string]string{
		connect("cdn.test:443"):        `hosts = ["cdn.test"]`,
		connect("cdn.test:8443"):       `hosts = ["cdn.test:8443"]`,
		get("http://cdn.test/a"):       `hosts = ["cdn.test:80"]`,
		connect(echo.String()):         fmt.Sprintf("ports = [%d]", echo.Port),
		get("http://" + echo.String()): fmt.Sprintf("ports = [%d]", echo.Port),
	} {
		f := newFixture(t, confine.Localhost)
		status, _, _ := strings.Cut(f.send(request), "\r\n")
		assert.Equal(t, "HTTP/1.1 403 Refused by Landfall's sandbox: add "+line+" under [sandbox] in landfall.toml", status)
		assert.Len(t, f.refusals, 1)
	}
}

func TestARequestThatOutlivesItsCommandIsNotARefusal(t *testing.T) {
	f, asked := newFixture(t), make(chan struct{})
	f.Allows = func(ctx context.Context, _ confine.Address) bool {
		close(asked)
		<-ctx.Done()
		return false
	}
	ctx, end := context.WithCancel(t.Context())
	go func() {
		<-asked
		end()
	}()
	f.handle(ctx, httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://registry.test/", nil), nil)
	assert.Empty(t, f.refusals)
}

func TestARequestThatNamesNoHostIsNotARefusal(t *testing.T) {
	for _, request := range []string{get("/"), get("ftp://a.test/"), connect(`a"b.test:443`)} {
		f := newFixture(t)
		assert.Contains(t, f.send(request), "400 Bad Request")
		assert.Empty(t, f.refusals)
	}
}

func TestANameThatResolvesToLoopbackIsNotConnected(t *testing.T) {
	echo, f := startEcho(t), newFixture(t)
	_, err := f.Proxy.dial(t.Context(), echo)
	require.ErrorIs(t, err, errLocal)
	_, err = f.dialForTransport(context.WithValue(t.Context(), destinationKey{}, echo), "tcp", echo.String())
	require.ErrorIs(t, err, errLocal)
}

func TestAListedPortIsReachedDirectlyAndThroughTheProxy(t *testing.T) {
	echo, f := startEcho(t), newFixture(t)
	f.Ports = []confine.Address{echo}
	assert.Equal(t, "HTTP/1.1 200 Connection established\r\n\r\ngot early", f.send(connect(echo.String())+"early"))

	address, _ := f.serve(echo)
	conn, upload := f.dial(address), strings.Repeat("x", 1<<20)
	_, err := io.WriteString(conn, upload)
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Len(t, answer, len("got "+upload))
}

func TestTunnelsEndWithTheCommand(t *testing.T) {
	echo, f := startEcho(t), newFixture(t)
	f.Ports = []confine.Address{echo}
	address, stop := f.serve(confine.Address{})
	conn := f.dial(address)
	_, err := io.WriteString(conn, connect(echo.String()))
	require.NoError(t, err)
	answer := bufio.NewReader(conn)
	status, err := answer.ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, status, "200")
	stop()
	_, err = io.ReadAll(answer)
	require.NoError(t, err)
}

func TestTheOperatorsProxyIsUsed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := fmt.Sprint(r.Method, " ", r.RequestURI, " at ", r.Host, " as ", r.Header.Get("Proxy-Authorization"), r.Header.Get("X-Forwarded-For"), ".")
		switch {
		case r.Host == "denied.test:443":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+seen)
			_ = conn.Close()
		default:
			_, _ = io.WriteString(w, seen)
		}
	}))
	defer upstream.Close()
	f := newFixture(t, "a.test", "denied.test")
	f.Upstream = UpstreamOf(map[string]string{"all_proxy": strings.Replace(upstream.URL, "//", "//me:pw@", 1), "NO_PROXY": "direct.test"})
	assert.Contains(t, f.send(connect("a.test:443")), "established\r\n\r\nCONNECT a.test:443 at a.test:443 as Basic bWU6cHc=.")
	assert.Contains(t, f.send(get("http://a.test/x%2Fy?a;b")), "GET http://a.test/x%2Fy?a;b at a.test as Basic bWU6cHc=.")
	assert.Contains(t, f.send(connect("denied.test:443")), "your own proxy: it answers 407")
	assert.Contains(t, f.send(connect("b.test:443")), "403 Refused")

	via, err := f.Upstream(&url.URL{Scheme: "https", Host: "direct.test:443"})
	require.NoError(t, err)
	assert.Nil(t, via)
}

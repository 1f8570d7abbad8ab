package broker

import (
	"context"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// maxSocketPath is what fits in a socket address on macOS; Linux takes four bytes more.
	maxSocketPath = 103
	// aliasName is the symbolic link that is used in place of a folder whose path is too long.
	aliasName = "dir"
	// acceptPause is the wait after a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
	// linger is how long a client may go on writing after the server has closed the connection.
	linger = connectTimeout
)

// A proxy accepts connections from other processes, and relays them to the embedded server. Landfall's own processes
// use a Unix socket: unlike a TCP port, a name in a private folder cannot be taken by another program when the owner
// dies.
type proxy struct {
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

func startProxy(dir string, srv *server.Server) (*proxy, error) {
	// This process has the store's lock, so any existing socket was left by a dead owner.
	if err := os.Remove(filepath.Join(dir, socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Wrap(err, "remove a stale socket")
	}
	listener, err := atSocket(dir, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, errors.WithHint(errors.Wrap(err, "open the store's socket"),
			"keep the repository on a file system that has Unix sockets, or set nats.url")
	}
	// The socket may have been bound through a temporary alias, which will be gone or reused by the time it is closed.
	listener.SetUnlinkOnClose(false)
	open, cancel := context.WithCancel(context.Background())
	p := &proxy{cancel: cancel}
	p.goroutines.Go(func() {
		p.accept(open, listener, srv)
		_ = os.Remove(filepath.Join(dir, socketName))
	})
	p.goroutines.Go(func() { p.listenTCP(open, dir, srv) })
	return p, nil
}

// accept relays each new connection to the server until ctx ends, and then closes the listener.
func (p *proxy) accept(ctx context.Context, listener net.Listener, srv *server.Server) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for ctx.Err() == nil {
		if client, err := listener.Accept(); err == nil {
			p.goroutines.Go(func() { relay(ctx, client.(clientConn), srv) })
		} else if ctx.Err() == nil {
			time.Sleep(acceptPause)
		}
	}
}

func (p *proxy) close() {
	p.cancel()
	p.goroutines.Wait()
}

// A clientConn is a Unix or TCP connection. Both can be half-closed.
type clientConn interface {
	net.Conn
	CloseWrite() error
}

// relay copies between a client and the server until either closes the connection or ctx ends.
func relay(ctx context.Context, client clientConn, srv *server.Server) {
	defer func() { _ = client.Close() }()
	inside, err := srv.InProcessConn()
	if err != nil {
		return
	}
	hangUp := func() { _, _ = client.Close(), inside.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	go func() {
		_, _ = io.Copy(client, inside)
		_ = client.CloseWrite()
		_ = client.SetReadDeadline(time.Now().Add(linger))
		_ = inside.Close()
	}()
	_, _ = io.Copy(inside, client)
	// Keep reading: a client whose write fails gives up without reading the server's reason for refusing it.
	_, _ = io.Copy(io.Discard, client)
}

func dialSocket(dir string) (net.Conn, error) {
	return atSocket(dir, func(addr *net.UnixAddr) (net.Conn, error) { return net.Dial("unix", addr.Name) })
}

// atSocket calls use with the address of dir's socket. If that is too long, it
// goes through a link in a private folder that lasts for the call.
func atSocket[T any](dir string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if len(filepath.Join(dir, socketName)) > maxSocketPath {
		// TMPDIR may itself be too long, and /tmp may be closed to a confined process.
		short, err := os.MkdirTemp("", "landfall-")
		if err != nil || len(filepath.Join(short, aliasName, socketName)) > maxSocketPath {
			_ = os.Remove(short)
			short, err = os.MkdirTemp("/tmp", "landfall-")
		}
		if err != nil {
			return none, err
		}
		defer func() { _ = os.RemoveAll(short) }()
		alias := filepath.Join(short, aliasName)
		if err := os.Symlink(dir, alias); err != nil {
			return none, err
		}
		dir = alias
	}
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, socketName)})
}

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
	// aliasName is the link that stands for a folder whose path is longer.
	aliasName = "dir"
	// acceptPause is the wait after a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
	// linger is how long a guest may go on writing after the server has hung up.
	linger = connectTimeout
)

// A socket lets other processes reach the embedded server. Unlike a port, a name
// in a private folder cannot pass to another program when the holder dies.
type socket struct {
	cut    context.CancelFunc
	guests sync.WaitGroup
}

func listen(dir string, srv *server.Server) (*socket, error) {
	// Whoever left a socket here no longer has the lock.
	if err := os.Remove(filepath.Join(dir, socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Wrap(err, "remove a stale socket")
	}
	listener, err := atSocket(dir, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, errors.WithHint(errors.Wrap(err, "open the store's socket"),
			"keep the repository on a file system that has Unix sockets, or set nats.url")
	}
	// The name that it was bound under may be gone, or another's, by then.
	listener.SetUnlinkOnClose(false)
	open, cut := context.WithCancel(context.Background())
	s := &socket{cut: cut}
	s.guests.Go(func() {
		s.admit(open, listener, srv)
		_ = os.Remove(filepath.Join(dir, socketName))
	})
	s.guests.Go(func() { s.keepDoor(open, dir, srv) })
	return s, nil
}

// admit joins each guest to the server, until ctx ends. It closes the listener.
func (s *socket) admit(ctx context.Context, listener net.Listener, srv *server.Server) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for ctx.Err() == nil {
		if guest, err := listener.Accept(); err == nil {
			s.guests.Go(func() { bridge(ctx, guest.(guestConn), srv) })
		} else if ctx.Err() == nil {
			time.Sleep(acceptPause)
		}
	}
}

func (s *socket) close() {
	s.cut()
	s.guests.Wait()
}

// A guestConn is a Unix or TCP connection, either of which can be closed one way.
type guestConn interface {
	net.Conn
	CloseWrite() error
}

// bridge copies between a guest and the server until either hangs up or ctx ends.
func bridge(ctx context.Context, guest guestConn, srv *server.Server) {
	defer func() { _ = guest.Close() }()
	inside, err := srv.InProcessConn()
	if err != nil {
		return
	}
	hangUp := func() { _, _ = guest.Close(), inside.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	go func() {
		_, _ = io.Copy(guest, inside)
		_ = guest.CloseWrite()
		_ = guest.SetReadDeadline(time.Now().Add(linger))
		_ = inside.Close()
	}()
	_, _ = io.Copy(inside, guest)
	// A client whose write fails gives up without reading why the server sent it away.
	_, _ = io.Copy(io.Discard, guest)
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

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
	// acceptPause is the wait after a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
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
	context.AfterFunc(open, func() { _ = listener.Close() })
	s := &socket{cut: cut}
	s.guests.Go(func() {
		defer func() { _ = os.Remove(filepath.Join(dir, socketName)) }()
		for open.Err() == nil {
			if guest, err := listener.Accept(); err == nil {
				s.guests.Go(func() { bridge(open, guest, srv) })
			} else if open.Err() == nil {
				time.Sleep(acceptPause)
			}
		}
	})
	return s, nil
}

func (s *socket) close() {
	s.cut()
	s.guests.Wait()
}

// bridge copies between a guest and the server until either hangs up or ctx ends.
func bridge(ctx context.Context, guest net.Conn, srv *server.Server) {
	defer func() { _ = guest.Close() }()
	inside, err := srv.InProcessConn()
	if err != nil {
		return
	}
	defer func() { _ = inside.Close() }()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hangUp()
	}
	go relay(guest, inside)
	go relay(inside, guest)
	<-ctx.Done()
}

func dialSocket(dir string) (net.Conn, error) {
	return atSocket(dir, func(addr *net.UnixAddr) (net.Conn, error) { return net.Dial("unix", addr.Name) })
}

// atSocket calls use with the address of dir's socket. If that is too long, it
// goes through a link in a private folder that lasts for the call.
func atSocket[T any](dir string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if len(filepath.Join(dir, socketName)) > maxSocketPath {
		// TMPDIR may itself be too long.
		short, err := os.MkdirTemp("/tmp", "landfall-")
		if err != nil {
			return none, err
		}
		defer func() { _ = os.RemoveAll(short) }()
		alias := filepath.Join(short, "dir")
		if err := os.Symlink(dir, alias); err != nil {
			return none, err
		}
		dir = alias
	}
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, socketName)})
}

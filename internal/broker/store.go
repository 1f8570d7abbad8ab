package broker

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"
)

const (
	// ownerTimeout is how long a process that has the lock may take to open its socket.
	ownerTimeout = time.Minute
	ownerPoll    = 3 * time.Millisecond
	// restartPause keeps a disk that stays full from causing one restart after another.
	restartPause = 500 * time.Millisecond
)

// A store connects this process to the embedded server. It is the NATS client's dialer, so every reconnect also tries
// to make this process the owner.
type store struct {
	dir, secret string
	lock        *flock.Flock
	// dialing ends when the connection is being closed.
	dialing     context.Context
	stopDialing context.CancelFunc

	mu sync.Mutex
	// embedded is set while this process owns the store.
	embedded *embeddedServer
	// failure is why the last dial failed, which the NATS client does not always pass on.
	failure error
}

func newStore(dir string) (*store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, errors.Wrap(err, "find the store")
	}
	s := &store{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	if s.secret, err = secretIn(dir); err != nil {
		return nil, err
	}
	s.dialing, s.stopDialing = context.WithCancel(context.Background())
	return s, nil
}

func (s *store) connect(ctx context.Context) (*nats.Conn, error) {
	defer context.AfterFunc(ctx, s.stopDialing)()
	options := clientOptions(nats.SetCustomDialer(s), nats.SkipHostLookup(), nats.UserInfo(user, s.secret))
	for began := time.Now(); ; time.Sleep(ownerPoll) {
		// The dialer ignores the address.
		nc, err := nats.Connect("nats://embedded", options...)
		if ctx.Err() != nil {
			nc.Close()
			return nil, ctx.Err()
		}
		if err == nil {
			return nc, nil
		}
		if s.failure != nil {
			return nil, s.failure
		}
		// Any other error means that the owner exited during the handshake, so try again.
		if errors.Is(err, nats.ErrAuthorization) || time.Since(began) > connectTimeout {
			return nil, s.unresponsiveOwner(err)
		}
	}
}

// Dial implements nats.CustomDialer.
func (s *store) Dial(_, _ string) (conn net.Conn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn, s.failure = s.dial()
	return conn, s.failure
}

func (s *store) dial() (net.Conn, error) {
	for began := time.Now(); s.dialing.Err() == nil; time.Sleep(ownerPoll) {
		if err := s.tryToOwn(); err != nil {
			return nil, err
		}
		if s.embedded != nil {
			return s.embedded.server.InProcessConn()
		}
		conn, err := dialSocket(s.dir)
		if err == nil {
			return conn, nil
		}
		if time.Since(began) > ownerTimeout {
			return nil, s.unresponsiveOwner(err)
		}
	}
	return nil, net.ErrClosed
}

// tryToOwn takes the lock and starts the server, unless the store has an owner.
func (s *store) tryToOwn() error {
	if s.embedded != nil {
		return nil
	}
	locked, err := s.lock.TryLock()
	if !locked {
		return errors.Wrap(err, "lock the store")
	}
	if s.embedded, err = startEmbedded(s.dir, s.secret, s.stopBroken); err != nil {
		return errors.CombineErrors(err, s.lock.Unlock())
	}
	return nil
}

// stopBroken stops a server that no longer accepts writes. The next reconnect starts another.
func (s *store) stopBroken(e *embeddedServer) {
	time.Sleep(restartPause)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.embedded == e {
		s.release()
	}
}

func (s *store) unresponsiveOwner(cause error) error {
	return errors.WithHint(errors.Wrapf(cause, "%s has locked the store but does not accept connections", describeOwner(s.dir)),
		"if that process is suspended, resume it; otherwise end it")
}

func (s *store) close() {
	s.stopDialing()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
}

func (s *store) release() {
	if s.embedded != nil {
		s.embedded.stop()
		s.embedded = nil
	}
	// If this fails, the lock is released when the process exits.
	_ = s.lock.Unlock()
}

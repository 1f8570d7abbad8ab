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
	// holderTimeout is how long a process that has the lock may take to open its socket.
	holderTimeout = time.Minute
	holderPoll    = 3 * time.Millisecond
	// restartPause keeps a disk that stays full from causing one restart after another.
	restartPause = 500 * time.Millisecond
)

// A store is this process's way to the embedded server. It is the NATS client's
// dialer, so every reconnect is also a bid to become the holder.
type store struct {
	dir, secret string
	lock        *flock.Flock
	// dialing ends when the connection is being closed.
	dialing     context.Context
	stopDialing context.CancelFunc

	mu sync.Mutex
	// holder is set while this process has the lock.
	holder *holder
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
	for began := time.Now(); ; time.Sleep(holderPoll) {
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
		// Anything but these is a holder that left in the middle of its greeting.
		if errors.Is(err, nats.ErrAuthorization) || time.Since(began) > connectTimeout {
			return nil, s.silent(err)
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
	for began := time.Now(); s.dialing.Err() == nil; time.Sleep(holderPoll) {
		if err := s.bid(); err != nil {
			return nil, err
		}
		if s.holder != nil {
			return s.holder.server.InProcessConn()
		}
		conn, err := dialSocket(s.dir)
		if err == nil {
			return conn, nil
		}
		if time.Since(began) > holderTimeout {
			return nil, s.silent(err)
		}
	}
	return nil, net.ErrClosed
}

// bid makes this process the holder if there is none.
func (s *store) bid() error {
	if s.holder != nil {
		return nil
	}
	locked, err := s.lock.TryLock()
	if !locked {
		return errors.Wrap(err, "lock the store")
	}
	if s.holder, err = hold(s.dir, s.secret, s.retire); err != nil {
		return errors.CombineErrors(err, s.lock.Unlock())
	}
	return nil
}

// retire gives up a server that takes no more writes. The next reconnect starts another.
func (s *store) retire(h *holder) {
	time.Sleep(restartPause)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holder == h {
		s.release()
	}
}

func (s *store) silent(cause error) error {
	return errors.WithHint(errors.Wrapf(cause, "%s holds the store but does not let us in", holderOf(s.dir)),
		"if that process is suspended, resume it; otherwise end it")
}

func (s *store) close() {
	s.stopDialing()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
}

func (s *store) release() {
	if s.holder != nil {
		s.holder.stop()
		s.holder = nil
	}
	// The lock goes with the process in any case.
	_ = s.lock.Unlock()
}

// Package natsretry carries JetStream requests through reconnects, changes of holder
// and elections. The log and the work queues share it.
package natsretry

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// RequestTimeout is how long one try of an ordinary request may take.
	RequestTimeout = 3 * time.Second
	// patience is how long Do keeps trying. An election takes about 5 s.
	patience = 2 * time.Minute
	// stopPatience replaces it in a process that is stopping.
	stopPatience = 5 * time.Second
	firstPause   = time.Millisecond
	lastPause    = 250 * time.Millisecond

	// noDuplicateWindow is the least that the server allows. Nothing here uses message
	// ids, and the server reads every message in the window each time it starts.
	noDuplicateWindow = 100 * time.Millisecond

	maxProjectLength = 64
)

// The server's error codes for which the client library has no name.
const (
	// CodeStoreFailed is a write that failed, or that the stream's limits refused.
	CodeStoreFailed jetstream.ErrorCode = 10077
	// CodeInFlight is a cluster's answer while another append is being replicated.
	CodeInFlight    jetstream.ErrorCode = 10164
	codeUnavailable jetstream.ErrorCode = 10008
	codeOffline     jetstream.ErrorCode = 10118
)

var (
	// ErrUnreachable marks a request that was given up after failing for minutes.
	ErrUnreachable = errors.New("JetStream does not answer")
	// ErrDenied marks a request that the credentials do not allow.
	ErrDenied = errors.New("the server does not allow this with these credentials")
	// ErrRetry asks Do for another try.
	ErrRetry = errors.New("JetStream is not ready")
)

// A Client is a connection to JetStream that knows when it has been cut.
type Client struct {
	jetstream.JetStream

	mu sync.Mutex
	// session ends when the connection drops, since no reply will come then.
	session context.Context
	failed  time.Time
	// dropped is set once the connection has been lost for the first time.
	dropped atomic.Bool

	// stopping is done once Shutdown has been called, and abandoned once a request has then waited too long.
	stopping, abandoned context.Context
	shutdown, abandon   context.CancelFunc
}

// New watches nc until it is closed.
func New(nc *nats.Conn) (*Client, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, errors.Wrap(err, "use JetStream")
	}
	l := &Client{JetStream: js}
	l.stopping, l.shutdown = context.WithCancel(context.Background())
	l.abandoned, l.abandon = context.WithCancel(context.Background())
	drops := nc.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	end := l.renew()
	go func() {
		for status := range drops {
			l.dropped.Store(true)
			previous := end
			end = l.renew()
			previous()
			if status == nats.CLOSED {
				end()
				return
			}
		}
	}()
	return l, nil
}

func (l *Client) renew() (end context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session, end = context.WithCancel(context.Background())
	return end
}

// Shutdown says that the process is stopping. The first request that then has waited for a few seconds ends every
// request, now and later, with ErrUnreachable. To the log that is a crash: nothing follows a write that is in doubt.
func (l *Client) Shutdown() { l.shutdown() }

// Do calls try, for at most limit each time, until it succeeds or fails for a
// reason that waiting will not cure. A try that failed may have taken effect.
func (l *Client) Do(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	began := time.Now()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.abandoned, cancel)()
	defer context.AfterFunc(l.stopping, func() {
		select {
		case <-waiting.Done():
		case <-time.After(max(time.Second, max(limit, stopPatience)-time.Since(began))):
			if waiting.Err() == nil {
				l.abandon()
			}
		}
	})()
	err := l.abandoned.Err()
	if err == nil {
		err = l.repeat(waiting, limit, try)
	}
	if err != nil && ctx.Err() == nil && l.abandoned.Err() != nil {
		return Unreachable(stopPatience, err)
	}
	return err
}

func (l *Client) repeat(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	began, suspect := time.Now(), false
	for pause := firstPause; ; pause = min(pause+pause/2, lastPause) {
		before := l.state(ctx)
		err := l.once(ctx, before.status, limit, try)
		denial := l.denial(ctx, err, before.lastErr)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case denial != nil && suspect:
			return denial
		case !transient(err):
			return err
		case time.Since(began) > patience:
			return Unreachable(patience, err)
		}
		l.mu.Lock()
		l.failed = time.Now()
		l.mu.Unlock()
		// One denial may be another request's, while this one merely waits for an election.
		suspect = denial != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// LastFailure returns when a try last had to be repeated, or the zero time.
func (l *Client) LastFailure() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failed
}

// Unreachable returns the ErrUnreachable of a request that was tried for so long, and last failed with err.
func Unreachable(tried time.Duration, err error) error {
	return errors.WithHint(errors.WithSecondaryError(errors.Wrapf(ErrUnreachable, "gave up after %v", tried), err),
		"check that the disk is not full and, with nats.url, that the server is up")
}

// A connState is what the connection says of itself.
type connState struct {
	status  nats.Status
	lastErr error
}

// state asks the connection, unless ctx ends first. While the client waits for a
// frozen server's greeting, it holds for many seconds the lock that any question needs.
func (l *Client) state(ctx context.Context) connState {
	ask := func() connState { return connState{l.Conn().Status(), l.Conn().LastError()} }
	if !l.dropped.Load() {
		return ask()
	}
	answer := make(chan connState, 1)
	go func() { answer <- ask() }()
	select {
	case state := <-answer:
		return state
	case <-ctx.Done():
		return connState{status: nats.RECONNECTING}
	}
}

func (l *Client) once(ctx context.Context, status nats.Status, limit time.Duration, try func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	session := l.session
	l.mu.Unlock()
	if status == nats.CLOSED {
		return nats.ErrConnectionClosed
	} else if status != nats.CONNECTED {
		return nats.ErrConnectionReconnecting
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(session, cancel)()
	return try(ctx)
}

// denial returns what may explain a try's time-out: the server does not answer a request that it
// denies, and tells the connection instead. before was the connection's last error when the try began.
func (l *Client) denial(ctx context.Context, err, before error) error {
	if !errors.IsAny(err, context.DeadlineExceeded, nats.ErrTimeout) {
		return nil
	}
	last := l.state(ctx).lastErr
	if last == before || !errors.Is(last, nats.ErrPermissionViolation) { //nolint:errorlint // Each denial is a value of its own.
		return nil
	}
	return errors.WithHint(errors.Mark(errors.Newf("%v: %v", ErrDenied, last), ErrDenied),
		"a worker's credentials serve lanes, once a daemon has started the project; to drive or decide, use the daemon's")
}

// HasCode reports whether err is the server's answer, with one of the codes.
func HasCode(err error, codes ...jetstream.ErrorCode) bool {
	var api *jetstream.APIError
	return errors.As(err, &api) && slices.Contains(codes, api.ErrorCode)
}

// transient reports whether a try that failed with err is worth repeating.
func transient(err error) bool {
	if api := (*jetstream.APIError)(nil); errors.As(err, &api) {
		return HasCode(err, codeUnavailable, codeOffline) || api.Code == http.StatusTooManyRequests
	}
	if network := (*net.OpError)(nil); errors.As(err, &network) {
		return true
	}
	return errors.IsAny(err, ErrRetry, context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrClosedPipe,
		nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrConnectionReconnecting,
		nats.ErrReconnectBufExceeded, jetstream.ErrNoStreamResponse,
		jetstream.ErrNoHeartbeat, jetstream.ErrServerShutdown, jetstream.ErrConsumerLeadershipChanged)
}

// EnsureStream returns the stream that config names, and creates it only if it is missing.
func (l *Client) EnsureStream(ctx context.Context, config jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	config.Duplicates = noDuplicateWindow
	err = l.Do(ctx, RequestTimeout, func(ctx context.Context) error {
		stream, err = l.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = l.CreateStream(ctx, config)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return ErrRetry
		}
		return err
	})
	return stream, errors.Wrapf(err, "open the stream %s", config.Name)
}

// CheckProject refuses a name that cannot be part of a subject and of a stream's name.
func CheckProject(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if name == "" || len(name) > maxProjectLength || strings.Trim(name, allowed) != "" {
		return errors.WithHintf(errors.Newf("%q cannot name a project", name),
			"use 1 to %d letters, digits, hyphens and underscores", maxProjectLength)
	}
	return nil
}

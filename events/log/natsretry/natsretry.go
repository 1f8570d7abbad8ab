// Package natsretry retries JetStream requests across reconnects, restarts of the embedded server and a cluster's
// elections. The log and the work queues both use it.
package natsretry

import (
	"cmp"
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
	// DefaultRetryFor is how long Do keeps trying. An election takes about 5 s.
	DefaultRetryFor = 2 * time.Minute
	// shutdownTimeout replaces that after Shutdown.
	shutdownTimeout = 5 * time.Second
	firstPause      = time.Millisecond
	maxPause        = 250 * time.Millisecond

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

// A Client is a JetStream client that notices when its connection drops, and then cancels the requests in flight.
type Client struct {
	jetstream.JetStream
	retryFor time.Duration

	mu sync.Mutex
	// session is cancelled when the connection drops, because no reply can arrive after that.
	session context.Context
	failed  time.Time
	// dropped is set once the connection has been lost for the first time.
	dropped atomic.Bool

	// stopping is done once Shutdown has been called, and abandoned once a request has then waited too long.
	stopping, abandoned context.Context
	shutdown, abandon   context.CancelFunc
}

// New returns a client that watches the state of nc until nc is closed. Do keeps trying a request for retryFor or, if that is zero, for DefaultRetryFor.
func New(nc *nats.Conn, retryFor time.Duration) (*Client, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, errors.Wrap(err, "use JetStream")
	}
	c := &Client{JetStream: js, retryFor: cmp.Or(retryFor, DefaultRetryFor)}
	c.stopping, c.shutdown = context.WithCancel(context.Background())
	c.abandoned, c.abandon = context.WithCancel(context.Background())
	drops := nc.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	end := c.newSession()
	go func() {
		for status := range drops {
			c.dropped.Store(true)
			previous := end
			end = c.newSession()
			previous()
			if status == nats.CLOSED {
				end()
				return
			}
		}
	}()
	return c, nil
}

func (c *Client) newSession() (end context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, end = context.WithCancel(context.Background())
	return end
}

// Shutdown says that the process is stopping. Once any request has then waited for a few seconds, all current and
// future requests fail with ErrUnreachable. The log sees this as a crash: no write can follow one whose outcome is
// unknown.
func (c *Client) Shutdown() { c.shutdown() }

// Do calls try, with a time-out of limit for each call, until it succeeds or fails with an error that is not transient.
// A call that failed may still have taken effect.
func (c *Client) Do(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	began := time.Now()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.abandoned, cancel)()
	defer context.AfterFunc(c.stopping, func() {
		select {
		case <-waiting.Done():
		case <-time.After(max(time.Second, max(limit, shutdownTimeout)-time.Since(began))):
			if waiting.Err() == nil {
				c.abandon()
			}
		}
	})()
	err := c.abandoned.Err()
	if err == nil {
		err = c.repeat(waiting, limit, try)
	}
	if err != nil && ctx.Err() == nil && c.abandoned.Err() != nil {
		return Unreachable(shutdownTimeout, err)
	}
	return err
}

func (c *Client) repeat(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	began, deniedBefore := time.Now(), false
	for pause := firstPause; ; pause = min(pause+pause/2, maxPause) {
		before := c.state(ctx)
		err := c.once(ctx, before.status, limit, try)
		denial := c.denial(ctx, err, before.lastErr)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case denial != nil && deniedBefore:
			return denial
		case !transient(err):
			return err
		case time.Since(began) > c.retryFor:
			return Unreachable(c.retryFor, err)
		}
		c.mu.Lock()
		c.failed = time.Now()
		c.mu.Unlock()
		// A permission error is reported for the whole connection, so it may belong to another request while this one
		// waits for an election. Only a second one in a row counts.
		deniedBefore = denial != nil
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// LastFailure returns when a try last had to be repeated, or the zero time.
func (c *Client) LastFailure() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failed
}

// Unreachable returns the ErrUnreachable of a request that was tried for so long, and last failed with err.
func Unreachable(tried time.Duration, err error) error {
	return errors.WithHint(errors.WithSecondaryError(errors.Wrapf(ErrUnreachable, "gave up after %v", tried), err),
		"check that the disk is not full and, with nats.url, that the server is up")
}

// A connState is a connection's status and its last error.
type connState struct {
	status  nats.Status
	lastErr error
}

// state returns the connection's state, or RECONNECTING if ctx ends first. Asking can block: while the NATS client
// waits for a frozen server's greeting, it holds the connection's lock for many seconds.
func (c *Client) state(ctx context.Context) connState {
	ask := func() connState { return connState{c.Conn().Status(), c.Conn().LastError()} }
	if !c.dropped.Load() {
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

func (c *Client) once(ctx context.Context, status nats.Status, limit time.Duration, try func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	session := c.session
	c.mu.Unlock()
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

// denial returns ErrDenied if a permission error may explain a try's time-out. The server does not answer a request
// that it denies, and sends an error to the connection instead. Before is the connection's last error when the try
// began.
func (c *Client) denial(ctx context.Context, err, before error) error {
	if !errors.IsAny(err, context.DeadlineExceeded, nats.ErrTimeout) {
		return nil
	}
	last := c.state(ctx).lastErr
	if last == before || !errors.Is(last, nats.ErrPermissionViolation) { //nolint:errorlint // Identity tells a new permission error from an earlier one.
		return nil
	}
	return errors.WithHint(errors.Mark(errors.Newf("%v: %v", ErrDenied, last), ErrDenied),
		"a worker's credentials can only run jobs, and only after a daemon has started the project; for anything else, use the daemon's credentials")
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
func (c *Client) EnsureStream(ctx context.Context, config jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	config.Duplicates = noDuplicateWindow
	err = c.Do(ctx, RequestTimeout, func(ctx context.Context) error {
		stream, err = c.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = c.CreateStream(ctx, config)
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

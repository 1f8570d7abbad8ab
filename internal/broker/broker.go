// Package broker connects to NATS: either to an external server, or to an embedded one.
//
// The embedded server runs in whichever Landfall process has the lock on the repository's store. That process is the
// store's owner. The others connect to it as clients, through a Unix socket, and one of them takes over when the owner
// exits.
package broker

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
)

const (
	// connectTimeout is how long a server may take to complete the handshake.
	connectTimeout = 10 * time.Second
	// A silent connection is dropped after two unanswered pings.
	pingInterval       = 15 * time.Second
	maxReconnectPause  = time.Second
	reconnectPauseUnit = time.Millisecond
)

// Options say where the server is.
type Options struct {
	// Dir is the folder for the embedded server's store and the log's head file. Connect restricts it to the current user.
	Dir string
	// URL names external servers, separated by commas. If it is empty the server is embedded.
	URL string
	// Listen is a TCP address for the embedded server, which otherwise has none until a subscriber needs one.
	Listen string
	// Creds, CA, Cert and Key are files for an external server: NATS credentials,
	// the authority that signed its certificate, and a certificate of our own.
	Creds, CA, Cert, Key string
}

// A Conn is a connection that reconnects until it is closed.
type Conn struct {
	nc  *nats.Conn
	url string
	// store is nil with an external server.
	store *store
}

// Connect connects to the server. With the embedded server, this process becomes the store's owner whenever no other
// process is, now or later.
func Connect(ctx context.Context, opts Options) (*Conn, error) {
	if opts.Dir != "" || opts.URL == "" {
		if err := makePrivate(opts.Dir); err != nil {
			return nil, err
		}
	}
	if opts.URL != "" {
		nc, err := connectExternal(opts)
		if err != nil {
			return nil, err
		}
		return &Conn{nc: nc, url: opts.URL}, nil
	}
	if err := saveConfiguredAddress(opts.Dir, opts.Listen); err != nil {
		return nil, err
	}
	s, err := newStore(opts.Dir)
	if err != nil {
		return nil, err
	}
	nc, err := s.connect(ctx)
	if err != nil {
		s.close()
		return nil, errors.Wrapf(err, "open the store in %s", opts.Dir)
	}
	return &Conn{nc: nc, store: s}, nil
}

// NATS returns the connection. It stays valid when the store's owner changes.
func (c *Conn) NATS() *nats.Conn { return c.nc }

// Replicas returns how many copies of a stream to keep, unless the user has chosen: three, if there is a cluster to hold them.
func (c *Conn) Replicas() int {
	if c.nc.ConnectedClusterName() == "" {
		return 1
	}
	return 3
}

// Close ends the connection. If this process owns the store, it stops the server so that another process can take over.
func (c *Conn) Close() {
	if c.store != nil {
		c.store.stopDialing()
		defer c.store.close()
	}
	c.nc.Close()
}

func clientOptions(more ...nats.Option) []nats.Option {
	return append([]nats.Option{
		nats.Name("landfall"),
		nats.Timeout(connectTimeout),
		nats.PingInterval(pingInterval),
		nats.MaxReconnects(-1),
		nats.CustomReconnectDelay(func(attempt int) time.Duration {
			return min(reconnectPauseUnit<<min(attempt-1, 16), maxReconnectPause)
		}),
		// Buffer nothing during a reconnect, so that no request is sent after its caller has given up.
		nats.ReconnectBufSize(-1),
		// The default prints to stderr. Each of these errors also fails a request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, more...)
}

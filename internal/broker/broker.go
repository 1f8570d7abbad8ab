// Package broker connects to NATS: to an outside server, or to one that is
// embedded in whichever Landfall process holds the repository's store.
package broker

import (
	"context"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats.go"
)

const (
	// connectTimeout is how long a server may take to greet.
	connectTimeout = 10 * time.Second
	// A link that has gone silent is dropped after two pings without an answer.
	pingInterval       = 15 * time.Second
	maxReconnectPause  = time.Second
	reconnectPauseUnit = time.Millisecond
)

// Options say where the server is.
type Options struct {
	// Dir is the folder for the embedded server's store and the log's witness. It is made private.
	Dir string
	// URL names outside servers, separated by commas. If it is empty the server is embedded.
	URL string
	// Listen is a TCP address for the embedded server, which otherwise has none until a subscriber needs one.
	Listen string
	// Creds, CA, Cert and Key are files for an outside server: NATS credentials,
	// the authority that signed its certificate, and a certificate of our own.
	Creds, CA, Cert, Key string
}

// A Conn is a connection that mends itself until it is closed.
type Conn struct {
	nc  *nats.Conn
	url string
	// store is nil with an outside server.
	store *store
}

// Connect connects to the server. If that is the embedded one and no process
// holds its store, now or later, this process does.
func Connect(ctx context.Context, opts Options) (*Conn, error) {
	if opts.Dir != "" || opts.URL == "" {
		if err := makePrivate(opts.Dir); err != nil {
			return nil, err
		}
	}
	if opts.URL != "" {
		nc, err := connectOutside(opts)
		if err != nil {
			return nil, err
		}
		return &Conn{nc: nc, url: opts.URL}, nil
	}
	if err := fixDoor(opts.Dir, opts.Listen); err != nil {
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

// NATS returns the connection. It stays the same through every change of holder.
func (c *Conn) NATS() *nats.Conn { return c.nc }

// Replicas returns how many copies of a stream to keep, unless the user has chosen: three, if there is a cluster to hold them.
func (c *Conn) Replicas() int {
	if c.nc.ConnectedClusterName() == "" {
		return 1
	}
	return 3
}

// Close ends the connection and, if this process holds the store, lets another take it.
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
		// Nothing is sent later on behalf of a caller that has since given up.
		nats.ReconnectBufSize(-1),
		// The default prints to stderr. Each of these errors also fails a request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, more...)
}

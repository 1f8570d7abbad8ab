package broker

import (
	"context"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats-server/v2/server"
)

// listenPoll is how often the owner checks whether the TCP address has changed, and retries a port that was in use.
const listenPoll = 500 * time.Millisecond

// tcpAddress returns the TCP address that the embedded server should listen on, or "". It is kept in a file because the
// owner may be another process, which started before the address was chosen.
func tcpAddress(dir string) string {
	for _, name := range []string{configuredAddressName, pickedAddressName} {
		if address, _ := os.ReadFile(filepath.Join(dir, name)); len(address) > 0 {
			return string(address)
		}
	}
	return ""
}

// saveConfiguredAddress records nats.listen, or removes the record if address is "".
func saveConfiguredAddress(dir, address string) error {
	path := filepath.Join(dir, configuredAddressName)
	known, err := os.ReadFile(path)
	switch {
	case string(known) == address:
		return nil
	case address == "":
		err = os.Remove(path)
	case err == nil || errors.Is(err, fs.ErrNotExist):
		err = writeSynced(path, address)
	}
	return errors.Wrap(err, "record nats.listen")
}

// ensureTCPAddress returns the server's TCP address. If there is none, it picks a free port on loopback and records it.
func ensureTCPAddress(dir string) (string, error) {
	if address := tcpAddress(dir); address != "" {
		return address, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", errors.Wrap(err, "find a free port")
	}
	address := listener.Addr().String()
	_ = listener.Close()
	return address, errors.Wrap(writeSynced(filepath.Join(dir, pickedAddressName), address), "record the server's port")
}

// listenTCP listens on the address that is recorded in dir, and follows changes to it, until ctx ends. A port that is
// in use is retried and is not an error, because the log must stay available through the Unix socket.
func (p *proxy) listenTCP(ctx context.Context, dir string, srv *server.Server) {
	current, stopListening := "", func() {}
	defer func() { stopListening() }()
	for ctx.Err() == nil {
		if address := tcpAddress(dir); address != current {
			stopListening()
			current = ""
			if address != "" {
				if listener, err := net.Listen("tcp", address); err == nil {
					open, cancel := context.WithCancel(ctx)
					current, stopListening = address, cancel
					p.goroutines.Go(func() { p.accept(open, listener, srv) })
				}
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(listenPoll):
		}
	}
}

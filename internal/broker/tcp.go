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

// doorPoll is how often the holder looks whether it should listen, and tries again a port that was taken.
const doorPoll = 500 * time.Millisecond

// doorAddress returns the TCP address that the embedded server should have, or "".
// It is kept in a file because the holder may be any process, started before the address was chosen.
func doorAddress(dir string) string {
	for _, name := range []string{fixedDoorName, pickedDoorName} {
		if address, _ := os.ReadFile(filepath.Join(dir, name)); len(address) > 0 {
			return string(address)
		}
	}
	return ""
}

// fixDoor records the configured address, or that there is none.
func fixDoor(dir, address string) error {
	path := filepath.Join(dir, fixedDoorName)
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

// pickDoor returns the server's address. If it has none, it gets a free port on loopback.
func pickDoor(dir string) (string, error) {
	if address := doorAddress(dir); address != "" {
		return address, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", errors.Wrap(err, "find a free port")
	}
	address := listener.Addr().String()
	_ = listener.Close()
	return address, errors.Wrap(writeSynced(filepath.Join(dir, pickedDoorName), address), "record the server's port")
}

// keepDoor listens on the address that dir names, as that changes, until ctx ends.
// A port that is taken must not keep anyone from the log, so it is only tried again.
func (s *socket) keepDoor(ctx context.Context, dir string, srv *server.Server) {
	current, shut := "", func() {}
	defer func() { shut() }()
	for ctx.Err() == nil {
		if address := doorAddress(dir); address != current {
			shut()
			current = ""
			if address != "" {
				if listener, err := net.Listen("tcp", address); err == nil {
					open, cancel := context.WithCancel(ctx)
					current, shut = address, cancel
					s.guests.Go(func() { s.admit(open, listener, srv) })
				}
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(doorPoll):
		}
	}
}

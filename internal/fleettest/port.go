package fleettest

import (
	"net"

	"github.com/cockroachdb/errors"
)

// ReservePort returns a loopback address that refuses connections until a server listens on it. It keeps one connection
// to the port open until cleanup, which stops the kernel from assigning the port to another process.
func ReservePort(cleanup func(func())) (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = listener.Close() }()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cleanup(func() { _ = client.Close() })
	server, err := listener.Accept()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cleanup(func() { _ = server.Close() })
	return listener.Addr().(*net.TCPAddr), nil
}

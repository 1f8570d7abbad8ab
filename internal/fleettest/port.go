package fleettest

import (
	"net"

	"github.com/cockroachdb/errors"
)

// ReservePort returns an address on loopback that refuses connections until a server is told to listen on it.
// A connection to it stays open until cleanup, which keeps the kernel from handing its port to anyone else.
func ReservePort(cleanup func(func())) (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = listener.Close() }()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cleanup(func() { _ = far.Close() })
	return listener.Addr().(*net.TCPAddr), nil
}

package proxy

import (
	"net"
	"sync"
	"sync/atomic"
)

// maxConnections bounds the open connections of one listener, each of which costs the daemon descriptors.
const maxConnections = 1024

// A limitedListener closes the connections that would exceed maxConnections. Unlike those of netutil.LimitListener, its
// connections can still be closed in one direction.
type limitedListener struct {
	net.Listener
	open atomic.Int64
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		tcp, ok := conn.(*net.TCPConn)
		if !ok {
			return conn, err
		}
		counted := &countedConn{tcp, sync.OnceFunc(func() { l.open.Add(-1) })}
		if l.open.Add(1) <= maxConnections {
			return counted, nil
		}
		_ = counted.Close()
	}
}

type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}

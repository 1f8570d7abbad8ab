package broker

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// user belongs to the account that has the streams. Subscribers have a separate account.
	user = "landfall"
	// unlimited turns off the server's storage limit, so that writes fail only when the disk is full. The default limit
	// is a share of the space that was free when the server started.
	unlimited = 1 << 60
)

// serverConfig is a configuration file because server.Options cannot enable JetStream for an account at start-up.
//
//go:embed accounts.conf
var serverConfig string

// An embeddedServer is the NATS server that the store's owner runs, with its listeners.
type embeddedServer struct {
	dir    string
	server *server.Server
	proxy  *proxy
}

// startEmbedded starts the server. It calls broken if a write fails, as on a full disk, because the server then accepts
// no more writes until it is restarted.
func startEmbedded(dir, secret string, broken func(*embeddedServer)) (*embeddedServer, error) {
	marker := filepath.Join(dir, pidName)
	if exists(marker) {
		if err := copyBeforeRecovery(dir); err != nil {
			return nil, errors.Wrap(err, "copy the store after an unclean stop")
		}
	}
	// The log must stay readable on a full disk. There the marker may be left empty, which is enough to show an unclean stop.
	err := writeSynced(marker, strconv.Itoa(os.Getpid()))
	if err != nil && !exists(marker) {
		return nil, errors.Wrap(err, "mark the store as in use")
	}
	e := &embeddedServer{dir: dir}
	logged := &serverLog{broken: sync.OnceFunc(func() { go broken(e) })}
	if e.server, err = startServer(filepath.Join(dir, storeName), secret, logged); err != nil {
		return nil, errors.Wrap(err, "start the embedded NATS server")
	}
	if e.proxy, err = startProxy(dir, e.server); err != nil {
		e.stop()
		return nil, err
	}
	return e, nil
}

func (e *embeddedServer) stop() {
	// Disconnect the clients first. A store that is closing reports events as missing, and they could mistake that for damage.
	if e.proxy != nil {
		e.proxy.close()
	}
	e.server.Shutdown()
	e.server.WaitForShutdown()
	// If this fails, the next owner only makes an unnecessary copy.
	_ = os.Remove(filepath.Join(e.dir, pidName))
}

func startServer(storeDir, secret string, logged *serverLog) (*server.Server, error) {
	opts := &server.Options{}
	if err := opts.ProcessConfigString(fmt.Sprintf(serverConfig, user, secret, subscriberUser, subscriberPassword(secret))); err != nil {
		return nil, err
	}
	opts.ServerName = "landfall"
	opts.DontListen, opts.NoSigs, opts.NoLog = true, true, true
	opts.AuthTimeout = connectTimeout.Seconds()
	opts.JetStream, opts.StoreDir, opts.SyncAlways = true, storeDir, true
	opts.JetStreamMaxStore, opts.JetStreamMaxMemory = unlimited, unlimited
	srv, err := server.NewServer(opts)
	if err != nil {
		return nil, err
	}
	srv.SetLogger(logged, false, false)
	// With nothing to listen on, Start returns once the store has been recovered.
	srv.Start()
	if err := logged.fatal(); err != nil {
		srv.Shutdown()
		return nil, err
	}
	return srv, nil
}

// A serverLog discards the server's log, but watches it for errors. Logging is the only way in which the server reports
// that it could not start, or has stopped accepting writes.
type serverLog struct {
	broken func()

	mu  sync.Mutex
	err error
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = errors.Newf(format, args...)
}

func (l *serverLog) fatal() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *serverLog) Errorf(format string, args ...any) {
	text := strings.ToLower(fmt.Sprintf(format, args...))
	if strings.Contains(text, "critical write error") || strings.Contains(text, "will be disabled") {
		l.broken()
	}
}

func (*serverLog) Warnf(string, ...any)   {}
func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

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
	// user belongs to the account that has the streams. Anyone else gets an account of their own.
	user = "landfall"
	// unlimited leaves it to the disk to say when it is full. The server's own
	// limit is a share of the space that was free when it started.
	unlimited = 1 << 60
)

// serverConfig can give an account JetStream from the start, as server.Options cannot.
//
//go:embed accounts.conf
var serverConfig string

// A holder runs the embedded server, for the process that has the store's lock.
type holder struct {
	dir    string
	server *server.Server
	socket *socket
}

// hold starts the server. It calls broken if a write fails, as on a full disk,
// after which the server takes no more until it is started anew.
func hold(dir, secret string, broken func(*holder)) (*holder, error) {
	marker := filepath.Join(dir, holderName)
	if exists(marker) {
		if err := preserve(dir); err != nil {
			return nil, errors.Wrap(err, "copy the store after an unclean stop")
		}
	}
	// The log must stay readable on a full disk, where an empty marker still does its job.
	err := writeSynced(marker, strconv.Itoa(os.Getpid()))
	if err != nil && !exists(marker) {
		return nil, errors.Wrap(err, "mark the store as in use")
	}
	h := &holder{dir: dir}
	logged := &serverLog{broken: sync.OnceFunc(func() { go broken(h) })}
	if h.server, err = startServer(filepath.Join(dir, storeName), secret, logged); err != nil {
		return nil, errors.Wrap(err, "start the embedded NATS server")
	}
	if h.socket, err = listen(dir, h.server); err != nil {
		h.stop()
		return nil, err
	}
	return h, nil
}

func (h *holder) stop() {
	// Guests go first, or they could take the answers of a closing store for the truth.
	if h.socket != nil {
		h.socket.close()
	}
	h.server.Shutdown()
	h.server.WaitForShutdown()
	// If this fails, the next holder makes a copy that it did not need.
	_ = os.Remove(filepath.Join(h.dir, holderName))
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

// A serverLog keeps the server quiet. It is the only way in which the server
// tells that it could not start, or has stopped taking writes.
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

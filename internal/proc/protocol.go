package proc

import (
	"encoding/gob"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

// A request goes from the daemon to a supervisor. It either starts a command or signals the running one.
type request struct {
	Start  *command
	Signal syscall.Signal
}

// A command is sent with these descriptors: standard input, output and error, and then any that are only to be held open.
type command struct {
	confine.Command
	Rules          *confine.Rules
	Dir, Owner     string
	ExitRecordPath string
	// OneOutput is set if standard output and error are the same pipe.
	OneOutput bool
}

const (
	standardFiles = 3
	// maxFiles is the most that one message carries: the proxy's listener, and two for each port.
	maxFiles = 1 + 2*confine.MaxPorts
)

// A report goes from a supervisor to the daemon. The first for a command has its Pid, or the reason why it did not
// start. After a Pid, a second has its Status.
type report struct {
	Pid int
	// To says what each listener that comes with the Pid is for.
	To        []confine.Address
	listeners []int

	Errno   syscall.Errno
	Failure string
	Status  syscall.WaitStatus
	CPU     time.Duration
	// Sent is the first signal that was passed on to the command, if any came before its end.
	Sent syscall.Signal
	// Missed are the machine's ports that the command tried on its own loopback.
	Missed []uint16
}

// A wire carries values and descriptors between the daemon and one supervisor.
// Values travel as gob because arguments and variables need not be UTF-8.
type wire struct {
	conn     *net.UnixConn
	enc      *gob.Encoder
	dec      *gob.Decoder
	outgoing []int
	incoming []int
}

// newWire takes over a socket.
func newWire(socket *os.File) (*wire, error) {
	defer closeFiles(socket)
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, errors.Wrap(err, "open the supervisor's socket")
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.New("the supervisor's socket is not a Unix socket")
	}
	w := &wire{conn: unixConn}
	w.enc, w.dec = gob.NewEncoder(w), gob.NewDecoder(w)
	return w, nil
}

func (w *wire) send(o request, fds ...int) error {
	w.outgoing = fds
	return w.enc.Encode(o)
}

func (w *wire) report(r report) error {
	w.outgoing = r.listeners
	return w.enc.Encode(r)
}

// Write sends any outgoing descriptors along with the first bytes.
func (w *wire) Write(p []byte) (int, error) {
	if len(w.outgoing) == 0 {
		return w.conn.Write(p)
	}
	n, _, err := w.conn.WriteMsgUnix(p, syscall.UnixRights(w.outgoing...), nil)
	w.outgoing = nil
	if err != nil || n == len(p) {
		return max(n, 0), err
	}
	rest, err := w.conn.Write(p[n:])
	return n + rest, err
}

// Read collects the descriptors that come with the bytes.
func (w *wire) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(maxFiles*4))
	n, controlLen, _, _, err := w.conn.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlLen])
	for i := range messages {
		fds, rightsErr := syscall.ParseUnixRights(&messages[i])
		w.incoming = append(w.incoming, fds...)
		err = errors.CombineErrors(err, rightsErr)
	}
	return n, err
}

func socketPair() (parent, child *os.File, err error) {
	// macOS has no SOCK_CLOEXEC; the lock keeps a fork from slipping in between.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, errors.Wrap(err, "make a socket for a supervisor")
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "supervisor"), os.NewFile(uintptr(fds[1]), "daemon"), nil
}

// closeFiles closes pipes and sockets. It ignores errors, since closing those cannot lose data.
func closeFiles(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

func closeDescriptors(fds ...int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}

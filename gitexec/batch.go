package gitexec

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
)

// maxRequests is how many requests a batch process answers before it is restarted, because git never frees the objects
// that it has parsed.
const maxRequests = 100_000

// A batchProcess is a long-lived git process, such as `git cat-file --batch-command`, that answers one request at a
// time. It starts on first use, and exits by itself when this process dies, because its input closes.
type batchProcess struct {
	repo         *Repo
	args         []string
	spooled      bool   // whether git reads each request's data from the spool file
	outlivesHost bool   // see invocation.outlivesHost
	gitDir       string // the git folder to run in, if not that of the checkout at Root

	mu            sync.Mutex
	cmd           *process
	kill          context.CancelFunc
	in            io.WriteCloser
	out           *bufio.Reader
	stderr        *prefixWriter
	spool         *os.File // unlinked, so that a crash leaves nothing behind
	packsModified time.Time
	reftable      bool
	hooks         hookNames
	requests      int
}

// spoolPath is the path by which git opens the spool file, which it inherits as descriptor 3.
const spoolPath = "/dev/fd/3"

// do runs one exchange of requests and answers. If git is killed, it tries again with a new process.
func (s *batchProcess) do(ctx context.Context, exchange func() error) error {
	return retryIfKilled(ctx, func() error { return s.doOnce(ctx, exchange) })
}

// doOnce runs one exchange. After an error it stops the process, since requests and answers may no longer line up.
func (s *batchProcess) doOnce(ctx context.Context, exchange func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	if err := s.ensureRunning(ctx); err != nil {
		return err
	}
	s.requests++
	forget := context.AfterFunc(ctx, s.kill)
	err := exchange()
	if forget() && err == nil {
		return nil
	}
	s.kill()
	exit := s.stop()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.WithStack(ctx.Err())
	default:
		return gitError(s.args[0], s.stderr, errors.CombineErrors(exit, err))
	}
}

// ensureRunning starts the process, or restarts it if what it has cached is out of date: after a repack, when it would
// still report pruned objects as present; after the refs have changed format; and after the config has gained a hook.
func (s *batchProcess) ensureRunning(ctx context.Context) error {
	hooks, err := s.repo.configHooks(ctx)
	if err != nil {
		return err
	}
	_, reftable := worktree{gitDir: s.repo.gitDir}.reftable()
	var packs time.Time
	if info, err := os.Stat(filepath.Join(s.repo.objectDir(), "pack")); err == nil {
		packs = info.ModTime()
	}
	if s.cmd != nil && packs.Equal(s.packsModified) && reftable == s.reftable && slices.Equal(hooks, s.hooks) && s.requests < maxRequests {
		return nil
	}
	_ = s.stop()
	s.packsModified, s.reftable, s.hooks, s.requests = packs, reftable, hooks, 0
	return errors.Wrapf(s.start(), "start git %s", s.args[0])
}

func (s *batchProcess) start() (err error) {
	if s.spooled && s.spool == nil {
		if s.spool, err = s.repo.unlinkedTempFile(); err != nil {
			return err
		}
	}
	inv := s.repo.inCheckout().withEnv("GIT_DIR=" + cmp.Or(s.gitDir, s.repo.gitDir))
	inv.inherited, inv.outlivesHost, inv.hooks = s.spool, s.outlivesHost, s.hooks
	var life context.Context
	life, s.kill = context.WithCancel(context.Background())
	cmd := s.repo.process(life, inv, s.args)
	s.stderr = &prefixWriter{limit: maxStderr}
	cmd.Stderr = s.stderr
	if s.in, err = cmd.StdinPipe(); err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.start(); err != nil {
		return err
	}
	s.cmd, s.out = cmd, bufio.NewReaderSize(out, 64<<10)
	return nil
}

func (s *batchProcess) stop() error {
	if s.cmd == nil {
		return nil
	}
	_ = s.in.Close()
	err := s.cmd.wait()
	s.kill()
	s.cmd = nil
	return err
}

func (s *batchProcess) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.stop()
	if s.spool != nil {
		_ = s.spool.Close()
		s.spool = nil
	}
}

// ask sends a request and returns the next line of output.
func (s *batchProcess) ask(request string) (string, error) {
	if _, err := io.WriteString(s.in, request); err != nil {
		return "", errors.WithStack(err)
	}
	line, err := s.out.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), errors.WithStack(err)
}

// writeSpool replaces the content of the spool file with data.
func (s *batchProcess) writeSpool(data []byte) error {
	_, writeErr := s.spool.WriteAt(data, 0)
	_, seekErr := s.spool.Seek(0, io.SeekStart) // on macOS git shares our file offset
	return errors.Join(writeErr, seekErr, s.spool.Truncate(int64(len(data))))
}

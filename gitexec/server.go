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

// maxRequests is how many requests a server answers before it is replaced: git never frees the
// objects that it has parsed.
const maxRequests = 100_000

// A server is a long-lived git process that answers one request at a time. It starts on first use
// and ends by itself when we die, since its input closes.
type server struct {
	repo     *Repo
	args     []string
	spooled  bool   // whether it reads its data from the spool
	finishes bool   // as for a call
	gitDir   string // of its checkout, if that is not the repository's own

	mu       sync.Mutex
	cmd      *process
	kill     context.CancelFunc
	in       io.WriteCloser
	out      *bufio.Reader
	said     *prefixWriter
	spool    *os.File // nameless, so that a crash leaves nothing behind
	packs    time.Time
	reftable bool
	hooks    hookNames
	requests int
}

// spoolPath is the spool as the server sees it.
const spoolPath = "/dev/fd/3"

// do runs one exchange, with a new process if the last one has been killed.
func (s *server) do(ctx context.Context, talk func() error) error {
	return despiteKills(ctx, func() error { return s.doOnce(ctx, talk) })
}

// doOnce ends the process after an error from talk, which means that it is out of step.
func (s *server) doOnce(ctx context.Context, talk func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return errors.WithStack(err)
	}
	if err := s.ready(ctx); err != nil {
		return err
	}
	s.requests++
	forget := context.AfterFunc(ctx, s.kill)
	err := talk()
	if forget() && err == nil {
		return nil
	}
	s.kill()
	switch exit := s.stop(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.WithStack(ctx.Err())
	default:
		return failure(s.args[0], s.said, errors.CombineErrors(exit, err))
	}
}

// ready replaces the process after a repack, when it would still believe in objects that were pruned.
// It also does so when the refs have changed format, or config has gained a hook.
func (s *server) ready(ctx context.Context) error {
	hooks, err := s.repo.configHooks(ctx)
	if err != nil {
		return err
	}
	_, reftable := worktree{gitDir: s.repo.gitDir}.reftable()
	var packs time.Time
	if info, err := os.Stat(filepath.Join(s.repo.objectDir(), "pack")); err == nil {
		packs = info.ModTime()
	}
	if s.cmd != nil && packs.Equal(s.packs) && reftable == s.reftable && slices.Equal(hooks, s.hooks) && s.requests < maxRequests {
		return nil
	}
	_ = s.stop()
	s.packs, s.reftable, s.hooks, s.requests = packs, reftable, hooks, 0
	return errors.Wrapf(s.start(), "start git %s", s.args[0])
}

func (s *server) start() (err error) {
	if s.spooled && s.spool == nil {
		if s.spool, err = s.repo.namelessFile(); err != nil {
			return err
		}
	}
	where := s.repo.own().with("GIT_DIR=" + cmp.Or(s.gitDir, s.repo.gitDir))
	where.held, where.finishes, where.hooks = s.spool, s.finishes, s.hooks
	var life context.Context
	life, s.kill = context.WithCancel(context.Background())
	cmd := s.repo.process(life, where, s.args)
	s.said = &prefixWriter{limit: maxComplaint}
	cmd.Stderr = s.said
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

func (s *server) stop() error {
	if s.cmd == nil {
		return nil
	}
	_ = s.in.Close()
	err := s.cmd.wait()
	s.kill()
	s.cmd = nil
	return err
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.stop()
	if s.spool != nil {
		_ = s.spool.Close()
		s.spool = nil
	}
}

// ask sends a request and returns the next line of output.
func (s *server) ask(request string) (string, error) {
	if _, err := io.WriteString(s.in, request); err != nil {
		return "", errors.WithStack(err)
	}
	line, err := s.out.ReadString('\n')
	return strings.TrimSuffix(line, "\n"), errors.WithStack(err)
}

// fill makes data the whole content of the spool.
func (s *server) fill(data []byte) error {
	_, writeErr := s.spool.WriteAt(data, 0)
	_, seekErr := s.spool.Seek(0, io.SeekStart) // on macOS the server shares our offset
	return errors.Join(writeErr, seekErr, s.spool.Truncate(int64(len(data))))
}

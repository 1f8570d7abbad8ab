package gitexec

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The test binary is also the process that gets killed while its git waits.
func init() {
	if verb := os.Getenv("GITEXEC_TEST_RUN"); verb != "" {
		repo := must(Open(context.Background(), "."))
		git := repo.process(context.Background(), repo.inCheckout(), []string{verb})
		fmt.Println(git.start()) // Only now does the watchdog know of it.
		fmt.Println(git.wait())
		os.Exit(0)
	}
}

// stuckChild gives the repository a command `git stuck`, whose child never ends and ignores SIGTERM.
// The functions wait for that child to start, and to be gone.
func (f *fixture) stuckChild(redirect string) (started, gone func()) {
	fifo := filepath.Join(f.t.TempDir(), "fifo")
	require.NoError(f.t, syscall.Mkfifo(fifo, 0o600))
	f.sh(fmt.Sprintf(`git config alias.stuck '!(trap "" TERM; exec 4>%s %s; echo >&4; exec sleep 100) & wait'`, fifo, redirect))
	var pipe *os.File
	return func() {
			pipe = must(os.Open(fifo))
			must(bufio.NewReader(pipe).ReadString('\n'))
		}, func() {
			defer func() { _ = pipe.Close() }()
			_ = pipe.SetReadDeadline(time.Now().Add(time.Minute))
			_, err := io.ReadAll(pipe)
			require.NoError(f.t, err, "git's child lives on")
		}
}

func TestACancelledGitLeavesNoChild(t *testing.T) {
	t.Parallel()
	for name, redirect := range (files{"holding git's output": "", "apart": ">/dev/null 2>&1"}) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, ended := newFixture(t, files{"a": "a"}), make(chan error)
			started, gone := f.stuckChild(redirect)
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_, err := f.git(ctx, "stuck")
				ended <- err
			}()
			started()
			cancel()
			require.ErrorIs(t, <-ended, context.Canceled)
			gone()
		})
	}
}

func TestAStuckGitEndsWhenWeAreKilled(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	started, gone := f.stuckChild("")
	host := exec.Command(must(os.Executable()))
	host.Dir, host.Env = f.Root, append(os.Environ(), "GITEXEC_TEST_RUN=stuck")
	said := bufio.NewReader(must(host.StdoutPipe()))
	require.NoError(t, host.Start())
	require.Equal(t, "<nil>\n", must(said.ReadString('\n')))
	started()
	require.NoError(t, host.Process.Kill())
	require.Error(t, host.Wait())
	gone()
}

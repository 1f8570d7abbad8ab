package log_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
	"landfall/internal/broker"
)

const childDir = "LOG_TEST_CHILD_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDir); dir != "" {
		if err := child(dir); err != nil {
			fmt.Fprintf(os.Stderr, "child: %+v\n", err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// child opens the log, says "ready", and then appends each line of its input and echoes it.
func child(dir string) error {
	conn, l, err := connect(broker.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Println("ready")
	var head events.Head
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if head, err = appendRetrying(l, head, lines.Text()); err != nil {
			return err
		}
		fmt.Println(lines.Text())
	}
	return nil
}

type process struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

func spawn(t *testing.T, dir string) process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childDir+"="+dir), os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return process{cmd, in, bufio.NewScanner(out)}
}

func (p process) send(t *testing.T, texts ...string) {
	t.Helper()
	_, err := io.WriteString(p.in, strings.Join(texts, "\n")+"\n")
	require.NoError(t, err)
}

func (p process) await(t *testing.T, line string) {
	t.Helper()
	for p.out.Scan() {
		if p.out.Text() == line {
			return
		}
	}
	t.Fatalf("the child ended before it said %q", line)
}

func (p process) kill(t *testing.T) {
	t.Helper()
	require.NoError(t, p.Process.Kill())
	_, err := p.Process.Wait()
	require.NoError(t, err)
}

func connect(opts broker.Options) (*broker.Conn, *log.Log, error) {
	conn, err := broker.Connect(context.Background(), opts)
	if err != nil {
		return nil, nil, err
	}
	l, err := log.Open(context.Background(), conn.NATS(), log.Options{Project: "p", HeadFile: broker.HeadFile(opts.Dir)})
	return conn, l, err
}

func open(t testing.TB, dir string) (*broker.Conn, *log.Log) {
	t.Helper()
	conn, l, err := connect(broker.Options{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn, l
}

func answer(text string) events.Event {
	return events.Event{Time: time.Now(), Actor: events.ActorLandfall, Story: "S-1", Data: events.Answer{Text: text}}
}

func numbered(prefix string, n int) (texts []string) {
	for i := 1; i <= n; i++ {
		texts = append(texts, fmt.Sprintf("%s-%04d", prefix, i))
	}
	return texts
}

// appendRetrying appends an answer, and reads up to the new head and tries again after every conflict.
func appendRetrying(l *log.Log, head events.Head, text string) (events.Head, error) {
	for {
		e, err := l.Append(context.Background(), head, answer(text))
		if !errors.Is(err, log.ErrConflict) {
			return e.Head(), err
		}
		err = l.Read(context.Background(), head, func(e events.Event) error {
			head = e.Head()
			return nil
		})
		if err != nil {
			return head, err
		}
	}
}

func appendAll(t testing.TB, l *log.Log, texts ...string) (appended []events.Event) {
	t.Helper()
	var head events.Head
	for _, text := range texts {
		e, err := l.Append(t.Context(), head, answer(text))
		require.NoError(t, err)
		head, appended = e.Head(), append(appended, e)
	}
	return appended
}

func readAll(t testing.TB, l *log.Log, after events.Head) (all []events.Event, err error) {
	err = l.Read(t.Context(), after, func(e events.Event) error {
		all = append(all, e)
		return nil
	})
	return all, err
}

func textsIn(t *testing.T, l *log.Log) (texts []string) {
	t.Helper()
	all, err := readAll(t, l, events.Head{})
	require.NoError(t, err)
	for _, e := range all {
		texts = append(texts, e.Data.(events.Answer).Text)
	}
	return texts
}

// follow sends each event of the log to the channel, and closes that when the test ends.
func follow(t *testing.T, l *log.Log) <-chan events.Event {
	followed, ended := make(chan events.Event, 10000), make(chan error)
	go func() {
		err := l.Follow(t.Context(), events.Head{}, func(e events.Event) error {
			followed <- e
			return nil
		})
		close(followed)
		ended <- err
	}()
	t.Cleanup(func() { require.ErrorIs(t, <-ended, context.Canceled) })
	return followed
}

func blockFile(root, stream string) string {
	return filepath.Join(root, "store/jetstream/LANDFALL/streams", stream, "msgs/1.blk")
}

// corrupt rewrites a stream's block file with edit, which is given the offset of text in it.
func corrupt(t *testing.T, dir, stream, text string, edit func(content []byte, at int) []byte) {
	t.Helper()
	content, err := os.ReadFile(blockFile(dir, stream))
	require.NoError(t, err)
	at := bytes.Index(content, []byte(text))
	require.Positive(t, at)
	require.NoError(t, os.WriteFile(blockFile(dir, stream), edit(content, at), 0o600))
}

func flip(content []byte, at int) []byte {
	content[at] ^= 1
	return content
}

func cut(content []byte, at int) []byte { return content[:at] }

func requireDamage(t *testing.T, err error) log.DamageError {
	t.Helper()
	var damage *log.DamageError
	require.ErrorAs(t, err, &damage)
	require.Contains(t, errors.FlattenHints(err), "landfall restore --salvage")
	return *damage
}

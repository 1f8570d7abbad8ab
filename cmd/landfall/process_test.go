package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// A process is a program that a test runs in the background. It ends with the test, at the latest.
type process struct {
	site       testSite
	cmd        *exec.Cmd
	outputPath string
	ended      chan struct{}
}

func (s testSite) spawn(cmd *exec.Cmd) *process {
	output, err := os.CreateTemp(s.Dir, "output-")
	require.NoError(s.t, err)
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(s.t, cmd.Start())
	p := &process{site: s, cmd: cmd, outputPath: output.Name(), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait()
	}()
	s.t.Cleanup(func() {
		p.kill()
		if s.t.Failed() {
			s.t.Logf("%s printed:\n%s", cmd, p.printed())
		}
	})
	return p
}

func (p *process) printed() string {
	text, _ := os.ReadFile(p.outputPath)
	return string(text)
}

// awaitOutput waits until the process has printed text.
func (p *process) awaitOutput(text string) {
	p.site.t.Helper()
	p.site.await(text, func() bool {
		select {
		case <-p.ended:
			require.Contains(p.site.t, p.printed(), text)
		default:
		}
		return strings.Contains(p.printed(), text)
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// stop asks the process to end, which it must do cleanly.
func (p *process) stop() {
	p.site.t.Helper()
	require.NoError(p.site.t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.ended
	require.Zero(p.site.t, p.cmd.ProcessState.ExitCode(), p.printed())
}

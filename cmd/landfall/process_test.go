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
	rig    rig
	cmd    *exec.Cmd
	output string
	ended  chan struct{}
}

func (r rig) spawn(cmd *exec.Cmd) *process {
	output, err := os.CreateTemp(r.Dir, "output-")
	require.NoError(r.t, err)
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(r.t, cmd.Start())
	p := &process{rig: r, cmd: cmd, output: output.Name(), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait()
	}()
	r.t.Cleanup(func() {
		if p.kill(); r.t.Failed() {
			r.t.Logf("%s said:\n%s", cmd, p.said())
		}
	})
	return p
}

func (p *process) said() string {
	text, _ := os.ReadFile(p.output)
	return string(text)
}

// says waits until the process has printed text.
func (p *process) says(text string) {
	p.rig.t.Helper()
	p.rig.await(text, func() bool {
		select {
		case <-p.ended:
			require.Contains(p.rig.t, p.said(), text)
		default:
		}
		return strings.Contains(p.said(), text)
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// stop asks the process to end, which it must do cleanly.
func (p *process) stop() {
	p.rig.t.Helper()
	require.NoError(p.rig.t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.ended
	require.Zero(p.rig.t, p.cmd.ProcessState.ExitCode(), p.said())
}

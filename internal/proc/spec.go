// Package proc runs commands so that nothing they start outlives them. It has package confine limit what they can reach,
// and captures their output with bounded memory and with secrets masked.
//
// Each command runs under a supervisor, which is this same program started again. The supervisor adopts the command's
// orphans, and kills them all when the command ends or the daemon dies. Supervisors are pooled, and serve one command
// at a time. In this package "the daemon" is whichever process has the Runner.
package proc

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

// ErrNotFound marks the error of a command whose program does not exist.
var ErrNotFound = errors.New("program not found")

// A Spec describes one command.
type Spec struct {
	// Args[0] is looked up in the PATH of Env or, if Env has none, the daemon's.
	Args []string
	Dir  string
	// Env is the whole environment; nil means the daemon's. The last value of a name wins.
	Env []string
	// Stdin need not be read by the command.
	Stdin io.Reader
	// Stdout and Stderr share one pipe, and so keep their order, if they are the same writer.
	Stdout, Stderr io.Writer
	// Timeout bounds the run and IdleTimeout a silence. Zero means no bound.
	// Neither counts time that the machine slept or the daemon stalled.
	Timeout, IdleTimeout time.Duration
	// Confine is nil for a command that may do whatever the daemon may.
	Confine *confine.Rules
	// StopSignal, if set, is sent to the process group stopGrace before SIGKILL.
	StopSignal syscall.Signal
	// ExitRecordPath, if set, is the absolute path at which the command's ExitRecord is written.
	ExitRecordPath string
	// Started is called with the command's process id, on the goroutine that called Run.
	Started func(pid int)
}

// Shell returns the arguments that run a command line.
func Shell(command string) []string {
	return []string{"/bin/sh", "-c", command}
}

// command resolves the program, the folder and the environment. The supervisor cannot, because it has neither the
// daemon's working folder nor its environment.
func (s *Spec) command(owner string) (*command, error) {
	if len(s.Args) == 0 || s.Args[0] == "" {
		return nil, errors.New("the command is empty")
	}
	dir, err := filepath.Abs(s.Dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return nil, errors.Wrapf(err, "cannot start %s in its folder", s.Args[0])
	}
	cmd := exec.Cmd{Dir: dir, Env: s.Env}
	cmd.Env = append(cmd.Environ(), ownerVariable+"="+owner)
	env := cmd.Environ()
	path, err := lookPath(s.Args[0], dir, env)
	return &command{
		Command: confine.Command{Path: path, Args: s.Args, Env: env}, Rules: s.Confine,
		Dir: dir, Owner: owner, ExitRecordPath: s.ExitRecordPath, OneOutput: sameWriter(s.Stdout, s.Stderr),
	}, err
}

// lookPath skips relative PATH entries, which would let a working copy supply the program.
func lookPath(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		return name, nil
	}
	search := os.Getenv("PATH")
	if i := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }); i >= 0 {
		search = strings.TrimPrefix(env[i], "PATH=")
	}
	if path, found := FindProgram(name, filepath.SplitList(search)); found {
		return path, nil
	}
	return "", startError(name, syscall.ENOENT)
}

// FindProgram looks for a program in some folders. It skips relative ones, which would lead to files that an agent controls.
func FindProgram(name string, folders []string) (path string, found bool) {
	for _, folder := range folders {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			return path, true
		}
	}
	return "", false
}

func startError(name string, errno syscall.Errno) error {
	if errno == syscall.ENOENT {
		return errors.WithHintf(errors.Wrapf(ErrNotFound, "cannot start %s", name),
			"install %s, or put it on PATH; for a script, check its #! line", name)
	}
	return errors.Wrapf(errno, "cannot start %s", name)
}

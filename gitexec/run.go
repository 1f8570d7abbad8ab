package gitexec

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

// maxComplaint bounds what is kept of a git process's standard error.
const maxComplaint = 4 << 10

// hostFlags override the user's config in every git process that the host starts.
var hostFlags = []string{
	"-c", "core.hooksPath=" + os.DevNull,
	"-c", "core.fsmonitor=false",
	"-c", "core.fsync=committed,reference,index",
	"-c", "core.filesRefLockTimeout=2000",
	"-c", "core.packedRefsTimeout=5000",
	"-c", "reftable.lockTimeout=2000",
	"-c", "core.warnAmbiguousRefs=false",
	"-c", "core.safecrlf=false",
	"-c", "commit.gpgSign=false",
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
	"-c", "submodule.recurse=false",
	"-c", "lfs.allowIncompletePush=false",
}

// hostEnv is our environment without the variables that would aim git at another repository.
func hostEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, ok := strings.CutPrefix(entry, "GIT_")
		return ok && !hasAnyPrefix(name, "CONFIG_GLOBAL=", "CONFIG_SYSTEM=", "CONFIG_NOSYSTEM=", "CONFIG_COUNT=",
			"CONFIG_KEY_", "CONFIG_VALUE_", "EXEC_PATH=", "CEILING_DIRECTORIES=", "SSH", "SSL_")
	})
	return append(env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never",
		"GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", falseVariable+"=false")
}

// A call says where and how git runs.
type call struct {
	dir    string
	env    []string
	stdin  io.Reader
	stdout io.Writer // if set, run returns no output
	stderr io.Writer
	held   *os.File // a lock that git inherits, so that it stays held while git outlives us
	// finishes lets git go on for a while if we are killed, because it changes the operator's refs or files.
	finishes bool
	hooks    hookNames // to turn off, beside the repository's own
}

func (c call) with(env ...string) call {
	c.env = slices.Concat(c.env, env)
	return c
}

func (c call) feed(input string) call {
	c.stdin = strings.NewReader(input)
	return c
}

// own aims git at the checkout that the repository was opened from.
func (r *Repo) own() call {
	if r.gitDir == "" { // Init has yet to make it
		return call{dir: r.Root}
	}
	return call{dir: r.Root, env: []string{"GIT_DIR=" + r.gitDir}}
}

func (r *Repo) git(ctx context.Context, args ...string) (string, error) {
	return r.run(ctx, r.own(), args...)
}

func (r *Repo) runOnce(ctx context.Context, c call, args []string) (string, error) {
	var out strings.Builder
	said := &prefixWriter{limit: maxComplaint}
	cmd := r.process(ctx, c, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, &out, said
	if c.stdout != nil {
		cmd.Stdout = c.stdout
	}
	if c.stderr != nil {
		cmd.Stderr = c.stderr
	}
	err := cmd.start()
	if err == nil {
		err = cmd.wait()
	}
	switch {
	case err == nil:
		return out.String(), nil
	case ctx.Err() != nil:
		return "", errors.Wrapf(ctx.Err(), "git %s", args[0])
	}
	return out.String(), failure(args[0], said, err)
}

func failure(verb string, said *prefixWriter, cause error) error {
	if text := bytes.TrimSpace(said.kept); len(text) > 0 {
		return errors.Wrapf(cause, "git %s: %s", verb, text)
	}
	return errors.Wrapf(cause, "git %s", verb)
}

// exitCode returns the status that git chose, or -1 if it chose none.
func exitCode(err error) int {
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return -1
}

// refused reports whether git objected to its input, as opposed to being killed or failed by the machine.
func refused(err error) bool {
	return exitCode(err) > 0 && !says(err,
		"No space left", "Out of diskspace", "quota exceeded", "Input/output error", "Out of memory", "Too many open files",
		"Read-only file system", "insufficient permission", "unable to create", "Resource temporarily unavailable")
}

// says reports whether git failed with one of the phrases. It always speaks English to us.
func says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// A prefixWriter keeps the start of what is written to it.
type prefixWriter struct {
	limit int64
	kept  []byte
	cut   bool
}

func (w *prefixWriter) Write(p []byte) (int, error) {
	room := max(0, min(int64(len(p)), w.limit-int64(len(w.kept))))
	if size := int64(len(w.kept)) + room; size > int64(cap(w.kept)) {
		// append would grow by a quarter at a time, and so allocate five times as much as is kept.
		w.kept = append(make([]byte, 0, min(2*size, w.limit)), w.kept...)
	}
	w.kept = append(w.kept, p[:room]...)
	w.cut = w.cut || room < int64(len(p))
	return len(p), nil
}

func lines(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == '\n' })
}

// records splits the output of a git command that was given -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// terminated is the input for a git command that was given -z.
func terminated(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return strings.Join(paths, "\x00") + "\x00"
}

// quote writes a path in the C style that git reads in line-based input.
func quote(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

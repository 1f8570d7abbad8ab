package gitexec

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/crashpoint"
)

// maxStderr is how much of a git process's standard error is kept.
const maxStderr = 4 << 10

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
	"-c", "gc.auto=0",
	"-c", "maintenance.auto=false",
	"-c", "submodule.recurse=false",
	"-c", "lfs.allowIncompletePush=false",
}

// hostEnv returns this process's environment without the variables that would point git at another repository, and with
// those that keep git from prompting or translating its messages.
func hostEnv() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, ok := strings.CutPrefix(entry, "GIT_")
		return ok && !hasAnyPrefix(name, "CONFIG_GLOBAL=", "CONFIG_SYSTEM=", "CONFIG_NOSYSTEM=", "CONFIG_COUNT=",
			"CONFIG_KEY_", "CONFIG_VALUE_", "EXEC_PATH=", "CEILING_DIRECTORIES=", "SSH", "SSL_")
	})
	return append(env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never",
		"GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", falseVariable+"=false")
}

// An invocation says where and how a git command runs.
type invocation struct {
	dir       string
	env       []string
	stdin     io.Reader
	stdout    io.Writer // if set, run returns no output
	stderr    io.Writer
	inherited *os.File // passed as descriptor 3: a lock that stays held while git runs, or a spool file
	// outlivesHost lets git run on for finishGrace if this process is killed. It is set for commands that change the
	// operator's refs or files.
	outlivesHost bool
	config       settings  // overrides of git's config
	hooks        hookNames // config hooks to disable, in addition to the repository's own
}

func (inv invocation) withEnv(env ...string) invocation {
	inv.env = slices.Concat(inv.env, env)
	return inv
}

func (inv invocation) withInput(input string) invocation {
	inv.stdin = strings.NewReader(input)
	return inv
}

// inCheckout returns an invocation that runs in the checkout that the repository was opened from.
func (r *Repo) inCheckout() invocation {
	if r.gitDir == "" { // Init has not created the git folder yet
		return invocation{dir: r.Root}
	}
	return invocation{dir: r.Root, env: []string{"GIT_DIR=" + r.gitDir}}
}

// git runs a git command in the operator's checkout.
func (r *Repo) git(ctx context.Context, args ...string) (string, error) {
	return r.run(ctx, r.inCheckout(), args...)
}

func (r *Repo) runOnce(ctx context.Context, inv invocation, args []string) (string, error) {
	var out strings.Builder
	stderr := &prefixWriter{limit: maxStderr}
	cmd := r.process(ctx, inv, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inv.stdin, &out, stderr
	if inv.stdout != nil {
		cmd.Stdout = inv.stdout
	}
	if inv.stderr != nil {
		cmd.Stderr = inv.stderr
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
	return out.String(), gitError(args[0], stderr, err)
}

func gitError(verb string, stderr *prefixWriter, cause error) error {
	if text := bytes.TrimSpace(stderr.kept); len(text) > 0 {
		return errors.Wrapf(cause, "git %s: %s", verb, text)
	}
	return errors.Wrapf(cause, "git %s", verb)
}

// exitCode returns git's exit status, or -1 if err is not from git exiting by itself.
func exitCode(err error) int {
	var exit *exec.ExitError
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return -1
}

// isInputError reports whether git exited with an error because of its input, and not because it was killed or the
// machine ran out of a resource.
func isInputError(err error) bool {
	return exitCode(err) > 0 && !errorMentions(err,
		"No space left", "Out of diskspace", "quota exceeded", "Input/output error", "Out of memory", "Too many open files",
		"Read-only file system", "insufficient permission", "unable to create", "Resource temporarily unavailable")
}

// errorMentions reports whether err contains one of the phrases. Git's messages are in English, because hostEnv sets
// LC_ALL=C.
func errorMentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// A prefixWriter keeps the first limit bytes that are written to it.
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

// splitNUL splits the output of a git command that was given -z.
func splitNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// joinNUL returns the input for a git command that was given -z.
func joinNUL(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return strings.Join(paths, "\x00") + "\x00"
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// maxTriesIfKilled is how many times a git command is started before being killed counts as a failure.
const maxTriesIfKilled = 4

// retryIfKilled calls try again if git was ended by a signal, for example by the kernel when memory is short. That says
// nothing about the repository, so it must not lose a finished turn or count against a story.
func retryIfKilled(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		err := try()
		var exit *exec.ExitError
		if !errors.As(err, &exit) || exit.Exited() || tries == maxTriesIfKilled || ctx.Err() != nil {
			return err
		}
	}
}

// run runs a git command with all hooks disabled. It returns git's standard output, even if git fails.
func (r *Repo) run(ctx context.Context, inv invocation, args ...string) (string, error) {
	defer crashpoint.AroundCall("git", args[0])()
	hooks, err := r.configHooks(ctx)
	if err != nil {
		return "", err
	}
	inv.hooks = append(hooks, inv.hooks...)
	return r.runHookless(ctx, inv, args)
}

// runHookless is run without scanning the config for hooks to disable, for a command that runs none. If the command is
// killed, it is run again when that is safe: it takes no lock, its input can be rewound, and its output was not
// streamed.
func (r *Repo) runHookless(ctx context.Context, inv invocation, args []string) (out string, err error) {
	lockless := []string{"check-ignore", "checkout-index", "diff-index", "for-each-ref", "hash-object", "merge-base", "merge-tree", "rev-list", "rev-parse", "unpack-objects", "var"}
	input, rewinds := inv.stdin.(io.Seeker)
	if inv.stdout != nil || inv.stdin != nil && !rewinds || !slices.Contains(lockless, args[0]) && !slices.Contains(args, "--list") {
		return r.runOnce(ctx, inv, args)
	}
	err = retryIfKilled(ctx, func() error {
		if rewinds {
			if _, err := input.Seek(0, io.SeekStart); err != nil {
				return errors.WithStack(err)
			}
		}
		out, err = r.runOnce(ctx, inv, args)
		return err
	})
	return out, err
}

package proc

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
)

const probeTimeout = 30 * time.Second

// probeScript prints one line for each thing that is not as it should be. It uses
// only built-in commands, so it costs one process.
const probeScript = `
true 2>/dev/null >open/file || echo "an allowed write failed"
true 2>/dev/null <plain || echo "an allowed read failed"
true 2>/dev/null >>plain && echo "a forbidden write succeeded"
true 2>/dev/null <secret && echo "a hidden file could be read"
exit 0`

// Support says how far this machine can confine commands, beyond their files.
type Support struct {
	// NoNamespaces is nil if Rules.Tmp and Rules.Network can be used, and otherwise says why not.
	NoNamespaces error
}

// ProbeConfinement proves that confinement works on this machine, by trying what it forbids. An error means that not
// even files can be confined.
func (r *Runner) ProbeConfinement(ctx context.Context) (Support, error) {
	dir, err := os.MkdirTemp("", "landfall-probe-")
	if err == nil {
		defer func(made string) { _ = os.RemoveAll(made) }(dir)
		dir, err = filepath.Abs(dir)
	}
	open := filepath.Join(dir, "open")
	if err == nil {
		err = errors.Join(
			os.Mkdir(open, 0o700),
			os.WriteFile(filepath.Join(dir, "plain"), nil, 0o600),
			os.WriteFile(filepath.Join(dir, "secret"), nil, 0o600),
		)
	}
	if err != nil {
		return Support{}, errors.WithHint(errors.Wrap(err, "prepare the test of confinement"), "set TMPDIR to a folder that you can write")
	}
	files := confine.Rules{Write: []string{open}, Read: []string{filepath.Join(dir, "plain")}, Hide: []string{dir}}
	whole := files
	whole.Tmp, whole.Network = open, &confine.Network{Serve: func(net.Listener, confine.Address) {}}
	support := Support{NoNamespaces: r.probe(ctx, dir, &whole)}
	if support.NoNamespaces != nil {
		err = r.probe(ctx, dir, &files)
	}
	if err == nil || ctx.Err() != nil {
		return support, ctx.Err()
	}
	return support, errors.WithHint(errors.Wrap(err, "confinement does not work on this machine"),
		`use macOS, or Linux 5.19 or later with Landlock enabled; or set sandbox.mode = "off" to run agents with all your rights`)
}

func (r *Runner) probe(ctx context.Context, dir string, rules *confine.Rules) error {
	var out strings.Builder
	result, err := r.Run(ctx, Spec{
		Args: Shell(probeScript), Dir: dir, Env: []string{},
		Stdout: &out, Stderr: &out, Timeout: probeTimeout, Confine: rules,
	})
	switch {
	case err != nil:
		return err
	case out.Len() > 0:
		return errors.Newf("%s", strings.ReplaceAll(strings.TrimSpace(out.String()), "\n", "; "))
	case result.Code != 0:
		return errors.Newf("the test command ended as %s, with code %d", result.End, result.Code)
	}
	return nil
}

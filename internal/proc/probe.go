package proc

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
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

// ProbeConfinement proves that confinement works on this machine, by trying what it forbids.
func (r *Runner) ProbeConfinement(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "landfall-probe-")
	if err == nil {
		defer func(made string) { _ = os.RemoveAll(made) }(dir)
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		err = errors.Join(
			os.Mkdir(filepath.Join(dir, "open"), 0o700),
			os.WriteFile(filepath.Join(dir, "plain"), nil, 0o600),
			os.WriteFile(filepath.Join(dir, "secret"), nil, 0o600),
		)
	}
	if err != nil {
		return errors.WithHint(errors.Wrap(err, "prepare the test of confinement"), "set TMPDIR to a folder that you can write")
	}
	err = r.probe(ctx, dir, &Confinement{
		Write: []string{filepath.Join(dir, "open")},
		Read:  []string{filepath.Join(dir, "plain")},
		// Hiding the whole temporary folder avoids a rule for each of its entries.
		Hide: []string{filepath.Dir(dir)},
	})
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.WithHint(errors.Wrap(err, "confinement does not work on this machine"),
		`use macOS, or Linux 5.19 or later with Landlock enabled; or set sandbox.mode = "off" to run agents with all your rights`)
}

func (r *Runner) probe(ctx context.Context, dir string, confine *Confinement) error {
	var out strings.Builder
	result, err := r.Run(ctx, Spec{
		Args: Shell(probeScript), Dir: dir, Env: []string{},
		Stdout: &out, Stderr: &out, Timeout: probeTimeout, Confine: confine,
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

package bridge

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cockroachdb/errors"
)

// A visit is one run of a program in a private home, which is made for it and
// removed after it. So no turn can change the operator's own settings, hooks or
// instructions, or leave any for a later turn.
type visit struct {
	Turn
	program program
	binary  string
	user    environ
	// settings are the operator's, as far as they are carried over.
	settings document
	// base is the environment that the sandbox gives every agent.
	base environ
	// confined says whether Landfall's sandbox holds the program.
	confined bool
	home     string
	// files is the home. The agent writes there too, so the host follows no link out of it.
	files *os.Root
	// start is the folder in which the program starts.
	start string
}

// emptyFolder is where a read-only turn starts, inside its home.
const emptyFolder = "empty"

func (r *Runner) open(turn Turn) (*visit, error) {
	p, binary, missing := locate(turn.Agent.Bridge, r.Environ)
	if missing != nil {
		return nil, missing
	}
	settings, err := p.settings(r.Environ)
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp(turn.Temp, "a")
	if err != nil {
		return nil, errors.Wrap(err, "making the agent's home")
	}
	v := &visit{Turn: turn, program: p, binary: binary, user: r.Environ, settings: settings, home: home, start: turn.Dir}
	spec := r.spec(turn, turn.Dir, nil)
	v.base, v.confined = spec.Env, spec.Confine != nil
	v.files, err = os.OpenRoot(home)
	if err == nil && turn.ReadOnly {
		// Programs search upwards for instructions and settings, as far as a repository's root or a .env file.
		v.start = v.path(emptyFolder)
		err = v.furnish(map[string][]byte{
			emptyFolder + "/.git/HEAD": []byte("ref: refs/heads/main\n"), emptyFolder + "/.git/objects/.keep": nil, emptyFolder + "/.git/refs/.keep": nil, ".env": nil,
		})
	}
	if err != nil {
		v.close()
		return nil, errors.Wrap(err, "making the agent's home")
	}
	return v, nil
}

// prepare makes the home ready for the program. The caller settles the loan.
func (v *visit) prepare(ctx context.Context, rec *record) (*loan, invocation, error) {
	rec.hide(v.program.secrets(v.user))
	call, err := v.program.launch(v)
	if err != nil {
		return nil, call, errors.Wrap(err, "making the agent's home")
	}
	rec.hide(secretsIn(environ(call.env).document()))
	login, err := borrow(ctx, v, rec)
	return login, call, err
}

// close leaves what it cannot remove to the owner of the temporary folder.
func (v *visit) close() {
	if v.files != nil {
		_ = v.files.Close()
	}
	_ = os.RemoveAll(v.home)
}

func (v *visit) path(name string) string { return filepath.Join(v.home, name) }

// furnish writes files into the home.
func (v *visit) furnish(files map[string][]byte) error {
	for name, content := range files {
		if err := replace(v.files, name, content); err != nil {
			return err
		}
	}
	return nil
}

// env returns what the program's environment holds beyond the sandbox's.
func (v *visit) env(own []string) []string {
	network := []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "NODE_EXTRA_CA_CERTS", "SSL_CERT_*", "TZ"}
	return v.user.only(slices.Concat(network, v.program.inherit)...).with(own...)
}

// readable lists the folders that the agent may read outside the one it starts in.
func (v *visit) readable() []string {
	if v.ReadOnly {
		return slices.Concat([]string{v.Dir}, v.Read)
	}
	return v.Read
}

// model returns the flag that chooses the model, unless that is left to the program.
func (v *visit) model() []string {
	if v.Agent.Model == "" {
		return nil
	}
	return []string{"--model=" + v.Agent.Model}
}

// heading opens a prompt so that no program takes its first word for a command.
const heading = "Your task follows.\n\n"

// promptWithSchema is for a program that has no flag for the schema.
func (v *visit) promptWithSchema() string {
	if v.Schema == nil {
		return v.Prompt
	}
	return v.Prompt + "\n\nEnd your final message with one JSON object, on lines of its own, that matches this schema:\n" + string(v.Schema) + "\n"
}

// replace writes a private file in one step, so that no reader sees a part of it.
func replace(root *os.Root, name string, content []byte) error {
	const private fs.FileMode = 0o600
	draft := name + "." + rand.Text()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return errors.WithStack(err)
	}
	err := root.WriteFile(draft, content, private)
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
	}
	return errors.WithStack(err)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// openPlain opens a regular file without waiting, as a pipe in its place would make it.
func openPlain(root *os.Root, name string) (*os.File, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, errors.Newf("%s is not a regular file", name)
	}
	return file, nil
}

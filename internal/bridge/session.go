package bridge

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"landfall/internal/sandbox"

	"github.com/cockroachdb/errors"
)

// A session is one run of a program in a private home, which is created for it and removed afterwards. No turn can
// therefore change the operator's own settings, hooks or instructions, or leave any behind for a later turn.
type session struct {
	Turn
	program program
	binary  string
	user    environ
	// settings are those of the operator's settings that are copied into the home.
	settings document
	// base is the environment that the sandbox gives every agent.
	base environ
	// confined says whether Landfall's sandbox is on, and proxied whether it has closed the network.
	confined, proxied bool
	home              string
	// files is the home, opened as an os.Root. The agent can write there, so Landfall must not follow symbolic links out of it.
	files *os.Root
	// start is the folder in which the program starts.
	start string
}

// emptyFolder is where a read-only turn starts, inside its home.
const emptyFolder = "empty"

func (r *Runner) newSession(turn Turn) (*session, error) {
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
	s := &session{Turn: turn, program: p, binary: binary, user: r.Environ, settings: settings, home: home, start: turn.Dir}
	s.base, s.confined, s.proxied = r.Sandbox.Env(turn.access()), r.Sandbox.Confines(), r.Sandbox.ClosesNetwork()
	s.files, err = os.OpenRoot(home)
	if err == nil && turn.ReadOnly {
		// Programs search parent folders for instructions and settings until they find a repository's root or a .env
		// file. The empty folder gets both, to stop that search.
		s.start = s.path(emptyFolder)
		err = s.writeFiles(map[string][]byte{
			emptyFolder + "/.git/HEAD": []byte("ref: refs/heads/main\n"), emptyFolder + "/.git/objects/.keep": nil, emptyFolder + "/.git/refs/.keep": nil, ".env": nil,
		})
	}
	if err != nil {
		s.close()
		return nil, errors.Wrap(err, "making the agent's home")
	}
	return s, nil
}

// prepare writes the program's files and its login into the home. The caller must close the loginCopy.
func (s *session) prepare(ctx context.Context, rec *recorder) (*loginCopy, invocation, error) {
	rec.addSecrets(s.program.secrets(s.user))
	call, err := s.program.launch(s)
	if err != nil {
		return nil, call, errors.Wrap(err, "making the agent's home")
	}
	rec.addSecrets(secretsIn(environ(call.env).document()))
	login, err := copyLogin(ctx, s, rec)
	return login, call, err
}

// close removes the home. Whatever it cannot remove is left to the owner of the temporary folder.
func (s *session) close() {
	if s.files != nil {
		_ = s.files.Close()
	}
	_ = os.RemoveAll(s.home)
}

func (s *session) path(name string) string { return filepath.Join(s.home, name) }

// writeFiles writes files into the home.
func (s *session) writeFiles(files map[string][]byte) error {
	for name, content := range files {
		if err := writeAtomically(s.files, name, content); err != nil {
			return err
		}
	}
	return nil
}

// access returns what the program needs of the sandbox.
func (s *session) access(call invocation) sandbox.Access {
	a, env := s.Turn.access(), s.env(call.env)
	a.Env, a.Services, a.Commands = environ(a.Env).with(env...), call.services, call.helpers
	a.Named = slices.Concat([]string{s.binary}, call.reads, filesIn(env))
	return a
}

// env returns what the program's environment holds beyond the sandbox's.
func (s *session) env(own []string) []string {
	return s.user.only(s.program.inherit...).with(own...)
}

// readable lists the folders that the agent may read outside the one it starts in.
func (s *session) readable() []string {
	if s.ReadOnly {
		return slices.Concat([]string{s.Dir}, s.Read)
	}
	return s.Read
}

// model returns the flag that chooses the model, unless that is left to the program.
func (s *session) model() []string {
	if s.Agent.Model == "" {
		return nil
	}
	return []string{"--model=" + s.Agent.Model}
}

// promptHeading starts every prompt, so that no program reads the prompt's first word as a slash command.
const promptHeading = "Your task follows.\n\n"

// promptWithSchema appends the answer's schema to the prompt, for a program that has no flag for it.
func (s *session) promptWithSchema() string {
	if s.Schema == nil {
		return s.Prompt
	}
	return s.Prompt + "\n\nEnd your final message with one JSON object, on lines of its own, that matches this schema:\n" + string(s.Schema) + "\n"
}

// writeAtomically writes a private file in one step, so that no reader sees a part of it.
func writeAtomically(root *os.Root, name string, content []byte) error {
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

// openRegular opens a regular file and refuses anything else. It does not block if the agent has put a named pipe in
// the file's place.
func openRegular(root *os.Root, name string) (*os.File, error) {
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

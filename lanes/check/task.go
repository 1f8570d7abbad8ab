package check

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/commits"
)

// taskFile is where, in the git folder of a worker's copy, the host leaves its Task. No commit can put a file there.
const taskFile = "landfall-check.json"

// A Task is what the host will hold a worker's turn to. A worker cannot read the log, so it gets this in its copy. It may
// edit it, which only spoils its own advice.
type Task struct {
	Policy events.Policy
	Base   events.SHA
	// Exempt is set if the story needs no test, and FixesBase if it is meant to fix a red base.
	Exempt, FixesBase bool
	// GateTime is how long the whole gate takes.
	GateTime time.Duration
	// Conflicts are the files that the worker was given to resolve.
	Conflicts []string
	// Names lists the tests that ran on the base, as machine.EncodeNames writes them.
	Names   []byte
	NoHooks bool
	// Message is the check of the story's commit message.
	Message commits.Check
}

// Offer lets the worker in a copy run `landfall check`. It returns the folder to put on the worker's PATH, and the
// program in it, which the worker must be allowed to read.
func Offer(c *gitexec.Copy, task Task) (folder, program string, _ error) {
	program, err := os.Executable()
	if err != nil {
		return "", "", errors.WithStack(err)
	}
	// The project's set-up has run in both places, so nothing there may be followed.
	if folder, err = os.MkdirTemp(c.Temp, "bin"); err != nil {
		return "", "", errors.WithStack(err)
	}
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return "", "", errors.WithStack(err)
	}
	defer func() { _ = root.Close() }()
	text, err := json.Marshal(task)
	name := filepath.Join(".git", taskFile)
	// A set-up that has broken the git folder costs the worker only its advice.
	_, _ = root.RemoveAll(name), root.WriteFile(name, text, 0o600)
	return folder, program, errors.Join(err, os.Symlink(program, filepath.Join(folder, "landfall")))
}

// readTask returns the task of a worker's copy, or nil in any other checkout.
func readTask(repo *gitexec.Repo) (task *Task, _ error) {
	text, err := os.ReadFile(filepath.Join(repo.CommonDir, taskFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &task)
	}
	return task, errors.Wrap(err, "read what the host has asked of this turn")
}

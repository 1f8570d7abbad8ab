package gitexec

import (
	"bytes"
	"io"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A DriverCall asks one of the user's merge drivers to merge one file.
type DriverCall struct {
	// Onto is our side of the merge. The driver must run in a copy that has been reset to it.
	Onto events.SHA

	command, path string
	versions      fileVersions
	labels        [2]string // of our side and of theirs
}

// DriverResult is the merged file that a driver produced. Clean is false if it reported a conflict.
type DriverResult struct {
	Content []byte
	Clean   bool
}

// Run writes the file's three versions into the copy and runs the driver on them, as git would. The function shell must
// run a command line in that copy.
func (d DriverCall) Run(c *Copy, shell func(command string) (succeeded bool, err error)) (DriverResult, error) {
	const ancestor, ours, theirs = ".merge_file_ancestor", ".merge_file_ours", ".merge_file_theirs"
	for name, content := range map[string][]byte{ancestor: d.versions.ancestor, ours: d.versions.ours, theirs: d.versions.theirs} {
		if err := replaceFile(c.path(name), bytes.NewReader(content)); err != nil {
			return DriverResult{}, err
		}
	}
	command := strings.NewReplacer(
		"%%", "%", "%O", ancestor, "%A", ours, "%B", theirs, "%L", "7", "%P", shellQuote(d.path),
		"%S", "ancestor", "%X", d.labels[0], "%Y", d.labels[1],
		c.repo.Root+"/", c.Dir+"/", // The sandbox hides the checkout, but the copy has the same scripts.
	).Replace(d.command)
	succeeded, err := shell(command)
	if err != nil {
		return DriverResult{}, err
	}
	file, err := openRegular(c.path(ours))
	if err != nil {
		return DriverResult{Content: d.versions.ours}, nil // a driver that leaves no file counts as a conflict
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxWorkBytes+1))
	if len(content) > maxWorkBytes {
		return DriverResult{Content: d.versions.ours}, nil
	}
	return DriverResult{Content: content, Clean: succeeded}, errors.WithStack(err)
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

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
	// Onto is our side of the merge. The driver is to run among its files.
	Onto events.SHA

	command, path string
	versions      fileVersions
	labels        [2]string // of our side and of theirs
}

// DriverResult is the file as a driver left it.
type DriverResult struct {
	Content []byte
	Clean   bool
}

// Run gives the file's versions to the driver in a copy, as git would. Shell runs a command line there.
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
		c.repo.Root+"/", c.Dir+"/", // The checkout is hidden, and the copy has the same scripts.
	).Replace(d.command)
	succeeded, err := shell(command)
	if err != nil {
		return DriverResult{}, err
	}
	file, err := openRegular(c.path(ours))
	if err != nil {
		return DriverResult{Content: d.versions.ours}, nil // a driver that leaves no result has merged nothing
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxWork+1))
	if len(content) > maxWork {
		return DriverResult{Content: d.versions.ours}, nil
	}
	return DriverResult{Content: content, Clean: succeeded}, errors.WithStack(err)
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

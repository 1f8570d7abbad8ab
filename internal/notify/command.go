package notify

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc"
)

const (
	// exitRejected is EX_DATAERR, with which a command rejects one event permanently.
	exitRejected = 65
	// maxReply bounds what an error quotes of a channel's answer.
	maxReply = 512
)

// Command returns a sender that runs a command line in workdir, with the event on its standard input.
func Command(runner *proc.Runner, masker *proc.Masker, command string, workdir Workdir) Sender {
	return func(ctx context.Context, m Message) error {
		body, err := m.Event.MarshalJSON()
		if err != nil {
			return err
		}
		output := proc.NewCapture(2*maxReply, masker, nil)
		result, err := runner.Run(ctx, proc.Spec{
			Args: proc.Shell(command), Dir: workdir.Dir, Stdin: bytes.NewReader(append(body, '\n')), Stdout: output, Stderr: output, Timeout: CommandTimeout,
			Env: append(slices.Clip(workdir.Env), "LANDFALL_EVENT_ID="+m.Event.ID, "LANDFALL_EVENT_TYPE="+string(m.Event.Type()),
				"LANDFALL_SUMMARY="+strings.ReplaceAll(m.Summary, "\x00", "")),
		})
		switch {
		case err != nil || result.Code == 0 && result.End == proc.Exited:
			return err
		case result.End != proc.Exited:
			return errors.Newf("the command did not finish (%s)", result.End)
		}
		err = errors.New(strings.TrimSpace(fmt.Sprintf("the command exited with %d\n%s", result.Code, output.Tail(maxReply))))
		if result.Code == exitRejected {
			return RejectedError{err}
		}
		return errors.WithHint(err, "the command does not run in the repository: it sees only the scripts that it names and the files in gate.protected")
	}
}

package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"landfall/events"
	"landfall/internal/proc"
)

func (r *Runner) runCommand(ctx context.Context, turn Turn, rec *recorder) (proc.Result, error) {
	stdout, end := commandOutput(rec)
	stderr := rec.textWriter(&rec.stderr)
	access := turn.access()
	access.Commands = []string{turn.Agent.Command}
	spec, err := r.spec(turn, turn.Dir, access, rec)
	if err != nil {
		return proc.Result{}, err
	}
	spec.Args, spec.Stdin = proc.Shell(turn.Agent.Command), strings.NewReader(turn.Prompt)
	spec.Stdout, spec.Stderr, spec.ExitRecordPath = stdout, stderr, turn.ExitRecordPath
	ran, err := r.Proc.Run(ctx, spec)
	stdout.flush()
	stderr.flush()
	end(ran)
	return ran, err
}

// commandOutput returns the writer for a command's standard output, and a function to call once the command has exited.
func commandOutput(rec *recorder) (*lineWriter, func(proc.Result)) {
	end := &tail{limit: maxMessage}
	return rec.textWriter(end), func(ran proc.Result) {
		// A command prints no event stream, so only its exit status says whether the turn succeeded.
		rec.began, rec.succeeded, rec.message = true, true, lastLine(end.String())
		if ran.CouldNotStart() {
			rec.fault = fault(events.FaultMissingBinary, "the agent's command could not be run: it "+rec.describeExit(ran))
		}
		readUsageAndLimit(rec, closingObject(rec.message))
	}
}

// readUsageAndLimit reads the usage and any usage limit from a command's last line, whatever its exit status.
func readUsageAndLimit(rec *recorder, answer json.RawMessage) {
	var spent struct{ Usage events.Usage }
	if json.Unmarshal(answer, &spent) == nil {
		rec.setTotalUsage(spent.Usage)
	}
	var said struct {
		Limit *struct {
			ResetsAt string `json:"resets_at"`
		} `json:"usage_limit"`
	}
	if json.Unmarshal(answer, &said) == nil && said.Limit != nil {
		rec.fault = fault(events.FaultUsageLimit, "the agent's command reports a usage limit")
		// If the time cannot be parsed, the limit is reported without one.
		rec.fault.Until, _ = time.Parse(time.RFC3339, said.Limit.ResetsAt)
	}
}

func checkCommandInstalled(command string, user environ) *events.Fault {
	if name := firstProgram(command); name != "" {
		if _, ok := user.find(name); !ok {
			return fault(events.FaultMissingBinary, fmt.Sprintf("the agent's command starts with %q, which is not a program that can be run", name))
		}
	}
	return nil
}

// firstProgram returns the program that a command starts with, or "" if only
// running it in a working copy can tell.
func firstProgram(command string) string {
	words := strings.Fields(command)
	builtIn := strings.Fields(". : ! [ alias case cd command echo eval exec exit export false for if printf pwd read set source test time trap true ulimit umask unset until wait while")
	if len(words) == 0 || slices.Contains(builtIn, words[0]) || strings.ContainsAny(words[0], "\"'`$\\=(){}<>|&;*?~#") ||
		strings.Contains(words[0], "/") && !filepath.IsAbs(words[0]) || len(words) > 1 && strings.HasPrefix(words[1], "(") {
		return ""
	}
	return words[0]
}

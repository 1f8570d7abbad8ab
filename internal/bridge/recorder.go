package bridge

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
	"landfall/internal/truncate"
)

const (
	// maxCall bounds a tool call in a transcript.
	maxCall = 1 << 10
	// resultLines is how many lines from each end of a tool's result a transcript shows.
	resultLines   = 4
	maxResultLine = 240
)

// A recorder collects the state of a running turn from the program's output, and writes the transcript.
//
// Output arrives on several goroutines. The writers that a recorder returns take its lock before they call a reader, so
// a reader never takes it.
type recorder struct {
	// sandbox is that of the turn's process, once there is one.
	sandbox *sandbox.Run

	turn   Turn
	masker *proc.Masker
	stop   func()

	mu sync.Mutex
	// secrets are those of this turn's program. They can change while it runs.
	secrets      []string
	secretMasker *proc.Masker
	stderr       tail
	// live is the usage seen so far, and total is what the program reports at its end.
	live, total usageSum
	replies     replies

	// began is set by the program's first event, and succeeded by the event that reports success.
	began, succeeded bool
	// message is the agent's latest text that no tool call has followed.
	message string
	// structured is an answer that the program delivers apart from the message.
	structured json.RawMessage
	// failure is the program's report that the agent's work failed. fault is its report that something else did, such
	// as the login or the provider.
	failure string
	fault   *events.Fault
	// retrying is the fault after which the program is retrying, if any.
	retrying *events.Fault
	// stoppedFor is the fault for which the reader stopped the program.
	stoppedFor *events.Fault
	overBudget bool
}

func newRecorder(turn Turn, masker *proc.Masker, stop func()) *recorder {
	return &recorder{turn: turn, masker: masker, stop: stop, stderr: tail{limit: maxPartialLine}}
}

// eventWriter returns a writer that passes each line of a JSON stream to read.
func (r *recorder) eventWriter(read func(line []byte)) *lineWriter {
	skipping := false
	return &lineWriter{limit: maxEvent, emit: func(text []byte) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for line := range bytes.Lines(text) {
			ended := bytes.HasSuffix(line, []byte("\n"))
			switch {
			case skipping:
				skipping = !ended
			case len(line) > maxEvent:
				// The skipped event may have been the final message, so an earlier message must not count as final.
				skipping, r.message = !ended, ""
				r.writeWarning("an event too long to read is left out")
			default:
				read(line)
			}
		}
	}}
}

// decode reads a line of the event stream. One that is not JSON goes to the transcript.
func decode[E any](r *recorder, line []byte) (event E, ok bool) {
	if !bytes.HasPrefix(line, []byte("{")) || !json.Valid(line) {
		r.writeWarning(string(line))
		return event, false
	}
	// The error is ignored: events that Landfall does not read may use the same field names with other types.
	_ = json.Unmarshal(line, &event)
	r.began = true
	return event, true
}

// textWriter returns a writer that copies plain text to the transcript, and keeps its end in end.
func (r *recorder) textWriter(end *tail) *lineWriter {
	return &lineWriter{limit: maxPartialLine, emit: func(text []byte) {
		clean := stripControls(string(text))
		r.mu.Lock()
		defer r.mu.Unlock()
		end.add(clean)
		r.write(r.secretMasker.String(clean))
	}}
}

func (r *recorder) write(text string) {
	if r.turn.Transcript != nil {
		_, _ = io.WriteString(r.turn.Transcript, text)
	}
}

// addMessage records a message from the agent.
func (r *recorder) addMessage(text string) {
	r.message, r.retrying = text, nil
	r.writeText(text)
}

// writeText writes prose to the transcript.
func (r *recorder) writeText(text string) {
	text = strings.TrimSpace(r.mask(text))
	if text != "" {
		r.write(text + "\n")
	}
}

// addToolCall records the use of a tool. A message that came before it is no longer the final one.
func (r *recorder) addToolCall(tool, argument string) {
	r.message, r.retrying = "", nil
	r.write("> " + strings.ReplaceAll(r.maskAndTruncate(tool+" "+argument, maxCall), "\n", "\n  ") + "\n")
}

// writeToolResult writes the first and last lines of a tool's result to the transcript.
func (r *recorder) writeToolResult(text string) {
	text = strings.TrimSpace(r.mask(text))
	count, n := strings.Count(text, "\n")+1, 0
	for line := range strings.Lines(text) {
		n++
		if n <= resultLines || n > count-resultLines {
			r.write("    " + truncate.Bytes(strings.TrimSuffix(line, "\n"), maxResultLine) + "\n")
		} else if n == resultLines+1 {
			r.write("    …\n")
		}
	}
}

// writeWarning writes a warning or an error to the transcript.
func (r *recorder) writeWarning(text string) {
	text = r.maskAndTruncate(text, maxDetail)
	if text != "" {
		r.write("! " + text + "\n")
	}
}

// mainArgument returns the argument that best describes a tool call, such as its command or its path.
func mainArgument(input json.RawMessage) string {
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(input, &arguments)
	for _, name := range []string{"command", "pattern", "file_path", "filePath", "dir_path", "path", "url", "query", "description"} {
		var value string
		if json.Unmarshal(arguments[name], &value) == nil && value != "" {
			return value
		}
	}
	return ""
}

// addUsage records what one reply of the model has consumed so far, and stops a turn that is then over its budget.
func (r *recorder) addUsage(reply string, report events.ModelUsage) {
	earlier := r.replies.byID[reply]
	report.Model = cmp.Or(earlier.Model, r.model(report.Model))
	more, grew := r.replies.growth(reply, report)
	if !grew {
		return
	}
	r.live.add(more)
	if usage := r.live.usage(); usage.Known() && !r.overBudget && r.turn.OverBudget != nil && r.turn.OverBudget(usage) {
		r.overBudget = true
		r.stop()
	}
}

// stopForFault stops a program that would otherwise keep retrying or waiting to no purpose.
func (r *recorder) stopForFault(f *events.Fault) {
	r.stoppedFor = f
	r.stop()
}

// setTotalUsage records the total that the program itself reports.
func (r *recorder) setTotalUsage(usage events.Usage) {
	r.total = usageSum{}
	for _, u := range usage {
		u.Model = r.model(u.Model)
		r.total.add(u)
	}
}

func (r *recorder) model(name string) string { return r.mask(cmp.Or(name, r.turn.Agent.Model)) }

// usage returns the program's own total, unless that is unknown or less than the sum of the replies.
func (r *recorder) usage() events.Usage {
	live, total := r.live.usage(), r.total.usage()
	if !total.Known() || live.Tokens() > total.Tokens() {
		return live
	}
	return total
}

func (r *recorder) addSecrets(secrets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.secrets, secrets))))
	r.secretMasker = proc.NewMasker(r.secrets)
}

// mask removes secrets from text. It strips terminal escapes first, because one could be in the middle of a secret.
func (r *recorder) mask(text string) string {
	return r.secretMasker.String(r.masker.String(stripControls(text)))
}

func (r *recorder) maskAndTruncate(text string, limit int) string {
	return truncate.Bytes(strings.TrimSpace(r.mask(text)), limit)
}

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
	"landfall/internal/truncate"
)

const (
	// maxCall bounds a tool call in a transcript.
	maxCall = 1 << 10
	// resultLines is how many lines from each end of a tool's result a transcript shows.
	resultLines   = 4
	maxResultLine = 240
)

// A record gathers what is learned of a turn while it runs.
//
// Output arrives on several goroutines. The writers that a record hands out take
// its lock, so adapters, which they call, never do.
type record struct {
	turn   Turn
	masker *proc.Masker
	stop   func()

	mu sync.Mutex
	// hidden are the secrets of this turn's program, which can change while it runs.
	hidden []string
	hider  *proc.Masker
	stderr tail
	// live is the usage seen so far, and total the program's own closing account.
	live, total meter
	replies     replies

	// spoke is set by the program's first event, and closed by the one that reports success.
	spoke, closed bool
	// message is the agent's latest text that no tool call has followed.
	message string
	// structured is an answer that the program delivers apart from the message.
	structured json.RawMessage
	// failure is the program's report that the work failed, and fault that the machinery did.
	failure string
	fault   *events.Fault
	// retrying is the fault that the program is trying to outlast, if any.
	retrying *events.Fault
	// halted is the fault for which an adapter stopped the program.
	halted     *events.Fault
	overBudget bool
}

func newRecord(turn Turn, masker *proc.Masker, stop func()) *record {
	return &record{turn: turn, masker: masker, stop: stop, stderr: tail{limit: maxHeld}}
}

// events returns a writer that hands each line of a JSON stream to read.
func (r *record) events(read func(line []byte)) *splitter {
	skipping := false
	return &splitter{limit: maxEvent, emit: func(text []byte) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for line := range bytes.Lines(text) {
			ended := bytes.HasSuffix(line, []byte("\n"))
			switch {
			case skipping:
				skipping = !ended
			case len(line) > maxEvent:
				// It may have been the final message, which an earlier one must not stand in for.
				skipping, r.message = !ended, ""
				r.note("an event too long to read is left out")
			default:
				read(line)
			}
		}
	}}
}

// decode reads a line of the event stream. One that is not JSON goes to the transcript.
func decode[E any](r *record, line []byte) (event E, ok bool) {
	if !bytes.HasPrefix(line, []byte("{")) || !json.Valid(line) {
		r.note(string(line))
		return event, false
	}
	// Decoding goes on past a field of another type, as the events that are not read may have.
	_ = json.Unmarshal(line, &event)
	r.spoke = true
	return event, true
}

// output returns a writer that copies plain output to the transcript and keeps its end.
func (r *record) output(end *tail) *splitter {
	return &splitter{limit: maxHeld, emit: func(text []byte) {
		clean := plain(string(text))
		r.mu.Lock()
		defer r.mu.Unlock()
		end.add(clean)
		r.write(r.hider.String(clean))
	}}
}

func (r *record) write(text string) {
	if r.turn.Transcript != nil {
		_, _ = io.WriteString(r.turn.Transcript, text)
	}
}

// say records a message of the agent's.
func (r *record) say(text string) {
	r.message, r.retrying = text, nil
	r.show(text)
}

// show writes prose to the transcript.
func (r *record) show(text string) {
	text = strings.TrimSpace(r.mask(text))
	if text != "" {
		r.write(text + "\n")
	}
}

// call records the use of a tool. What the agent said before it is not final.
func (r *record) call(tool, argument string) {
	r.message, r.retrying = "", nil
	r.write("> " + strings.ReplaceAll(r.short(tool+" "+argument, maxCall), "\n", "\n  ") + "\n")
}

// returned shows both ends of a tool's result.
func (r *record) returned(text string) {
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

// note shows a warning or an error.
func (r *record) note(text string) {
	text = r.short(text, maxDetail)
	if text != "" {
		r.write("! " + text + "\n")
	}
}

// gist returns the telling argument of a tool call.
func gist(input json.RawMessage) string {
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

// spend records what one reply of the model has consumed so far, and stops a turn that is then over its budget.
func (r *record) spend(reply string, report events.ModelUsage) {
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

// halt stops a program that would only wait in vain.
func (r *record) halt(f *events.Fault) {
	r.halted = f
	r.stop()
}

// account records the program's own total.
func (r *record) account(usage events.Usage) {
	r.total = meter{}
	for _, u := range usage {
		u.Model = r.model(u.Model)
		r.total.add(u)
	}
}

func (r *record) model(name string) string { return r.mask(cmp.Or(name, r.turn.Agent.Model)) }

// usage prefers the program's total, unless more than that was seen on the way.
func (r *record) usage() events.Usage {
	live, total := r.live.usage(), r.total.usage()
	if !total.Known() || live.Tokens() > total.Tokens() {
		return live
	}
	return total
}

func (r *record) hide(secrets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hidden = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.hidden, secrets))))
	r.hider = proc.NewMasker(r.hidden)
}

// mask strips escapes first, since one could sit inside a secret.
func (r *record) mask(text string) string { return r.hider.String(r.masker.String(plain(text))) }

func (r *record) short(text string, limit int) string {
	return truncate.Bytes(strings.TrimSpace(r.mask(text)), limit)
}

//go:build outside

package bridge

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
)

// A stalledTranscript takes nothing until the program has gone, and so keeps the daemon from reading its output.
type stalledTranscript struct {
	t    *testing.T
	pid  chan int
	once sync.Once
}

func (s *stalledTranscript) Write(p []byte) (int, error) {
	s.once.Do(func() {
		pid := <-s.pid
		assert.Eventually(s.t, func() bool { return syscall.Kill(pid, 0) != nil }, 90*time.Second, 20*time.Millisecond)
	})
	return len(p), nil
}

func TestOutsideAProgramThatEndsWhileTheDaemonStallsLosesNoOutput(t *testing.T) {
	// More than a pipe holds, with no repetition that a program could take for a loop.
	var long strings.Builder
	for n := range 15_000 {
		fmt.Fprintf(&long, "Word %d. ", n)
	}
	eachProgram(t, func(t *testing.T, l *realProgram) {
		l.script = mockmodel.Steps(
			mockmodel.Step{Say: "I will look.", Shell: "true"},
			mockmodel.Step{Say: long.String() + "\n" + `{"note": "the last words"}`},
		)
		turn, transcript := l.turn(events.RoleWorker), &stalledTranscript{t: t, pid: make(chan int, 1)}
		turn.Transcript, turn.Started = transcript, func(pid int) { transcript.pid <- pid }
		res := l.run(turn)
		l.requireEnding(res, events.EndFinished, "")
		assert.Equal(t, "the last words", res.WorkerAnswer().Note)
	})
}

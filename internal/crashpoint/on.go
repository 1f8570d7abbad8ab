//go:build crashpoint

package crashpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// callers is how many calling functions are included in a point's name, to tell one use of an effect from another.
const callers = 3

var (
	mu     sync.Mutex
	visits = map[string]int{}
)

// Around marks the point before an effect, and returns a function that marks the point after it. The words name the
// effect. Numbers are removed from them, so that a job's id is reduced to its kind.
func Around(words ...string) (after func()) {
	name := strings.Join(strings.FieldsFunc(strings.Join(words, " "), func(r rune) bool {
		return strings.ContainsRune(" -0123456789", r)
	}), " ")
	reach("before " + name)
	return func() { reach("after " + name) }
}

// AroundCall is like Around, but adds the names of the calling functions to the name of the effect.
func AroundCall(words ...string) (after func()) {
	const skipped = 3 // Callers, AroundCall, and the function that has the effect
	stack := make([]uintptr, callers)
	frames := runtime.CallersFrames(stack[:runtime.Callers(skipped, stack)])
	for range callers {
		frame, _ := frames.Next()
		function, _, _ := strings.Cut(strings.TrimSuffix(frame.Function, "[...]"), ".func")
		words = append(words, "<", function[strings.LastIndex(function, ".")+1:])
	}
	return Around(words...)
}

func reach(point string) {
	dir := os.Getenv(EnvVar)
	if dir == "" {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	visits[point]++
	point = fmt.Sprintf("%s #%d", point, visits[point])
	passed, err := os.OpenFile(filepath.Join(dir, PassedFile), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	_, _ = fmt.Fprintln(passed, point)
	_ = passed.Close()
	if armed, _ := os.ReadFile(filepath.Join(dir, ArmedFile)); string(armed) == point {
		_ = os.Remove(filepath.Join(dir, ArmedFile))
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {}
	}
}

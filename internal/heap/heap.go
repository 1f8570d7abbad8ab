// Package heap tunes the garbage collector for a process that may hold the embedded server.
//
// That server keeps each 8 MB block of its store through a weak pointer. With a
// small heap, reading a block sets off the collection that drops it, and a
// replay then reads every block many times over.
package heap

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// room is how much may be allocated between two collections, however little is live.
	room = 24 << 20
	// A process that allocates less than calm in one period is idle.
	period = 3 * time.Second
	calm   = 1 << 20
	// slack is how much it must have allocated since it last gave memory back, to do so again.
	slack = 8 << 20
)

// ballast counts as live, but is never touched, and so takes no memory.
var ballast []byte

// MakeRoom makes collections rare while the process is busy, and gives the memory back when it is not.
func MakeRoom() {
	ballast = make([]byte, room)
	go func() {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		last, freed := uint64(len(ballast)), uint64(len(ballast))
		for range time.Tick(period) {
			metrics.Read(sample)
			now := sample[0].Value.Uint64()
			if now-last < calm && now-freed > slack {
				debug.FreeOSMemory()
				freed = now
			}
			last = now
		}
	}()
}

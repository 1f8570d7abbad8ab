// Package sandboxtest lets tests run with the default sandbox where the machine allows it, and with an open network where
// it does not. The program must call proc.Main.
package sandboxtest

import (
	"context"
	"sync"

	"landfall/events"
	"landfall/internal/proc"
)

// Support returns how far this machine can confine commands. If it cannot at all, the test that tries to says so.
var Support = sync.OnceValue(func() proc.Support {
	runner := proc.NewRunner()
	defer runner.Close()
	support, _ := runner.ProbeConfinement(context.Background())
	return support
})

// Network returns the value of sandbox.network with which commands can run here.
func Network() events.NetworkMode {
	if Support().NoNamespaces != nil {
		return events.NetworkOpen
	}
	return events.NetworkClosed
}

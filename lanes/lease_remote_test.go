package lanes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/gitexec"
)

func TestALeaseRunsOutOnlyIfItIsSeenUnchangedForATerm(t *testing.T) {
	type look struct {
		second int
		commit events.SHA
	}
	for name, c := range map[string]struct {
		looks []look
		holds bool
	}{
		"unchanged for less":             {[]look{{0, "a"}, {30, "a"}, {59, "a"}}, true},
		"unchanged for a term":           {[]look{{0, "a"}, {30, "a"}, {60, "a"}}, false},
		"renewed":                        {[]look{{0, "a"}, {30, "b"}, {60, "b"}}, true},
		"not looked at for a term":       {[]look{{0, "a"}, {61, "a"}}, true},
		"run out, and then left alone":   {[]look{{0, "a"}, {60, "a"}, {600, "a"}}, false},
		"run out, and renewed after all": {[]look{{0, "a"}, {60, "a"}, {70, "b"}}, true},
	} {
		var seen otherLease
		began := time.Now()
		for _, l := range c.looks {
			seen.see(l.commit, gitexec.Lease{Term: time.Minute}, began.Add(time.Duration(l.second)*time.Second))
		}
		assert.Equal(t, c.holds, seen.valid(), name)
	}
}

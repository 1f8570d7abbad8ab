package lanes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAClockThatIsBehindTheLogIsReportedOnce(t *testing.T) {
	var w clockWatch
	now := time.Now()
	assert.Empty(t, w.check(now, now.Add(clockTolerance)))
	assert.Equal(t, "the clock is 1h0m0s behind the log's last event: check this machine's time", w.check(now, now.Add(time.Hour)))
	assert.Empty(t, w.check(now, now.Add(time.Hour)))
	assert.Empty(t, w.check(now, now))
	assert.NotEmpty(t, w.check(now, now.Add(time.Hour)))
}
